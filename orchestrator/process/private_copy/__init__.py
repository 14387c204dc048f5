"""A real copy of the project for a script to run in, so that it can write and delete at will."""
