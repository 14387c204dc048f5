"""Saves time in a worker that times nothing cold. Nothing here may change a reading."""
