"""Judges two versions that were measured side by side.

A *pair* is one process of each side, and counts as one sample. Changes are log ratios of NEW over
BASE. A *prior* is the noise that is assumed before a row's own pairs can show it, and its weight is
in degrees of freedom. A *look* is a number of pairs at which a verdict may be given.
"""
