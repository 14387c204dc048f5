"""Chooses the causes of a change that are worth saying, and puts the largest first."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from orchestrator.analysis.causes import device, host, kernels
from orchestrator.analysis.causes.cause import Cause, Change
from orchestrator.protocol.catalog import JUDGED_COUNTS, REPEATED, TIMERS
from orchestrator.protocol.details import HostDetails
from orchestrator.protocol.row import Row

_LEAST_SHARE = 0.15  # of the change, for a cause to count as a main one
# Once other causes account for most of a change, a lesser time that moved beside them is more often
# their side effect, such as a colder cache, than a cause of its own.
_MOST_OF_IT = 0.6
_LEAST_SHARE_ONCE_EXPLAINED = 0.4
_LEAST_CHANGE = 0.01  # of the row's time, as the default threshold is; less needs no cause
# A phase is named if it moved by both of these, so that neither a tiny nor a steady one is.
_PHASE_CHANGE = 0.04  # of its own time
_PHASE_SHARE = 0.01  # of the whole row's
_COUNTS = {
    "syncs": "the call waits for the device at",
    "graph_breaks": "torch.compile's graph breaks at",
    "peak_bytes": "what is held at the peak of memory was made at",
}


def ranked(base: Row, new: Row, ratio: float | None) -> list[str]:
    """Lists the causes of the change in a row's time, the most telling first.

    `ratio` is the verdict's, which is more exact than that of the rows' own times.
    """
    change = change_of(base, new, ratio)
    causes = _in_order(_causes_of_time(base, new, change), change)
    first = [*_places_of_risen_counts(base, new, "syncs", "graph_breaks")]
    peak = list(_places_of_risen_counts(base, new, "peak_bytes"))
    texts = [cause.text for cause in causes]
    # A warm call compiles nothing, so what was compiled before it is seldom why it moved.
    if new["measure"] in REPEATED and not has_higher_count(base, new):
        texts += _recompilations(base, new)
    else:
        first[:0] = _recompilations(base, new)
    # A higher peak mostly follows from a new op or kernel, which then comes first.
    if any(cause.is_exact for cause in causes):
        return [*first, *texts[:2], *peak, *texts[2:]]
    return [*first, *peak, *texts]


def ranked_on_host(base: Row, new: Row, change: Change) -> list[str]:
    """Lists the causes of a change in the time that a call keeps the host, most telling first."""
    causes = _in_order(host.causes(_details(base), _details(new), change), change)
    return [
        *_places_of_risen_counts(base, new, "syncs", "graph_breaks"),
        *(cause.text for cause in causes),
    ]


def change_of(base: Row, new: Row, ratio: float | None) -> Change:
    return Change(base["seconds"], base["seconds"] * ratio if ratio else new["seconds"])


def has_moved(change: Change) -> bool:
    return abs(change.seconds) > _LEAST_CHANGE * change.base


def has_higher_count(base: Row, new: Row) -> bool:
    return any(new["counts"].get(n, 0) > base["counts"].get(n, math.inf) for n in JUDGED_COUNTS)


def _in_order(found: Iterable[Cause], change: Change) -> list[Cause]:
    """Drops the minor causes and sorts the rest by size, led by one that went the row's way.

    An exact difference is better evidence than a time, so it goes before one up to twice its size.
    """
    causes, size = list(found), abs(change.seconds)
    direction = math.copysign(1, change.seconds) if has_moved(change) else 1
    kept = [each for each in causes if each.is_exact]
    if has_moved(change):
        for cause in sorted(causes, key=lambda each: -abs(each.seconds)):
            is_explained = sum(each.seconds for each in kept) * direction > _MOST_OF_IT * size
            least = size * (_LEAST_SHARE_ONCE_EXPLAINED if is_explained else _LEAST_SHARE)
            if not cause.is_exact and abs(cause.seconds) > least:
                kept.append(cause)
    ordered = sorted(kept, key=lambda each: -abs(each.seconds) * (2 if each.is_exact else 1))
    leading = [each for each in ordered if each.seconds * direction > _LEAST_SHARE * size][:1]
    return [*leading, *(each for each in ordered if each not in leading)]


def _details(row: Row) -> HostDetails:
    return row.get("host_details", {})


def _causes_of_time(base: Row, new: Row, change: Change) -> Iterator[Cause]:
    """Yields every cause that the row's timer can see: on the host, the device, or in a phase."""
    before, after = _details(base), _details(new)
    on_device = new["timer"] in TIMERS and TIMERS[new["timer"]].on_device
    is_host_time = new["measure"] in REPEATED and not on_device and bool(change.base)
    if is_host_time and before and after:
        yield from host.causes(before, after, change)
        found = kernels.causes(base.get("kernel_details", []), new.get("kernel_details", []))
    else:
        if not on_device or device.may_be_from_host_code(base, new):
            yield from host.library_causes(after)
        found = device.causes(base, new)
    if "kernel_details" in base or before:  # or it was stored before there were any
        for cause in found:
            if on_device or new["measure"] == "steady":  # its time includes the device's
                yield cause
            elif cause.is_exact:
                yield cause._replace(seconds=0)
    if not (before and after):
        yield from _phases(base, new)
        return
    yield from host.imports(before, after)
    # A phase holds the imports within it, so one that accounts for most of it says more.
    yield from (cause._replace(seconds=cause.seconds / 2) for cause in _phases(base, new))


def _recompilations(base: Row, new: Row) -> Iterator[str]:
    """Yields the reasons for recompiling that only NEW has."""
    before, after = _details(base), _details(new)
    if not before:
        return
    # Without the values, which a change of an argument's type rewrites.
    known = {each.partition(" (")[0] for each in before.get("recompilations", [])}
    for text in after.get("recompilations", []):
        if text.partition(" (")[0] not in known:
            yield text


def _places_of_risen_counts(base: Row, new: Row, *counts: str) -> Iterator[str]:
    """Yields a phrase for each of these counts that rose, with the lines that are to blame."""
    before, after = (_details(row).get("places", {}) for row in (base, new))
    for name in counts:
        old, now, places = base["counts"].get(name), new["counts"].get(name), after.get(name, [])
        if old is not None and now is not None and now > old and places:
            fresh = [each for each in places if each not in before.get(name, [])]
            named = fresh or places
            if name == "peak_bytes":
                named = _most_grown(_details(base), _details(new)) or places[:1]
            yield f"{name} {old} -> {now}: {_COUNTS[name]} {', '.join(named)}"


def _most_grown(before: HostDetails, after: HostDetails) -> list[str]:
    """Gives the place of the line whose memory at the peak grew most, if any is known.

    The line that holds the most may be untouched. Lines are matched by text, as edits move them.
    """
    growth: Counter[str] = Counter()
    for details, sign in ((before, -1), (after, 1)):
        for each in details.get("held_at_peak", ()):
            growth[each["code"]] += sign * each["bytes"]
    grown = sorted(after.get("held_at_peak", ()), key=lambda each: -growth[each["code"]])
    return [each["place"] for each in grown[:1]]


def _phases(base: Row, new: Row) -> Iterator[Cause]:
    before, after = base["phases"], new["phases"]
    if not (before and after):
        return
    moves = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    for name, move in moves.items():
        if abs(move) > max(_PHASE_SHARE * base["seconds"], _PHASE_CHANGE * before.get(name, 0)):
            old, now = (_milliseconds(phases.get(name)) for phases in (before, after))
            yield Cause(move, f"phase {name}: {old} -> {now}")


def _milliseconds(seconds: float | None) -> str:
    return "absent" if seconds is None else f"{float(f'{seconds * 1e3:.4g}'):g} ms"
