"""Gathers the evidence that `gates/` judges.

checker.py makes the checked calls, and comparing/ sets each result beside its reference. Where
there is none, against_base/ sets it beside BASE's. probes/ has the searches that single gates need.
To *poison* memory is to fill it with values such as NaN. To *jitter* inputs is to move each value
by a rounding step, and the *yardstick* is how far that moves the result.
"""
