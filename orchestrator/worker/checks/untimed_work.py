"""Uses CUPTI to find work on the GPU that a call causes and that its timer would not see."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

from orchestrator.protocol.findings import UntimedWork
from orchestrator.protocol.replies import RecordsLost
from orchestrator.worker import clock
from orchestrator.worker.compat.torch_internals import spin_gpu
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers import cupti, graph
from orchestrator.worker.timers.cupti import Record

_TRIES = 3  # calls in each search, since what it looks for depends on timing
_PAUSE_SECONDS = 0.001  # after a call, in which a late launch would be seen
_PAUSE_BESIDE_THREADS = 0.02  # another thread may need several turns of the scheduler
_HEAD_START_CYCLES = 4_000_000  # about 2 ms, in which the host can issue the whole call
_SLACK_NS = 5000  # for the skew between two streams' timestamps
_LEAST_GAP_NS = 50_000  # a shorter gap may be the ordinary one between two launches

_Records = list[Record] | RecordsLost


def find(instance: Instance, timer: str | None) -> tuple[UntimedWork, ...] | RecordsLost:
    """Runs the searches that bear on this timer, and returns the work that it would miss."""
    searches: dict[Any, Callable[[Instance], _Records]] = {"late": _launched_after_return}
    if timer == "graph":
        searches["uncaptured"] = _run_during_capture
    elif timer == "events":
        searches["other stream"] = _outside_the_events
    elif timer in (None, "cupti") and cupti.tracer().saw_graph_launch:
        searches["unrecorded"] = _before_a_gap
    found = []
    for kind, search in searches.items():
        records = search(instance)
        if instance.runtime.on_any_rank(isinstance(records, RecordsLost)):  # all ranks try again
            return records if isinstance(records, RecordsLost) else RecordsLost("on another rank")
        if isinstance(records, list) and records:
            found.append(UntimedWork(kind, cupti.names_of(records)))
    return tuple(found)


def outside_the_span(records: list[Record]) -> list[Record]:
    """Returns the records on other streams that begin or end outside the two events.

    The first and the last that were launched stand for the events.
    """
    start, *work, end = records
    first, last = start.end_ns - _SLACK_NS, end.start_ns + _SLACK_NS
    elsewhere = (each for each in work if each.stream != start.stream)
    return [each for each in elsewhere if each.start_ns < first or each.end_ns > last]


def _launched_after_return(instance: Instance) -> _Records:
    """Returns what is launched in a pause after the call has returned."""

    def call() -> None:
        instance.prelude()
        instance.call()

    def pause() -> None:
        clock.sleep(_PAUSE_BESIDE_THREADS if threading.active_count() > 1 else _PAUSE_SECONDS)

    return _joined(
        cupti.tracer().trace_calls(
            cupti.after_each(call, 1 if instance.is_brief else _TRIES), pause
        )
    )


def _run_during_capture(instance: Instance) -> _Records:
    """Returns what runs during a graph's capture, and so has escaped from the graph."""
    tracer = cupti.tracer()

    def marked_call() -> None:
        tracer.mark()
        instance.call()
        tracer.mark()

    return _joined(tracer.trace_marked(lambda: graph.capture(instance, marked_call), False))


def before_a_gap(records: list[Record]) -> list[Record]:
    """Returns the record before a stretch, of over half of the call's time, that none covers.

    The first and the last that were launched enclose the call, which was queued before it began.
    """
    ordered = sorted(records, key=lambda record: record.start_ns)
    span = records[-1].start_ns - records[0].end_ns
    reached = itertools.accumulate((each.end_ns for each in ordered), max)
    gaps = zip(ordered, reached, ordered[1:], strict=False)
    return [
        each for each, end, after in gaps if after.start_ns - end > max(span / 2, _LEAST_GAP_NS)
    ]


def _before_a_gap(instance: Instance) -> _Records:
    """Looks for a gap in every call. CUPTI has no records from inside a conditional node."""
    by_call = _enclosed_calls(instance)
    if isinstance(by_call, RecordsLost):
        return by_call
    if any(cupti.tracer().waits_by_call):  # then the gap is the host's
        return []
    found = list(map(before_a_gap, by_call))
    return found[0] if all(found) else []


def _enclosed_calls(instance: Instance) -> list[list[Record]] | RecordsLost:
    """Traces calls that are queued behind one spinning kernel, and followed by another."""

    def call() -> None:
        spin_gpu(_HEAD_START_CYCLES)
        instance.call()
        spin_gpu(1)

    return cupti.tracer().trace_calls(cupti.after_each(instance.prelude, _TRIES), call)


def _outside_the_events(instance: Instance) -> _Records:
    by_call = _enclosed_calls(instance)
    if isinstance(by_call, RecordsLost):
        return by_call
    return _joined(list(map(outside_the_span, by_call)))


def _joined(by_call: list[list[Record]] | RecordsLost) -> _Records:
    return by_call if isinstance(by_call, RecordsLost) else list(itertools.chain(*by_call))
