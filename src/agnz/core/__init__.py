"""What every other package builds on: errors, flags, threads, files and vector arithmetic."""
