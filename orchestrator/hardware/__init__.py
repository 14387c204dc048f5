"""This machine's cards and cores."""
