"""What is known of a row's noise before its own pairs can tell, from its timer and other rows."""

import math
from collections.abc import Sequence
from itertools import chain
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


class Neighbours:
    """The noise that other rows have shown. Each row's is worked out once, when it is noted."""

    def __init__(self) -> None:
        self.sizes: dict[str, list[float]] = {}  # of its log ratios, by the row's id
        self.variances: dict[str, float] = {}  # of the rows with several pairs
        self.freedoms: dict[str, int] = {}  # the degrees of freedom of those

    def note(self, row_id: str, log_ratios: Sequence[float]) -> None:
        self.forget(row_id)
        self.sizes[row_id] = [abs(each) for each in log_ratios]
        if (freedom := len(log_ratios) - 1) > 0:
            # Wilson and Hilferty's median of a chi-square, so that few pairs do not look steadier.
            self.variances[row_id] = variance(log_ratios) / (1 - 2 / (9 * freedom)) ** 3
            self.freedoms[row_id] = freedom

    def forget(self, row_id: str) -> None:
        for by_id in (self.sizes, self.variances, self.freedoms):
            by_id.pop(row_id, None)


def of_device(base: Row, new: Row) -> Prior:
    """Device time does not depend on a process's memory layout, as the host's does."""
    timestamps = _DEVICE_SECONDS / max(base["seconds"], _DEVICE_SECONDS)
    deviation = math.hypot(_DEVICE_DEVIATION, timestamps, *map(_sampling_error, (base, new)))
    return Prior(deviation, _DEVICE_WEIGHT, looks_early=True)


def assumed_of_host() -> Prior:
    return Prior(_HOST_DEVIATION, _HOST_WEIGHT, looks_early=True)


def of_host_beside(same_code: Neighbours, others: Neighbours) -> Prior:
    """From the log ratios of other rows' host times, which can only widen what is assumed.

    A quiet host gives 1%, and one that five comparisons shared gave 5 to 6%. Where both sides ran
    the same code, even one pair shows that, since all of its ratio is noise.
    """
    deviations = [_HOST_DEVIATION]
    if len(chance := [*chain(*same_code.sizes.values())]) >= _FEWEST_NEIGHBOURS:
        deviations.append(_DEVIATIONS_PER_MEDIAN * median(chance))
    if within_rows := of_neighbours(same_code, others):
        deviations.append(within_rows.deviation)
    return Prior(max(deviations), _HOST_WEIGHT, looks_early=True)


def of_host_apart() -> Prior:
    return Prior(_HOST_APART_DEVIATION, _HOST_WEIGHT, looks_early=True)


def of_neighbours(*groups: Neighbours) -> Prior | None:
    """From the other rows that have the same timer and measure."""
    variances = [*chain(*(each.variances.values() for each in groups))]
    if len(variances) < _FEWEST_NEIGHBOURS:
        return None
    freedom = sum(sum(each.freedoms.values()) for each in groups)
    return Prior(math.sqrt(median(variances)), min(freedom // 2, _MOST_NEIGHBOUR_WEIGHT))


def _sampling_error(row: Row) -> float:
    """Of one process's median, as a share of it."""
    low, high = median_interval(row["samples"][-1])
    return min((high - low) / 4 / row["seconds"], 1.0) if row["seconds"] else 1.0
