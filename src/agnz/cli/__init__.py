"""The command line: arguments, progress and messages. No science."""
