"""Puts the causes of a change in the order of the time that each accounts for."""

import math
from collections.abc import Iterator

from orchestrator.analysis.causes import host, kernels
from orchestrator.analysis.causes.cause import Cause
from orchestrator.protocol.catalog import JUDGED_COUNTS, REPEATED, TIMERS
from orchestrator.protocol.details import HostDetails
from orchestrator.protocol.row import Row

_LEAST_SHARE = 0.15  # of the change, for a time that differs with nothing else to show for it
_LEAST_CHANGE = 0.01
_PHASE_CHANGE, _PHASE_SHARE = 0.04, 0.01  # of itself, and of the whole row
_COUNTS = {
    "syncs": "the call waits for the device at",
    "graph_breaks": "torch.compile's graph breaks at",
    "peak_bytes": "what is held at the peak of memory was made at",
}


def ranked(base: Row, new: Row, ratio: float | None) -> list[str]:
    """`ratio` is the verdict's, which is more exact than that of the rows' own times."""
    seconds = base["seconds"], base["seconds"] * ratio if ratio else new["seconds"]
    change = seconds[1] - seconds[0]
    has_moved = abs(change) > _LEAST_CHANGE * seconds[0]
    timed = list(_timed(base, new, seconds))
    # A count that rose fails the row, so its cause comes first even if the time fell.
    direction = 1 if has_higher_count(base, new) else math.copysign(1, change)
    counted = list(_counted(base, new, direction, timed))

    def weight(cause: Cause) -> float:
        return cause.seconds * direction

    def is_notable(cause: Cause) -> bool:
        return cause.is_structural or (has_moved and weight(cause) > _LEAST_SHARE * abs(change))

    causes = [*filter(is_notable, timed), *counted]
    # A function's time holds that of its ops, so an op that accounts for most says it better.
    causes.sort(key=lambda cause: -weight(cause) * (2 if cause.is_structural else 1))
    return [cause.text for cause in causes]


def has_higher_count(base: Row, new: Row) -> bool:
    return any(new["counts"].get(n, 0) > base["counts"].get(n, math.inf) for n in JUDGED_COUNTS)


def _details(row: Row) -> HostDetails:
    return row.get("host_details", {})


def _timed(base: Row, new: Row, seconds: tuple[float, float]) -> Iterator[Cause]:
    before, after = _details(base), _details(new)
    on_device = new["timer"] in TIMERS and TIMERS[new["timer"]].on_device
    waits_for_device = on_device or new["measure"] == "steady"
    if "kernel_details" in base or before:  # or it was stored before there were any
        for cause in kernels.causes(base.get("kernel_details", []), new.get("kernel_details", [])):
            if waits_for_device or cause.is_structural:
                yield cause if waits_for_device else cause._replace(seconds=0)
    if not (before and after):
        yield from _phases(base, new)
        return
    is_host_time = new["measure"] in REPEATED and not on_device and bool(seconds[0])
    for cause in host.operations(before, after, seconds):
        if is_host_time or cause.is_structural:
            yield cause if is_host_time else cause._replace(seconds=0)
    if is_host_time:
        yield from host.functions(before, after, seconds)
    yield from host.imports(before, after)
    yield from (cause._replace(seconds=cause.seconds / 2) for cause in _phases(base, new))


def _counted(base: Row, new: Row, direction: float, timed: list[Cause]) -> Iterator[Cause]:
    """A new wait, break or compilation comes before any time."""
    before, after = _details(base), _details(new)
    whole = math.inf * direction
    for text in after.get("recompilations", []) if before else ():
        if text not in before.get("recompilations", []):
            yield Cause(whole, text)
    for name, phrase in _COUNTS.items():
        old, now = base["counts"].get(name), new["counts"].get(name)
        places = after.get("places", {}).get(name, [])
        if old is not None and now is not None and now > old and places:
            # A higher peak mostly follows from a new op or kernel, which then comes first.
            follows = name == "peak_bytes" and any(each.is_structural for each in timed)
            fresh = [each for each in places if each not in before.get("places", {}).get(name, [])]
            named = places[:1] if name == "peak_bytes" else fresh or places
            yield Cause(
                0 if follows else whole, f"{name} {old} -> {now}: {phrase} {', '.join(named)}", True
            )


def _phases(base: Row, new: Row) -> Iterator[Cause]:
    before, after = base["phases"], new["phases"]
    moves = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    for name, move in moves.items() if before and after else ():
        if abs(move) > max(_PHASE_SHARE * base["seconds"], _PHASE_CHANGE * before.get(name, 0)):
            old, now = (_milliseconds(phases.get(name)) for phases in (before, after))
            yield Cause(move, f"phase {name}: {old} -> {now}")


def _milliseconds(seconds: float | None) -> str:
    return "absent" if seconds is None else f"{float(f'{seconds * 1e3:.4g}'):g} ms"
