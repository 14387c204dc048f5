"""Order statistics of samples. Plain Python, so that a run need not wait for numpy to load."""

import math
from collections.abc import Mapping, Sequence
from statistics import median

from orchestrator.protocol.row import Stats

FEWEST_FOR_AN_INTERVAL = 6  # with five, all lie on one side of the median 6% of the time


def summarise(samples: Sequence[float]) -> Stats:
    ordered = sorted(samples)
    median = quantile(ordered, 0.5)
    quartile_range = quantile(ordered, 0.75) - quantile(ordered, 0.25)
    return Stats(
        mean=math.fsum(ordered) / len(ordered),
        min=ordered[0],
        max=ordered[-1],
        p50=median,
        p99=quantile(ordered, 0.99),
        spread=quartile_range / median if median else 0.0,
        count=len(ordered),
    )


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """Gives a 95% interval for the median of any distribution.

    With fewer than six samples it is unbounded.
    """
    if len(samples) < FEWEST_FOR_AN_INTERVAL:
        return -math.inf, math.inf
    ordered = sorted(samples)
    rank = max(0, math.floor((len(ordered) - 1 - 1.96 * math.sqrt(len(ordered))) / 2))
    return ordered[rank], ordered[-1 - rank]


def quantile(ordered: Sequence[float], share: float) -> float:
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def medians_by_name(readings: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Gives each name's median over the readings. A reading that lacks the name counts as 0."""
    names = dict.fromkeys(name for reading in readings for name in reading)
    return {name: median(reading.get(name, 0.0) for reading in readings) for name in names}
