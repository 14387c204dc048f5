"""What is known of a row's noise before its own pairs can tell, from its timer and other rows."""

import math
from collections.abc import Sequence
from statistics import median, variance

from orchestrator.analysis.stats.sequential import Prior
from orchestrator.analysis.stats.summary import median_interval
from orchestrator.protocol.row import Row

# Of the ratio between two processes that run the same kernels; docs/figures.md has the measurement.
_DEVICE_DEVIATION, _DEVICE_SECONDS, _DEVICE_WEIGHT = 0.007, 20e-9, 12
_HOST_DEVIATION, _HOST_WEIGHT = 0.015, 8  # for a verdict that cannot wait for more pairs
_HOST_APART_DEVIATION = 0.2  # where the processes could not take turns
_DEVIATIONS_PER_MEDIAN = 1.4826  # of normal noise's size
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOUR_WEIGHT = 3, 3


def of_device(base: Row, new: Row) -> Prior:
    """Device time does not depend on a process's memory layout, as the host's does."""
    timestamps = _DEVICE_SECONDS / max(base["seconds"], _DEVICE_SECONDS)
    deviation = math.hypot(_DEVICE_DEVIATION, timestamps, *map(_sampling_error, (base, new)))
    return Prior(deviation, _DEVICE_WEIGHT, looks_early=True)


def assumed_of_host() -> Prior:
    return Prior(_HOST_DEVIATION, _HOST_WEIGHT, looks_early=True)


def of_host_beside(
    same_code: Sequence[Sequence[float]], others: Sequence[Sequence[float]]
) -> Prior:
    """From the log ratios of other rows' host times, which can only widen what is assumed.

    A quiet host gives 1%, and one that five comparisons shared gave 5 to 6%. Where both sides ran
    the same code, even one pair shows that, since all of its ratio is noise.
    """
    deviations = [_HOST_DEVIATION]
    if len(chance := [abs(ratio) for row in same_code for ratio in row]) >= _FEWEST_NEIGHBOURS:
        deviations.append(_DEVIATIONS_PER_MEDIAN * median(chance))
    if within_rows := of_neighbours([*same_code, *others]):
        deviations.append(within_rows.deviation)
    return Prior(max(deviations), _HOST_WEIGHT, looks_early=True)


def of_host_apart() -> Prior:
    return Prior(_HOST_APART_DEVIATION, _HOST_WEIGHT, looks_early=True)


def of_neighbours(ratios: Sequence[Sequence[float]]) -> Prior | None:
    """From the log ratios of the other rows that have the same timer and measure."""
    known = [each for each in ratios if len(each) > 1]
    if len(known) < _FEWEST_NEIGHBOURS:
        return None
    # Wilson and Hilferty's median of a chi-square, so that few pairs do not look steadier.
    typical = median(variance(each) / (1 - 2 / (9 * (len(each) - 1))) ** 3 for each in known)
    weight = min(sum(len(each) - 1 for each in known) // 2, _MOST_NEIGHBOUR_WEIGHT)
    return Prior(math.sqrt(typical), weight)


def _sampling_error(row: Row) -> float:
    """Of one process's median, as a share of it."""
    low, high = median_interval(row["samples"][-1])
    return min((high - low) / 4 / row["seconds"], 1.0) if row["seconds"] else 1.0
