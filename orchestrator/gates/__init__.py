"""Judges what workers found: evidence in, faults and notes out.

A *gate* is a check that a row must pass to get a time. It is a module that protocol/catalog.py
names, and defines `judge(finding, expected)`. The *finding* is what a worker saw for that gate.
`judge` yields a `Fault` for what fails a row, and a string for what only limits what the row
proves.

A *draw* is one set of random inputs. A *yardstick* is how far the reference itself moves when its
inputs move by one rounding step.
"""
