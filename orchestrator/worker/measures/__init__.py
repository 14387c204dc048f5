"""The worker's half of each measure.

held_case.py serves the measures that take many samples of a warm call. A measure that takes a
single sample in a process is a module that protocol/catalog.py names. It defines `take(request,
load_body, started)`, and returns a `FirstCall`.
"""
