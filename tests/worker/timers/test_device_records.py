"""How CUPTI's records become each call's device-busy time. Needs no GPU."""

import itertools
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.protocol.replies import RecordsLost
from orchestrator.worker.checks.untimed_work import before_a_gap
from orchestrator.worker.counters import operations
from orchestrator.worker.timers import waits
from orchestrator.worker.timers.cupti import Record, Trace, busy_seconds, split_by_call

pytestmark = pytest.mark.quick

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
spans = st.lists(st.tuples(st.integers(1, 100), st.integers(0, 30)), max_size=5)
calls = st.lists(spans, min_size=1, max_size=4)
MARKER = ("marker", 9)


def traced(calls):
    """The trace, and each call's records. A flush comes before each call's first marker."""
    numbers, records, by_call = itertools.count(1), [], []
    for call in calls:
        records += [Record(next(numbers), "flush", 0, 1, 2), Record(next(numbers), *MARKER, 1, 2)]
        # Named like the marker, which only its stream tells apart.
        by_call.append([Record(next(numbers), "marker", 0, at, at + ns) for at, ns in call])
        records += [*by_call[-1], Record(next(numbers), *MARKER, 1, 2)]
    return Trace(records, [record.correlation for record in records]), by_call


@seeded
@given(spans, st.sampled_from([0, 1_800_000_000 * 10**9]))
def test_busy_time_counts_each_busy_nanosecond_once(spans, epoch):
    records = [Record(0, "k", 0, epoch + at, epoch + at + ns) for at, ns in spans]
    busy = {tick for at, ns in spans for tick in range(at, at + ns)}
    assert busy_seconds(records) == len(busy) / 1e9


@seeded
@given(calls, st.data())
def test_each_call_gets_its_own_records_in_whatever_order_they_come(calls, data):
    trace, by_call = traced(calls)
    shuffled = trace._replace(records=data.draw(st.permutations(trace.records)))
    assert split_by_call(shuffled, MARKER, len(calls)) == by_call


@seeded
@given(calls, st.data())
def test_a_lost_record_is_noticed_unless_it_is_outside_every_call(calls, data):
    trace, by_call = traced(calls)
    lost = data.draw(st.sampled_from(list(trace.records)))
    trace.records.remove(lost)
    found = split_by_call(trace, MARKER, len(calls))
    assert found == by_call if lost.name == "flush" else isinstance(found, RecordsLost)


def test_a_record_with_no_times_counts_as_lost():
    trace, _ = traced([[(0, 0)]])
    assert isinstance(split_by_call(trace, MARKER, 1), RecordsLost)


def test_a_long_stretch_with_no_record_is_put_down_to_the_kernel_before_it():
    def call(*spans):
        return [Record(n, f"kernel {n}", 0, *span) for n, span in enumerate(spans)]

    enclosed = call((0, 2_000_000), (2_001_000, 2_003_000), (2_500_000, 2_501_000))
    assert [each.name for each in before_a_gap(enclosed)] == ["kernel 1"]
    assert not before_a_gap(call((0, 2_000_000), (2_001_000, 2_400_000), (2_500_000, 2_501_000)))
    assert not before_a_gap(call((0, 2_000_000), (2_001_000, 2_003_000), (2_020_000, 2_021_000)))


def event(name, device="cpu", start=1, end=2, correlation=7):
    figures = {"name": name, "device_type": device, "correlation_id": correlation}
    figures |= {"start_ns": start, "end_ns": end, "duration_ns": end - start}
    figures |= {"is_user_annotation": False, "dtypes": [], "shapes": [], "concrete_inputs": []}
    return SimpleNamespace(**{key: lambda value=value: value for key, value in figures.items()})


def test_each_kernel_and_wait_has_the_line_and_the_op_behind_it():
    marked = [operations._Line(f"g.py:{line}", "code", "f") for line in (1, 2, 3)]
    events = [
        *(event(f"orchestrator: line {n}", start=100 * n, end=100 * n + 1) for n in range(3)),
        event("custom::fused", start=10, end=90, correlation=1),
        event("aten::sum", start=20, end=40, correlation=2),
        event("cudaLaunchKernel", start=30, end=31, correlation=1),
        event("cudaLaunchKernel", start=50, end=51, correlation=2),
        event("cuLaunchKernel", start=110, end=111, correlation=3),
        *(event(name, "gpu", correlation=n) for n, name in enumerate(["sum", "own", "own"], 1)),
        event("Stream Sync", "gpu", start=150, end=160, correlation=4),
    ]
    details = operations._Timeline(events, SimpleNamespace(marked=marked, first=0), "cpu").details()
    sites = {k: [(e["op"], e["place"]) for e in each] for k, each in details["origins"].items()}
    assert sites == {
        "sum": [("custom::fused", "g.py:1")],
        "own": [("custom::fused", "g.py:1"), ("", "g.py:2")],
    }
    assert details["kernels_of_torch"] == ["sum"]
    assert details["places"] == {"syncs": ["g.py:2"]}


# What Kineto gave for each on an H100, with torch 2.11.
@pytest.mark.parametrize(
    ("on_host", "on_device", "may_be_a_query"),
    [
        ("cudaStreamSynchronize", "Stream Sync", [False]),
        ("cudaEventQuery", "Event Sync", []),
        ("cudaStreamWaitEvent", "Stream Wait Event", []),
        ("cudaMemcpyAsync", "Memcpy DtoH (Device -> Pinned)", []),
        (None, "Context Sync", [False]),
        (None, "Memcpy DtoH (Device -> Pageable)", [False]),
        (None, "Stream Sync", [True]),
        (None, "Event Sync", [True]),
    ],
)
def test_a_wait_counts_once_whichever_api_made_it(on_host, on_device, may_be_a_query):
    events = [event(name, kind) for name, kind in ((on_host, "cpu"), (on_device, "gpu")) if name]
    assert [each.may_be_a_query for each in waits.among(events, "cpu")] == may_be_a_query
