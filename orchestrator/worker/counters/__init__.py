"""Counts what warm calls do: the most of any call, and the least where they differ.

A counter is a module that protocol/catalog.py names. It defines `count(instance, calls)`, makes one
call each time that `calls` yields, and returns `Counted`.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.protocol.catalog import implementation
from orchestrator.protocol.replies import Counts, Evidence, Finding
from orchestrator.worker import clock, devices
from orchestrator.worker.instance import Instance

# Calls and seconds. Many calls, to catch what only some of them do.
_USUAL_WINDOW, _LONG_WINDOW = (64, 0.2), (1024, 1.0)


class Counted(NamedTuple):
    by_call: list[dict[str, int]]
    findings: tuple[Finding, ...] = ()
    autotune: dict[str, str] | None = None


def take(instance: Instance, names: Iterable[str], is_long: bool) -> Evidence:
    counts, evidence = Counts({}, {}), Evidence()
    for name in names:
        counter = implementation("worker.counters", name)
        counted: Counted = counter.count(instance, window(instance, is_long))
        most, least = extremes(counted.by_call)
        counts = Counts(counts.most | most, counts.least | least)
        evidence = evidence.plus(*counted.findings)
        evidence = evidence._replace(autotune=evidence.autotune or counted.autotune)
    devices.synchronize()
    return evidence._replace(counts=counts)


def window(instance: Instance, is_long: bool) -> Iterator[None]:
    """Yields when a call is due, with its prelude done."""
    most_calls, seconds = _LONG_WINDOW if is_long else _USUAL_WINDOW
    deadline = None
    for made in range(most_calls):
        devices.synchronize()
        deadline = deadline or clock.monotonic() + seconds  # a profiler may be slow to start
        if made >= 2 and not instance.runtime.on_any_rank(clock.monotonic() < deadline):
            return
        instance.prelude()
        yield


def extremes(by_call: list[dict[str, int]]) -> Counts:
    most = {name: max(call[name] for call in by_call) for name in next(iter(by_call), ())}
    least = {name: min(call[name] for call in by_call) for name in most}
    return Counts(most, {name: count for name, count in least.items() if count < most[name]})
