"""Judges a stored run against the runs before it."""
