"""Explains why a row's time changed, by the kernels, ops and functions that differ.

Throughout, a `rise` is NEW's seconds minus BASE's, so it is negative for a speed-up.
"""
