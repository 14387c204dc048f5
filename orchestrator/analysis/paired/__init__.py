"""Judges two versions that were measured side by side."""
