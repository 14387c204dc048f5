"""Quantiles of Student's t distribution, for whole degrees of freedom.

SciPy has them, but would add 140 MB to an install and a third of a second to each comparison.
"""

import math
from functools import cache

_BISECTIONS = 53  # one for each bit of a float


@cache
def upper_quantile(tail: float, degrees: int) -> float:
    """Gives the t that is exceeded with probability `tail`, to six digits from 0.5 to 1e-9."""
    low, high = 0.0, math.pi / 2
    for _ in range(_BISECTIONS):
        angle = (low + high) / 2
        if _central_probability(angle, degrees) < 1 - 2 * tail:
            low = angle
        else:
            high = angle
    return math.sqrt(degrees) * math.tan(high)


def _central_probability(angle: float, degrees: int) -> float:
    """Gives the chance that |t| < sqrt(degrees) * tan(angle), by a finite series in the cosine."""
    cosine, is_odd = math.cos(angle), degrees % 2
    series, term = 0.0, cosine if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    series *= math.sin(angle)
    return (angle + series) * 2 / math.pi if is_odd else series
