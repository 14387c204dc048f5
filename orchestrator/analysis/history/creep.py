"""Finds a slowdown that came in moves too small to see one at a time."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from orchestrator.analysis.stats.noise import LEVEL_RUNS, level, log_ratio

# How many runs back to look, the new one included. Creep may have begun at any time.
SPANS = (12, 24, 48, 96)
_FEWEST_RUNS = 8  # two in each quarter, so that no quarter is a single outlier
# A machine wanders further over many runs than between two.
_WANDER = 1.5
# Steady creep rises by a quarter of its total from one quarter to the next. Half must be there.
_LEAST_SHARE_OF_A_RISE = 1 / 8


def creep_anchor(series: Sequence[float], limit: float, tolerated: float) -> int | None:
    """Finds the *anchor*: the index of an older run that the series has crept above, if any.

    The series ends with the new run. `limit` is what noise explains between two runs, and
    `tolerated` is the user's threshold, both as logarithms. An anchor is never older than the last
    step that was large enough to be judged in its own time.
    """
    bar = max(_WANDER * limit, tolerated)
    now = min(series[-1], level(series))
    if log_ratio(min(series), now) <= bar:
        return None
    for length in sorted({min(span, len(series)) for span in SPANS}, reverse=True):
        start = len(series) - length
        if _anchor(series, start, now, bar) is not None:
            start = _last_step(series, start, max(limit, tolerated))
            if (anchor := _anchor(series, start, now, bar)) is not None:
                return anchor
    return None


def _anchor(series: Sequence[float], start: int, now: float, bar: float) -> int | None:
    """Gives a typical run of the first quarter, if each quarter lies above the one before.

    Neither a step nor an outlier can cause that.
    """
    length = len(series) - start
    if length < _FEWEST_RUNS:
        return None
    edges = [start + length * quarter // 4 for quarter in range(5)]
    oldest = median(series[start : edges[1]])
    total = log_ratio(oldest, now)
    if total <= bar:
        return None
    quarters = [median(series[a:b]) for a, b in pairwise(edges)]
    rises = [log_ratio(a, b) for a, b in pairwise(quarters)]
    if min(rises) < total * _LEAST_SHARE_OF_A_RISE:
        return None
    return min(range(start, edges[1]), key=lambda index: abs(series[index] - oldest))


def _last_step(series: Sequence[float], start: int, limit: float) -> int:
    """Finds where the series last jumped by more than the limit and stayed, or gives `start`."""
    for index in range(len(series) - 2, start, -1):
        if abs(log_ratio(series[index - 1], series[index])) > limit:
            before, after = level(series[:index]), level(series[: index + LEVEL_RUNS])
            if abs(log_ratio(before, after)) > limit:
                return index
    return start
