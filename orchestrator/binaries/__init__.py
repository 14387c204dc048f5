"""Reads compiled code, whatever language it came from. The parent and the workers both use it."""
