"""Judges what workers found: evidence in, faults and notes out.

A gate is a module that protocol/catalog.py names. It defines `judge(finding, expected)`, which
yields a `Fault` for what fails a row, and a string for what only limits what the row proves.
"""
