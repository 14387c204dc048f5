"""Runs an existing benchmark script, and turns each of its calls of a timer into a row."""
