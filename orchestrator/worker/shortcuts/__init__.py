"""Saves time in a worker that times nothing cold. docs/methods.md says why each is safe."""
