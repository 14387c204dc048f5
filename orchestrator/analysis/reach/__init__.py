"""Decides from a record of what a row ran, and from two versions' files, if a change reaches it."""
