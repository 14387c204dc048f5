"""An interval for the mean of process pairs that stays honest when it is looked at repeatedly.

Each look spends its share of the error rate, so stopping at the first clear one is safe.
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
# On a shared machine about one pair in twenty is 5% off, where the rest agree within 1%.
_PAIRS_PER_OUTLIER = 8  # at each end


class Estimate(NamedTuple):
    centre: float
    low: float
    high: float


def estimate(values: Sequence[float], claims: float = 1) -> Estimate:
    """`claims` is how many such intervals must all hold.

    Between two looks it spends the next one's share. That is sound once, when the budget ends.
    """
    share = next(share for pairs, share in LOOKS.items() if pairs >= len(values))
    return plain_estimate(values, ERROR_RATE * share / claims)


def plain_estimate(values: Sequence[float], error_rate: float = ERROR_RATE) -> Estimate:
    """With no allowance for other looks or other claims."""
    count = len(values)
    if count < 2:
        return Estimate(values[0], -math.inf, math.inf)
    # Tukey and McLaughlin's t interval for a trimmed mean. With nothing cut, it is Student's.
    cut = count // _PAIRS_PER_OUTLIER
    kept = sorted(values)[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    error = math.sqrt(pvariance(winsorised) * count / (len(kept) * (len(kept) - 1)))
    margin = error * upper_quantile(error_rate / 2, degrees=len(kept) - 1)
    return Estimate(fmean(kept), fmean(kept) - margin, fmean(kept) + margin)
