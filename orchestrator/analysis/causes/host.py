"""Joins what the ops and the Python functions each say of the host's time, to say it once."""

from collections.abc import Iterator

from orchestrator.analysis.causes import operations
from orchestrator.analysis.causes.cause import Cause, Change, at, durations
from orchestrator.analysis.causes.functions import Key, Profiles
from orchestrator.analysis.causes.kernel_names import shortened
from orchestrator.analysis.causes.operations import Difference
from orchestrator.protocol.details import HostDetails

_NOTABLE_IMPORT_CHANGE = 0.15
_MOST_NAMED = 4
_OF_TORCH = ("op aten::", "torch.", "Tensor.")
# Of the change. Every edit adds or drops a `len` or an `isinstance`, whose time is mostly noise.
_LEAST_SHARE, _LEAST_SHARE_OF_ROW = 0.05, 0.005


def causes(base: HostDetails, new: HostDetails, change: Change) -> Iterator[Cause]:
    profiles = Profiles(base, new, change)
    ops = operations.differences(base, new, change)
    changed_ops = [each for each in ops if each.text]
    least = max(_LEAST_SHARE * abs(change.seconds), _LEAST_SHARE_OF_ROW * change.base)
    for op in changed_ops:
        yield op.cause() if abs(op.gain) > least else Cause(op.gain, op.text)
    for keys, cause in profiles.call_differences():
        is_only_library = all(key.callee for key in keys)
        is_said = is_only_library and _is_most(_gain_in(changed_ops, keys), cause.seconds)
        if not is_said and abs(cause.seconds) > least:
            yield cause
    timed = [
        _timed_cause(profiles, key, ops)
        for key in profiles.time_differences()
        if not _is_most(_gain_in(changed_ops, [key]), profiles.gain(key))
    ]
    yield from _with_libraries(timed, list(library_causes(new)), change)


def library_causes(new: HostDetails) -> Iterator[Cause]:
    for each in new.get("library_differences", ()):
        library = each["library"]
        if names := list(dict.fromkeys(map(shortened, each["functions"]))):
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            named = ", ".join(names[:_MOST_NAMED]) + more
            yield Cause(0, f"in {library}, the code of {named} differs")
        elif why := each.get("unread"):
            yield Cause(0, f"{library} differs, but its functions cannot be named, since {why}")
        if why := each.get("uncompared"):
            yield Cause(0, f"{library} was not compared in full, since {why}")


def _with_libraries(timed: list[Cause], libraries: list[Cause], change: Change) -> list[Cause]:
    """Native code shows to the tracer only as the time of the op or the function that calls it."""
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
    """Names the op, if a single one has the time that this part gained or lost."""
    cause = profiles.timed_cause(key)
    inside = [_within(each, [key]) for each in ops]
    named = [e for e in inside if e.before and e.after and _is_most(e.gain, cause.seconds)]
    if len(named) != 1 or abs(named[0].gain) > 1.5 * abs(cause.seconds):
        return cause
    slowest = max(named[0].after, key=lambda each: each.seconds)
    return named[0]._replace(shown=slowest.op, text="").cause()


def _within(difference: Difference, keys: list[Key]) -> Difference:
    before, after = (
        [each for each in ops if each.part and (each.part["name"], each.part["callee"]) in keys]
        for ops in (difference.before, difference.after)
    )
    return difference._replace(before=before, after=after)


def _gain_in(ops: list[Difference], keys: list[Key]) -> float:
    return sum(_within(each, keys).gain for each in ops)


def _is_most(part: float, whole: float) -> bool:
    return part * whole > 0 and abs(part) > abs(whole) / 2


def imports(base: HostDetails, new: HostDetails) -> Iterator[Cause]:
    before, after = base.get("imports", {}), new.get("imports", {})
    for name, seen in (before | after).items():
        old, now = (each[name]["seconds"] if name in each else 0.0 for each in (before, after))
        if abs(now - old) > _NOTABLE_IMPORT_CHANGE * old:
            yield Cause(now - old, f"import of {name}{at(seen['place'])}: {durations(old, now)}")
