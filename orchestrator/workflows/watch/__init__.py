"""Gives a verdict against BASE each time that a source file is saved."""
