"""Tells a quantiser that rounds a few close values the other way from one that is wrong."""

from typing import Any

from orchestrator.protocol.comparisons import Comparison, Deviation
from orchestrator.worker import values

_MOST_SHARE = 0.01  # truncating in place of rounding moves half of the codes
_FEWEST_CODES = 9  # fewer are flags or classes, where a step is no rounding


def excusing_rounding(
    compared: tuple[Comparison, ...], found: Any, expected: Any
) -> tuple[Comparison, ...]:
    """Clears the mismatches of 8-bit codes of which a few are one step off.

    It is for one tensor or array of a call whose inputs are not exact.
    """
    found, expected = values.unpacked(found), values.unpacked(expected)
    return tuple(
        each._replace(wrong=0, poisoned=0, example=None)
        if isinstance(each, Deviation) and _is_rounding(each, found, expected)
        else each
        for each in compared
    )


def _is_rounding(seen: Deviation, found: Any, expected: Any) -> bool:
    if seen.dtype not in ("int8", "uint8") or not 0 < seen.wrong <= _MOST_SHARE * seen.size:
        return False
    if len(set(next(values.chunks(expected)).tolist())) < _FEWEST_CODES:
        return False
    for ours, theirs in values.paired_chunks(found, expected):
        # A byte may hold two codes. A step of a whole byte is at most a step of each half.
        for shift in (0, 4):
            steps = ((ours >> shift) - (theirs >> shift)) & 15
            if ((steps > 1) & (steps < 15)).any():
                return False
    return True
