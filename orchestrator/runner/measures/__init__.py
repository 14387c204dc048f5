"""The parent's half of each measure.

A measure is a module that protocol/catalog.py names. It defines a subclass of `base.Measure` as
`MEASURE`, usually by way of `first_call.py` or `repeated.py`.
"""
