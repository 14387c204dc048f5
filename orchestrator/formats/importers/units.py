"""What other tools' values mean in seconds and in counts."""

import math
import re
from typing import Any

_PER_SECOND = {
    name: per_second
    for per_second, names in {
        1e12: "ps picosecond",
        1e9: "ns nsec nanosecond",
        1e6: "us \N{GREEK SMALL LETTER MU}s usec microsecond",  # casefold maps the micro sign to mu
        1e3: "ms msec millisecond",
        1: "s sec second",
        1 / 60: "min minute",
        1 / 3600: "h hr hour",
    }.items()
    for name in names.split()
}
_CALLS = {"op", "operation", "it", "iter", "iteration", "call", "run"}
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_BINARY_PREFIXES = {"ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40}
_WORK_RATES = {
    prefix + name: (kind, scale)
    for kind, names, prefixes in (
        ("bytes", "b/s b/sec bps", _PREFIXES | _BINARY_PREFIXES),
        ("flops", "flops flop/s flops/s flop/sec", _PREFIXES),
    )
    for name in names.split()
    for prefix, scale in prefixes.items()
}
# In a label such as "min time" or "H x W" these are hardly a unit.
_OTHER_MEANINGS = {"min", "h", "hr"}

ASK_FOR_UNIT = "Give it with --unit, such as --unit ms, us, s, GB/s or TFLOPS."

_COUNT_PATTERNS = {  # a line of `extra` from Julia or from our export, or a part of Go's unit
    "allocations": r"^(?:allocs|allocations)=(\d{1,18})\s*$|\s(\d{1,18}) allocs/op",
    "allocated_bytes": r"^(?:memory|allocated_bytes)=(\d{1,18})\s*$|\s(\d{1,18}) B/op",
}


class NotATime(Exception):
    """Says why a value has no meaning in seconds."""


def to_seconds(value: Any, unit: str, tool: str = "") -> float:
    """Gives one call's seconds, from a time ("ms", "ns/iter") or a rate of calls ("ops/sec")."""
    unit = re.split(r"\s+\d", unit.strip())[0]  # Go appends its other figures
    above, _, below = (
        _singular(word) for word in unit.casefold().replace(" per ", "/").partition("/")
    )
    if above in _PER_SECOND and (not below or below in _CALLS):
        if tool == "customBiggerIsBetter":
            raise NotATime("in its suite a longer time is better")
        return positive(positive(value) / _PER_SECOND[above])
    if above in _CALLS and below in _PER_SECOND:
        return positive(1 / positive(value) / _PER_SECOND[below])
    raise NotATime(f"its unit {unit!r} is neither a time nor a rate of calls")


def work_rate(unit: str) -> tuple[str, float] | None:
    """Gives what a rate counts and its scale, such as ("bytes", 1e9) for GB/s, or else None."""
    return _WORK_RATES.get(unit.strip().casefold())


def is_known(unit: str) -> bool:
    try:
        return bool(work_rate(unit) or to_seconds(1, unit))
    except NotATime:
        return False


def named_in(label: str | None) -> str | None:
    """Finds the one unit in the label of an axis, such as "ms" in "Execution time [ms]"."""
    # "tokens per second" is one word, and "100 ms" or "x1000" scales the unit.
    if label is None or re.search(r"\b[x\d]\d", label):
        return None
    words = re.findall(r"[\w/]+", re.sub(r"\s*/\s*| per ", "/", label))
    found = {word for word in words if word.casefold() not in _OTHER_MEANINGS and is_known(word)}
    return found.pop() if len(found) == 1 else None


def allocation_counts(text: str) -> dict[str, int]:
    return {
        name: int(match[1] or match[2])
        for name, pattern in _COUNT_PATTERNS.items()
        if (match := re.search(pattern, text, re.MULTILINE))
    }


def _singular(word: str) -> str:
    word = word.strip()
    return word if word in _PER_SECOND else word.removesuffix("s")


def positive(value: Any) -> float:
    """Gives the value as a number, or raises NotATime if it is not positive and finite."""
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise NotATime("not a positive number")
    return number
