"""An interval for the mean of process pairs that stays valid when it is looked at repeatedly.

A *look* is a test after some number of pairs. Each spends its share of the error rate, so it is
safe to stop at the first one that is clear.
"""

import math
from collections.abc import Sequence
from statistics import fmean, pvariance
from typing import NamedTuple

from orchestrator.analysis.stats.student_t import upper_quantile

ERROR_RATE = 0.05
# Pairs at a look, and its share. The counts are even, so that each side has gone first as often.
# The early looks get most, since a pair that imports torch takes seconds.
LOOKS = {4: 0.2, 6: 0.2, 8: 0.15, 12: 0.15, 16: 0.1, 24: 0.05, 32: 0.05, 48: 0.05, 64: 0.05}
# The same, for when a prior is firm enough to judge from the first pair.
EARLY_LOOKS = {1: 0.3, 2: 0.2, 3: 0.1, 4: 0.1, 6: 0.1, 8: 0.05, 12: 0.05, 16: 0.05, 64: 0.05}
# On a shared machine about one pair in twenty is 5% off, where the rest agree within 1%.
_PAIRS_PER_OUTLIER = 8  # at each end
# A row with this many times the prior's variance is judged by its own noise alone, since the prior
# would make its interval too narrow.
_UNLIKE_THE_PRIOR = 3


class Estimate(NamedTuple):
    centre: float
    low: float
    high: float


class Prior(NamedTuple):
    """What is known beforehand of how far one pair's value strays."""

    deviation: float
    weight: float  # how many degrees of freedom it counts for
    looks_early: bool = False  # it is firm enough to judge from the first pair


def estimate(values: Sequence[float], claims: float = 1, prior: Prior | None = None) -> Estimate:
    """Gives the mean of the pairs' values and its interval, at this look's error rate.

    `claims` is how many such intervals must all hold, and the error rate is divided by it. Between
    two looks it spends the next one's share, which is sound only once, when the budget ends.
    """
    looks = EARLY_LOOKS if prior and prior.looks_early else LOOKS
    share = next(share for pairs, share in looks.items() if pairs >= len(values))
    return plain_estimate(values, ERROR_RATE * share / claims, prior)


def plain_estimate(
    values: Sequence[float], error_rate: float = ERROR_RATE, prior: Prior | None = None
) -> Estimate:
    """Gives the trimmed mean and its interval, with no allowance for other looks or claims.

    With a prior, the interval is that of Smyth's moderated t.
    """
    count, (deviation, weight, _) = len(values), prior or Prior(0, 0)
    if count + weight < 2:
        return Estimate(values[0], -math.inf, math.inf)
    # Tukey and McLaughlin's t interval for a trimmed mean. With nothing cut, it is Student's.
    cut = count // _PAIRS_PER_OUTLIER
    kept = sorted(values)[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    own = pvariance(winsorised) * count
    if count > 2 and own / (count - 1) > _UNLIKE_THE_PRIOR * deviation**2:
        weight = 0
    squares, freedom = own + weight * deviation**2, len(kept) - 1 + weight
    margin = math.sqrt(squares / freedom / len(kept)) * upper_quantile(
        error_rate / 2, degrees=int(freedom)
    )
    return Estimate(fmean(kept), fmean(kept) - margin, fmean(kept) + margin)
