"""Runs an existing benchmark script, and turns each of its calls of a timer into a row.

`runner` leads. A *point* is one value of a `perf_report` sweep on one of its lines. A row's
*labels* are the parameters in its id, and a *family* is the calls that only their order tells
apart. `naming` and `row_names` work those out.
"""
