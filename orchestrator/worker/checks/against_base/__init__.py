"""Checks a call that has no reference, by what BASE's call returns and writes."""
