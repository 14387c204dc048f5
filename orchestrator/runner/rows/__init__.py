"""Turns what a run has measured into the rows that are shown and stored."""
