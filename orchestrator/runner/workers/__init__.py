"""Starts workers, and keeps those that cases can share."""
