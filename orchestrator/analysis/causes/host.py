"""Which ops, functions and imports on the host came, went or took longer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from orchestrator.analysis.causes.cause import Cause, at, duration
from orchestrator.protocol.details import Function, HostDetails, Operation

_NOTABLE_OP_CHANGE, _NOTABLE_IMPORT_CHANGE = 0.25, 0.15  # an op's time is from a single call
_MOSTLY_MOVED = 1.5  # a part's gain, over that of its whole function


def operations(
    base: HostDetails, new: HostDetails, seconds: tuple[float, float]
) -> Iterator[Cause]:
    """`seconds` are the two rows' own. Times under the profiler are scaled down to fit them."""
    before, after = base.get("operations", []), new.get("operations", [])
    # One scale for both, or the ops would seem to gain the time that the code around them did.
    sides = zip(seconds, (before, after), strict=True)
    scale = min([1, *(row / _total(ops) for row, ops in sides if _total(ops))])
    for name in dict.fromkeys(each["name"] for each in (*after, *before)):
        old, now = ([each for each in ops if each["name"] == name] for ops in (before, after))
        old_seconds, now_seconds = _total(old) * scale, _total(now) * scale
        gain, calls = now_seconds - old_seconds, (_calls(old), _calls(now))
        op = _most_changed(now, old) if calls[1] >= calls[0] else _most_changed(old, now)
        where = f"{name}{at(op['place'])}"
        if not old:
            gain = max(gain, _share_of_calls(new, now) * seconds[1])
            yield Cause(gain, f"new op {where}" + f", {calls[1]} times" * (calls[1] > 1))
        elif not now:
            gain = min(gain, -_share_of_calls(base, old) * seconds[0])
            yield Cause(gain, f"op {where} is gone")
        elif calls[0] != calls[1]:
            yield Cause(gain, f"op {where}: calls {calls[0]} -> {calls[1]}")
        elif {each["inputs"] for each in old} != {each["inputs"] for each in now}:
            op, former = _with_other_inputs(now, old), _with_other_inputs(old, now)
            yield Cause(
                gain, f"op {name}{at(op['place'])}: inputs {former['inputs']} -> {op['inputs']}"
            )
        elif abs(gain) > _NOTABLE_OP_CHANGE * old_seconds:
            yield Cause(
                gain, f"op {where}: {duration(old_seconds)} -> {duration(now_seconds)}", False
            )


def _total(ops: Sequence[Operation]) -> float:
    return sum(each["seconds"] for each in ops)


def _share_of_calls(details: HostDetails, ops: Sequence[Operation]) -> float:
    """That of the methods named like the ops, which is timed over several calls and not one."""
    wanted = {(each["name"].rpartition("::")[2], each["place"]) for each in ops}
    return sum(
        each["share"]
        for each in details.get("functions", ())
        if (each["callee"].rpartition(".")[2], each["place"]) in wanted
    )


def _calls(ops: Sequence[Operation]) -> int:
    return sum(each["calls"] for each in ops)


def _most_changed(ops: Sequence[Operation], others: Sequence[Operation]) -> Operation:
    """By the text of its line, since an edit moves the lines below it."""
    known = {(each["code"], each["calls"]) for each in others}
    return max(ops, key=lambda each: ((each["code"], each["calls"]) not in known, each["seconds"]))


def _with_other_inputs(ops: Sequence[Operation], others: Sequence[Operation]) -> Operation:
    return max(ops, key=lambda op: all(op["inputs"] != each["inputs"] for each in others))


def functions(base: HostDetails, new: HostDetails, seconds: tuple[float, float]) -> Iterator[Cause]:
    if "functions" not in base or "functions" not in new:
        return
    before, after = _shares(base["functions"]), _shares(new["functions"])
    places = {
        (f["name"], f["callee"]): f["place"] for f in (*base["functions"], *new["functions"][::-1])
    }
    for (name, callee), place in places.items():
        old, now = before[name, callee] * seconds[0], after[name, callee] * seconds[1]
        old_total, now_total = (
            _of_function(before, name) * seconds[0],
            _of_function(after, name) * seconds[1],
        )
        if abs(now - old) > _MOSTLY_MOVED * abs(now_total - old_total):
            if callee:  # the time only moved within the function, as from a method to an operator
                continue
            old, now = old_total, now_total
        what = f"{callee}, called by {name}" if callee else f"function {name}"
        was = duration(old) if old else "nothing"
        yield Cause(now - old, f"{what}{at(place)}: {was} -> {duration(now)}", False)


def _of_function(shares: dict[tuple[str, str], float], name: str) -> float:
    return sum(share for (function, _), share in shares.items() if function == name)


def _shares(listed: Sequence[Function]) -> dict[tuple[str, str], float]:
    shares: dict[tuple[str, str], float] = defaultdict(float)
    for each in listed:
        shares[each["name"], each["callee"]] += each["share"]
    return shares


def imports(base: HostDetails, new: HostDetails) -> Iterator[Cause]:
    before, after = base.get("imports", {}), new.get("imports", {})
    for name, seen in (before | after).items() if before or after else ():
        old, now = (each[name]["seconds"] if name in each else 0.0 for each in (before, after))
        if abs(now - old) > _NOTABLE_IMPORT_CHANGE * old:
            times = " -> ".join(duration(each) if each else "nothing" for each in (old, now))
            yield Cause(now - old, f"import of {name}{at(seen['place'])}: {times}")
