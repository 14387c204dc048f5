"""Counts what warm calls do: the most of any call, and the least where they differ.

A counter is a module that protocol/catalog.py names. It defines `count(instance, calls)`, makes one
call each time that `calls` yields, and returns `Counted`.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.protocol.catalog import implementation
from orchestrator.protocol.details import Details, merged
from orchestrator.protocol.replies import Counts, Evidence, Finding
from orchestrator.worker import clock, devices
from orchestrator.worker.instance import Instance

# The most calls and seconds that a counter gets. Many calls catch what only some of them do.
_USUAL_WINDOW = 64, 0.1
_BRIEF_WINDOW = 4, 0.005  # for a script, which may have hundreds of rows
_LONG_WINDOW = 1024, 1.0  # for a recount, when two sides' counts disagree
_FEWEST_CALLS = 2  # however slow they are, so that a count that varies can show


class Counted(NamedTuple):
    """What one counter found: each call's figures by name, and anything else for the row."""

    by_call: list[dict[str, int]]
    findings: tuple[Finding, ...] = ()
    autotune: dict[str, str] | None = None
    details: Details | None = None


def take(instance: Instance, names: Iterable[str], is_long: bool) -> Evidence:
    """Runs the counters of these names, one after the other, and merges what they found."""
    counts, evidence, gathered = Counts({}, {}), Evidence(), Details()
    for name in names:
        counter = implementation("worker.counters", name)
        counted: Counted = counter.count(instance, window(instance, is_long))
        most, least = extremes(counted.by_call)
        counts = Counts(counts.most | most, counts.least | least)
        gathered = merged(gathered, counted.details or {})
        evidence = evidence.plus(*counted.findings)
        evidence = evidence._replace(autotune=evidence.autotune or counted.autotune)
    devices.synchronize()
    return evidence._replace(counts=counts, details=gathered)


def window(instance: Instance, is_long: bool) -> Iterator[None]:
    """Yields each time that a call is due, with its prelude done."""
    if is_long:
        most_calls, seconds = _LONG_WINDOW
    else:
        most_calls, seconds = _BRIEF_WINDOW if instance.is_brief else _USUAL_WINDOW
    deadline = None
    for made in range(most_calls):
        devices.synchronize()
        deadline = deadline or clock.monotonic() + seconds  # a profiler may be slow to start
        if made >= _FEWEST_CALLS and not instance.runtime.on_any_rank(clock.monotonic() < deadline):
            return
        instance.prelude()
        yield


def extremes(by_call: list[dict[str, int]]) -> Counts:
    """Returns the largest value of each count, and the smallest of those that vary."""
    most = {name: max(call[name] for call in by_call) for name in next(iter(by_call), ())}
    least = {name: min(call[name] for call in by_call) for name in most}
    return Counts(most, {name: count for name, count in least.items() if count < most[name]})
