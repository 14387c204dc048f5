"""Finds a project and its suite, and chooses the cases to measure."""
