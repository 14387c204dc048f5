"""Imports the suite, runs a benchmark's body, and notes what was loaded."""
