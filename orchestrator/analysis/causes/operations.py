"""Which torch ops came, went, got other inputs or run another implementation."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.analysis.causes.cause import Cause, at, duration, durations
from orchestrator.protocol.details import Function, HostDetails, Operation

_MOST_INNER_NAMED = 3  # of the ops that one op calls, so that the cause stays one line
_ATTENTION = re.compile(r"aten::_scaled_dot_product_(?:attention_)?(\w+)")


class TimedOperation(NamedTuple):
    op: Operation
    seconds: float  # of the row's own time
    part: Function | None  # the call or the function that it ran in


class Difference(NamedTuple):
    """Some calls of one op on each side, and how they differ."""

    before: list[TimedOperation]
    after: list[TimedOperation]
    shown: Operation
    text: str  # what differs besides the time; empty if nothing does

    @property
    def times(self) -> tuple[float, float]:
        return sum(e.seconds for e in self.before), sum(e.seconds for e in self.after)

    @property
    def rise(self) -> float:
        return self.times[1] - self.times[0]

    @property
    def has_same_calls(self) -> bool:
        return sum(e.op["calls"] for e in self.before) == sum(e.op["calls"] for e in self.after)

    def cause(self) -> Cause:
        old, now = self.times
        text = self.text or f"op {self.shown['name']}{at(self.shown['place'])}"
        if old and now:
            text += f"{';' if self.text else ':'} {durations(old, now)}"
        elif old or now:
            text += f": about {duration(old or now)}"
        return Cause(now - old, text, bool(self.text))


def differences(base: HostDetails, new: HostDetails, seconds: Sequence[float]) -> list[Difference]:
    """Compares the two sides' ops by name. `seconds` are the two rows' own times.

    Each name gives up to two differences: one for its lines that are the same on both sides, which
    can differ only in time, and one for the rest.
    """
    before, after = _timed(base, seconds[0]), _timed(new, seconds[1])
    found = []
    for name in dict.fromkeys(each.op["name"] for each in (*after, *before)):
        old, now = ([each for each in ops if each.op["name"] == name] for ops in (before, after))
        same_before, same_after = _take_same_lines(old, now)
        if same_after:
            found.append(Difference(same_before, same_after, same_after[0].op, ""))
        if old or now:
            shown, text = _what_differs([each.op for each in old], [each.op for each in now])
            # If a side had too many ops to list, its lines may only seem to differ.
            is_cut = [name in each.get("unlisted_operations", ()) for each in (base, new)]
            is_absent = not (old or is_cut[0]) or not (now or is_cut[1])
            found.append(Difference(old, now, shown, text if is_absent or not any(is_cut) else ""))
    return found


def _take_same_lines(
    old: list[TimedOperation], now: list[TimedOperation]
) -> tuple[list[TimedOperation], list[TimedOperation]]:
    """Removes the lines that are the same from both lists, and returns them."""
    same: tuple[list[TimedOperation], list[TimedOperation]] = [], []
    for each in list(now):
        if alike := [other for other in old if _is_same_line(other.op, each.op)]:
            for taken, rest, line in zip(same, (old, now), (alike[0], each), strict=True):
                taken.append(line)
                rest.remove(line)
    return same


def _is_same_line(before: Mapping[str, object], after: Mapping[str, object]) -> bool:
    """Whether two ops have the same source text, calls and inputs, wherever their lines now are.

    Older rows lack `function` and `inner`, so only the fields that both have are compared.
    """
    fields = ("code", "calls", "inputs", "function", "inner")
    return all(before[name] == after[name] for name in fields if name in before and name in after)


def _timed(details: HostDetails, row_seconds: float) -> list[TimedOperation]:
    """Gives each op its share of the time of the function or library call that it ran in.

    The profiler times an op too seldom for its own figure to be trusted.
    """
    ops, functions = details.get("operations", []), details.get("functions", [])
    parts = [_part_of(op, ops, functions) for op in ops]
    unclaimed = max(1 - sum(each["share"] for each in functions), 0.0)
    found = []
    for op, part in zip(ops, parts, strict=True):
        inside = sum(o["seconds"] for o, p in zip(ops, parts, strict=True) if p is part)
        seconds = (part["share"] if part else unclaimed) * row_seconds
        if not (part and _last_word(part["callee"]) == _last_word(op["name"])):  # it does more
            inside = max(inside, part.get("seconds", 0.0) if part else seconds)
        found.append(TimedOperation(op, seconds * op["seconds"] / (inside or 1), part))
    return found


def _part_of(
    op: Operation, ops: Sequence[Operation], functions: Sequence[Function]
) -> Function | None:
    """Finds the library call on an op's line that is named like it.

    Failing that, it gives the slowest call or function that could hold the op.
    """
    on_its_line = [each for each in functions if each["callee"] and each["place"] == op["place"]]
    by_name = {_last_word(each["callee"]): each for each in on_its_line}
    if named := by_name.get(_last_word(op["name"])):
        return named
    taken = {_last_word(each["name"]) for each in ops if each["place"] == op["place"]}
    holders = [each for name, each in by_name.items() if name not in taken and "seconds" in each]
    holders += [e for e in functions if not e["callee"] and e["name"] == op.get("function")]
    return max(holders, key=lambda each: each["share"], default=None)


def _last_word(name: str) -> str:
    return re.split(r"\.|::", name)[-1]


def _what_differs(old: list[Operation], now: list[Operation]) -> tuple[Operation, str]:
    """Picks the op to show, and words how its calls differ. The text is empty if they do not."""
    calls = [sum(each["calls"] for each in ops) for ops in (old, now)]
    op = max(now or old, key=lambda each: each["seconds"])
    where = f"{op['name']}{at(op['place'])}"
    if not old:
        return op, f"new op {where}" + (f", {calls[1]} times" if calls[1] > 1 else "")
    if not now:
        return op, f"op {where} is gone"
    if calls[0] != calls[1]:
        return op, f"op {where}: calls {calls[0]} -> {calls[1]}"
    found = []
    if _inputs(old) != _inputs(now):
        op, former = _with_other_inputs(now, old), _with_other_inputs(old, now)
        found.append(_other_inputs(former["inputs"], op["inputs"]))
    if all("inner" in each for each in (*old, *now)):
        found[:0] = _other_implementation(_inner(old), _inner(now))
        if others := [each for each in now if set(each["inner"]) - set(_inner(old))]:
            op = others[0]
    return op, f"op {op['name']}{at(op['place'])}: {'; '.join(found)}" if found else ""


def _other_inputs(before: str, after: str) -> str:
    old, now = (re.split(r"(?<=\]), ", each) for each in (before, after))
    differing = [n for n, pair in enumerate(zip(old, now, strict=False)) if pair[0] != pair[1]]
    if len(old) == len(now) > 1 and len(differing) == 1:
        return f"input {differing[0] + 1}: {old[differing[0]]} -> {now[differing[0]]}"
    return f"inputs {before} -> {after}"


def _other_implementation(before: list[str], after: list[str]) -> Iterator[str]:
    """Words a change in the inner ops that an op dispatches to."""
    came, gone = [e for e in after if e not in before], [e for e in before if e not in after]
    now, old = (next(filter(None, map(_ATTENTION.match, each)), None) for each in (came, gone))
    if now and old:
        yield f"another attention kernel runs, {now[1]} in place of {old[1]}"
        return
    new_names, old_names = (", ".join(each[:_MOST_INNER_NAMED]) for each in (came, gone))
    if came and gone:
        yield f"it runs {new_names} in place of {old_names}"
    elif came or gone:
        yield f"it now also runs {new_names}" if came else f"it no longer runs {old_names}"


def _inner(ops: Sequence[Operation]) -> list[str]:
    return list(dict.fromkeys(name for each in ops for name in each["inner"]))


def _inputs(ops: Sequence[Operation]) -> set[str]:
    return {each["inputs"] for each in ops}


def _with_other_inputs(ops: Sequence[Operation], others: Sequence[Operation]) -> Operation:
    """Picks an op whose inputs none of the others has, or else the first."""
    return max(ops, key=lambda op: op["inputs"] not in _inputs(others))
