"""Finds the causes of a change in host time, from the ops and the Python functions together."""

from collections.abc import Iterator

from orchestrator.analysis.causes import operations
from orchestrator.analysis.causes.cause import Cause, Change, at, durations, first_names
from orchestrator.analysis.causes.functions import Key, Profiles
from orchestrator.analysis.causes.kernel_names import shortened
from orchestrator.analysis.causes.operations import Difference
from orchestrator.protocol.details import HostDetails

_NOTABLE_IMPORT_CHANGE = 0.15  # of the import's own time, which is one noisy sample
_MOST_NAMED = 4  # of a library's functions, so that the cause stays one line
_OF_TORCH = ("op aten::", "torch.", "Tensor.")  # how the causes that lie in torch begin
# A cause must exceed both. Every edit adds or drops a `len` or an `isinstance`, whose time is
# mostly noise.
_LEAST_SHARE = 0.05  # of the change
_LEAST_SHARE_OF_ROW = 0.005
_MOST_RISE_OF_AN_OP = 1.5  # times its part's; an op that moved by more does not explain that part


def causes(base: HostDetails, new: HostDetails, change: Change) -> Iterator[Cause]:
    """Yields the ops, calls and functions that differ, each difference only once."""
    profiles = Profiles(base, new, change)
    ops = operations.differences(base, new, change)
    changed_ops = [each for each in ops if each.text]
    least = max(_LEAST_SHARE * abs(change.seconds), _LEAST_SHARE_OF_ROW * change.base)
    for op in changed_ops:
        yield op.cause() if abs(op.rise) > least else Cause(op.rise, op.text)
    for keys, cause in profiles.call_differences():
        is_only_library = all(key.callee for key in keys)
        is_told_by_an_op = is_only_library and _is_most(_rise_in(changed_ops, keys), cause.seconds)
        if not is_told_by_an_op and abs(cause.seconds) > least:
            yield cause
    timed = [
        _timed_cause(profiles, key, ops)
        for key in profiles.time_differences()
        if not _is_most(_rise_in(changed_ops, [key]), profiles.rise(key))
    ]
    yield from _with_libraries(timed, list(library_causes(new)), change)


def library_causes(new: HostDetails) -> Iterator[Cause]:
    """Yields what differs between the two builds of each native library that the call runs."""
    for each in new.get("library_differences", ()):
        library = each["library"]
        if names := list(dict.fromkeys(map(shortened, each["functions"]))):
            yield Cause(0, f"in {library}, the code of {first_names(names, _MOST_NAMED)} differs")
        elif why := each.get("unread"):
            yield Cause(0, f"{library} differs, but its functions cannot be named, since {why}")
        if why := each.get("uncompared"):
            yield Cause(0, f"{library} was not compared in full, since {why}")


def _with_libraries(timed: list[Cause], libraries: list[Cause], change: Change) -> list[Cause]:
    """Merges the native libraries' differences into the cause that has most of the change.

    The tracer sees native code only as the time of the op or the function that calls it.
    """
    callers = [
        each
        for each in timed
        if _is_most(each.seconds, change.seconds) and not each.text.startswith(_OF_TORCH)
    ]
    if not (callers and libraries):
        return timed + libraries
    text = "; ".join(each.text for each in (callers[0], *libraries))
    return [Cause(callers[0].seconds, text), *(each for each in timed if each != callers[0])]


def _timed_cause(profiles: Profiles, key: Key, ops: list[Difference]) -> Cause:
    """Words the change in a part's time, and names the op if a single one accounts for it."""
    cause = profiles.timed_cause(key)
    inside = [_within(each, [key]) for each in ops]
    named = [e for e in inside if e.before and e.after and _is_most(e.rise, cause.seconds)]
    if len(named) != 1 or abs(named[0].rise) > _MOST_RISE_OF_AN_OP * abs(cause.seconds):
        return cause
    slowest = max(named[0].after, key=lambda each: each.seconds)
    return named[0]._replace(shown=slowest.op, text="").cause()


def _within(difference: Difference, keys: list[Key]) -> Difference:
    """Narrows an op's difference to the calls that were made inside these parts."""
    before, after = (
        [each for each in ops if each.part and (each.part["name"], each.part["callee"]) in keys]
        for ops in (difference.before, difference.after)
    )
    return difference._replace(before=before, after=after)


def _rise_in(ops: list[Difference], keys: list[Key]) -> float:
    return sum(_within(each, keys).rise for each in ops)


def _is_most(part: float, whole: float) -> bool:
    return part * whole > 0 and abs(part) > abs(whole) / 2


def imports(base: HostDetails, new: HostDetails) -> Iterator[Cause]:
    """Yields the modules whose import takes notably more or less time."""
    before, after = base.get("imports", {}), new.get("imports", {})
    for name, seen in (before | after).items():
        old, now = (each[name]["seconds"] if name in each else 0.0 for each in (before, after))
        if abs(now - old) > _NOTABLE_IMPORT_CHANGE * old:
            yield Cause(now - old, f"import of {name}{at(seen['place'])}: {durations(old, now)}")
