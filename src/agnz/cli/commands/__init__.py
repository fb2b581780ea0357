"""One module for each `agnz` command, holding a function named `command`."""
