"""The figures of accuracy that a row keeps of a check."""

import math
from collections.abc import Iterable

from orchestrator.protocol.comparisons import Check, Deviation, ScalarDeviation
from orchestrator.protocol.row import OutputError

_MOST_OUTPUTS = 16  # keeps a row small where a call has many gradients


def by_output(by_rank: Iterable[tuple[Check, ...]]) -> dict[str, OutputError] | None:
    """Returns the largest errors by output, or None if the check had no reference.

    They come from the first check, whose inputs are the same in every run.
    """
    firsts = [checks[0] for checks in by_rank if checks and checks[0].compared]
    if not firsts or firsts[0].is_custom:
        return None
    found = []
    for seen in (each for check in firsts for each in check.comparisons):
        if isinstance(seen, Deviation):
            found.append((seen.error, seen.error_floor(), seen.place))
        elif isinstance(seen, ScalarDeviation) and 0 < abs(seen.expected) < math.inf:
            error = abs(seen.found - seen.expected) / abs(seen.expected)
            found.append((error, seen.allowed / abs(seen.expected) / 4, seen.place))
    largest = sorted(each for each in found if each[0] < math.inf)[-_MOST_OUTPUTS:]
    return {
        place: OutputError(error=float(f"{error:.3g}"), floor=float(f"{floor:.3g}"))
        for error, floor, place in largest
    }
