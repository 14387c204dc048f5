"""Compares a result with its reference, within the tolerance of its dtype."""
