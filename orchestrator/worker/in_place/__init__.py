"""Times a program that calls no timer, where it stands. docs/methods.md describes the method.

A *part* of the program can become a row. It is a *stretch* between two readings of a clock, a
*range* that the program marks, a *step* of a loop or an optimizer, a test, or the whole program. A
*site* is a place in the code at one point of a sweep, and a *series* holds the repeats of the part
at a site. A *moment* is a point in time at which a repeat begins or ends. Moments cut the
profiler's trace into *segments*, and a *tally* sums the work in some of them.

`start` decides whether to observe a script at all. `program` puts the hooks of `clocks`, `loops`,
`ranges` and `pytest_plugin` in place, and they tell the `observer` where parts begin and end. It
keeps a `timeline`, whose traces `attribution` turns into tallies. `parts` makes the report.
"""
