"""Finds the steps in a whole series, with hindsight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from orchestrator.analysis.stats.noise import FEWEST_RUNS, jitter, log_ratio

# What a step costs, in jitters times the logarithm of the series' length. It grows with the length,
# since a longer series has more places where noise alone looks like a step.
_PENALTY = 1.5
_LEAST_JITTER = 0.005  # or in a nearly constant series every wobble would be a step
_MOST_LEVELS = 256  # candidates; it keeps the time linear in a long series


@dataclass(frozen=True, slots=True)
class Step:
    index: int  # of the first run at the new level
    before: float  # median seconds since the previous step
    after: float  # median seconds until the next


def find_steps(series: Sequence[float]) -> list[Step]:
    """Finds the levels that fit the series best, by absolute error plus a penalty for each step."""
    if len(series) < FEWEST_RUNS:
        return []
    penalty = _PENALTY * max(jitter(series), _LEAST_JITTER) * math.log(len(series))
    cuts = _partition([log_ratio(1.0, seconds) for seconds in series], penalty)
    levels = [median(series[a:b]) for a, b in pairwise([0, *cuts, len(series)])]
    return [Step(cut, *pair) for cut, pair in zip(cuts, pairwise(levels), strict=True)]


def _partition(values: list[float], penalty: float) -> list[int]:
    """Gives the indices of the steps, by Viterbi's algorithm with candidate levels as states."""
    import numpy as np

    shares = np.linspace(0, 1, min(len(values), _MOST_LEVELS))
    levels = np.quantile(values, shares, method="nearest")
    costs = np.zeros(len(levels))
    starts = np.zeros(len(levels), dtype=int)  # of the last segment, on the best path to each level
    best_starts = []
    for index, value in enumerate(values):
        stepping = costs.min() + penalty
        starts[costs > stepping] = index
        # With errors capped, an excursion must last three runs to pay for its two steps.
        costs = np.minimum(costs, stepping) + np.minimum(np.abs(levels - value), 0.9 * penalty)
        best_starts.append(int(starts[costs.argmin()]))
    cuts = [len(values)]
    while start := best_starts[cuts[-1] - 1]:
        cuts.append(start)
    return cuts[:0:-1]
