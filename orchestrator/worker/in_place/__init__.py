"""Times a program that calls no timer, where it stands. docs/methods.md describes the method.

`start` decides whether to observe a script at all. `program` puts the hooks of `clocks`, `loops`,
`ranges` and `pytest_plugin` in place, and they tell the `observer` where parts begin and end. It
keeps a `timeline`, whose traces `attribution` turns into tallies. `parts` makes the report.
"""
