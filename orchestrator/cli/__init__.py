"""The command line: parses arguments, calls a workflow, prints, and gives the exit code."""
