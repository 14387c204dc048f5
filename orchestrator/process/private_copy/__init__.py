"""A real copy of the project for a script to run in, so that it can write and delete at will."""

FOLDER_PREFIX = "copy-"  # of its folder's name, so every path into a copy has it
