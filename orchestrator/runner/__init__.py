"""Drives workers in turns and applies the gates. It prints nothing, and emits events instead.

A run has one side. A comparison has two, and goes through the same loop:

    Loop.measure -> for each pass and case -> the `visit` of its measure, in measures/
"""
