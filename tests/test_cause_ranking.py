"""Which of several things that moved comes first in an explanation."""

import pytest
from sample_rows import make_row

from orchestrator.analysis.causes.explanations import explain


def row(seconds, stall=1.0, peak=100, **details):
    return make_row(samples=[[seconds] * 10]) | {
        "seconds": seconds,
        "process_means": [seconds * stall],
        "counts": {"peak_bytes": peak},
        "host_details": {"places": {"peak_bytes": ["g.py:9"]}, "functions": [], **details},
    }


def op(name, seconds):
    place = {"place": "g.py:3", "code": "f(x)", "inputs": ""}
    return {"name": f"aten::{name}", "calls": 1, "seconds": seconds, **place}


def call(callee, share):
    return {"name": "step", "callee": callee, "place": "g.py:3", "share": share}


@pytest.mark.parametrize(
    ("base", "new", "first"),
    [
        (row(1), row(1, stall=2), "some calls stall"),
        (row(1, stall=2), row(1), "some calls stall"),
        (row(1, stall=1.13), row(1, peak=800), "peak_bytes 100 -> 800"),
        (row(1), row(1, stall=1.13, peak=800), "peak_bytes 100 -> 800"),
        (row(1, stall=1.13), row(1.2, functions=[call("sleep", 0.2)]), "sleep, called by step"),
    ],
)
def test_stalls_come_first_only_if_they_are_the_change(base, new, first):
    assert explain(base, new)[0].startswith(first)


@pytest.mark.parametrize(
    ("callee", "first"),
    [("Tensor.contiguous", "aten::contiguous at g.py:3"), ("sleep", "sleep, called by step")],
)
def test_an_op_has_the_time_of_its_method_when_the_profiler_was_disturbed(callee, first):
    before = row(10e-6, operations=[op("sum", 200e-6)])
    after = row(
        40e-6,
        operations=[op("contiguous", 40e-6), op("sum", 20e-6)],
        functions=[call(callee, 0.75)],
    )
    assert first in explain(before, after)[0]
    assert first in explain(after, before)[0]
