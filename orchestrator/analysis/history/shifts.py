"""Judges one new time, a row's or a phase's, against the series before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.analysis.history.creep import creep_anchor
from orchestrator.analysis.stats.noise import learned_limit, level, log_ratio

# Nearer to a 10% slowdown than to none: worth a second measurement, however noisy the row is.
_SUSPECT_CHANGE = math.log(1.05)

Kind = Literal[
    "slower",
    "crept",
    "still slower",  # than the level, but the last run was already
    "maybe slower",
    "faster",
    "under threshold",
    "within noise",
]


@dataclass(frozen=True, slots=True)
class Shift:
    kind: Kind
    base: float  # seconds: the recent level, or the anchor if it crept
    new: float
    limit: float  # the largest change that noise explains
    learned: bool  # whether the limit comes from the series, and is not assumed
    runs_back: int = 1  # to the run that stands for the base


def judge_shift(
    series: Sequence[float], new: float, *, threshold: float, assumed: float, least: float = 0.0
) -> Shift:
    """Says how `new` stands against the series, given its noise and the user's threshold.

    `assumed` is the noise limit for a series that is too short to give one. `least` is the lowest
    that a learned limit may be.
    """
    learned = learned_limit(series)
    limit = assumed if learned is None else max(learned, least)
    tolerated = math.log1p(threshold)
    bar = max(limit, tolerated)
    base = level(series)
    change, since_last = log_ratio(base, new), log_ratio(series[-1], new)

    kind: Kind
    if min(change, abs(since_last)) > bar:
        kind = "slower"
    elif change < -bar:
        kind = "faster"
    elif (anchor := creep_anchor([*series, new], limit, tolerated)) is not None:
        return Shift("crept", series[anchor], new, limit, True, len(series) - anchor)
    elif change > bar:
        kind = "still slower"
    elif change > max(tolerated, _SUSPECT_CHANGE if learned else 0):
        kind = "maybe slower"
    elif limit < abs(change) <= tolerated:
        kind = "under threshold"
    else:
        kind = "within noise"
    return Shift(kind, base, new, limit, learned is not None)
