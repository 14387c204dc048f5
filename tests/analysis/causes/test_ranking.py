"""Which of several things that moved comes first in an explanation."""

import pytest
from helpers.sample_rows import make_row

from orchestrator.analysis.causes.explanations import explain

pytestmark = pytest.mark.quick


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


def timed(callee, share, seconds, spread=0.05):
    return call(callee, share) | {"seconds": seconds, "spread": spread, "calls": 1}


@pytest.mark.parametrize(
    ("after", "blamed"),
    [
        ([timed("a", 0.25, 0.5), timed("b", 0.75, 1.5)], ["b"]),
        # The machine was slower for the whole trace, and the change is in neither.
        ([timed("a", 0.5, 1.0), timed("b", 0.5, 1.0)], []),
        # Its calls differ among themselves by as much as it moved.
        ([timed("a", 0.25, 0.5), timed("b", 0.75, 1.5, spread=0.9)], []),
        # Its share rose only because the other's traced time fell.
        ([timed("a", 0.25, 0.16), timed("b", 0.75, 0.5)], []),
    ],
)
def test_a_time_is_blamed_only_if_it_stands_clear(after, blamed):
    base = row(1, functions=[timed("a", 0.5, 0.5), timed("b", 0.5, 0.5)])
    said = explain(base, row(2, functions=after))
    assert [each.split(",")[0] for each in said if "called by" in each] == blamed
    assert blamed or said[0].startswith("no kernel, op or function")


def test_one_more_line_with_a_common_op_is_a_new_op():
    added = op("mm", 0.5) | {"place": "g.py:8", "code": "x @ y"}
    base, new = row(1, operations=[op("mm", 1)]), row(2, operations=[op("mm", 1.4), added])
    assert explain(base, new)[0].startswith("new op aten::mm at g.py:8")


def test_a_higher_peak_names_the_line_that_grew():
    def held(line, size):
        return {"place": f"g.py:{line}", "code": f"line {line}", "bytes": size}

    base = row(1, peak=100, held_at_peak=[held(9, 90), held(4, 10)])
    new = row(1, peak=120, held_at_peak=[held(9, 90), held(4, 30)])
    assert explain(base, new)[0].endswith("was made at g.py:4")
