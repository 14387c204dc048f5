"""What is known of a row's noise before its own pairs can tell, from its timer and other rows."""

import math
from collections.abc import Sequence
from itertools import chain
from statistics import median, variance

from orchestrator.analysis.stats.sequential import Prior
from orchestrator.analysis.stats.summary import median_interval
from orchestrator.protocol.row import Row

# The noise of the ratio between two processes that run the same kernels. docs/figures.md has the
# measurement.
_DEVICE_DEVIATION = 0.007
_DEVICE_SECONDS = 20e-9  # the timestamps' error, which matters for short kernels
_DEVICE_WEIGHT = 12  # high, so that one pair can settle a row
_MOST_UNEXPECTED_NOISE = 0.05  # single pairs of identical kernels have differed by up to 4.6%
_PAIRS_TO_CONFIRM = 6  # so many seldom all err the same way
_HOST_DEVIATION = 0.015  # a little over what a quiet host gives
_HOST_WEIGHT = 8  # less than the device's, since hosts differ more in their noise
_HOST_APART_DEVIATION = 0.2  # processes that cannot take turns differed by 14 to 17%
_DEVIATIONS_PER_MEDIAN = 1.4826  # normal noise's standard deviation over its median size
_FEWEST_NEIGHBOURS = 3  # the fewest whose median withstands one outlier
_MOST_NEIGHBOUR_WEIGHT = 3  # low, since another row's noise is only a hint of this one's


class Neighbours:
    """The noise that other rows have shown. Each row's is worked out once, when it is noted."""

    def __init__(self) -> None:
        self.sizes: dict[str, list[float]] = {}  # of its log ratios, by the row's id
        self.variances: dict[str, float] = {}  # of the rows with several pairs
        self.freedoms: dict[str, int] = {}  # the degrees of freedom of those

    def note(self, row_id: str, log_ratios: Sequence[float]) -> None:
        """Records a row's log ratios, in place of any that it had before."""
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
    """Gives the prior for a kernel's time.

    It is narrow, since most kernels' time hardly depends on a process's memory layout.
    """
    timestamps = _DEVICE_SECONDS / max(base["seconds"], _DEVICE_SECONDS)
    deviation = math.hypot(_DEVICE_DEVIATION, timestamps, *map(_sampling_error, (base, new)))
    return Prior(deviation, _DEVICE_WEIGHT, looks_early=True)


def needs_confirming(log_ratio: float, pairs: int) -> bool:
    """Whether a change is small enough, and its pairs few enough, to be noise beyond the prior.

    Some kernels that are bound by memory vary far more between processes than the prior says, and
    several pairs in a row can err the same way.
    """
    return abs(log_ratio) <= _MOST_UNEXPECTED_NOISE and pairs < _PAIRS_TO_CONFIRM


def assumed_of_host() -> Prior:
    """Gives the prior for a host time whose verdict cannot wait for more pairs."""
    return Prior(_HOST_DEVIATION, _HOST_WEIGHT, looks_early=True)


def of_host_beside(same_code: Neighbours, others: Neighbours) -> Prior:
    """Gives the prior for a host time, widened by the noise that other rows have shown.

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
    """Gives the prior for host times whose processes could not take turns."""
    return Prior(_HOST_APART_DEVIATION, _HOST_WEIGHT, looks_early=True)


def of_neighbours(*groups: Neighbours) -> Prior | None:
    """Gives a prior from the typical noise of other rows, or None if there are too few."""
    variances = [*chain(*(each.variances.values() for each in groups))]
    if len(variances) < _FEWEST_NEIGHBOURS:
        return None
    freedom = sum(sum(each.freedoms.values()) for each in groups)
    return Prior(math.sqrt(median(variances)), min(freedom // 2, _MOST_NEIGHBOUR_WEIGHT))


def _sampling_error(row: Row) -> float:
    """Estimates the standard error of the last process's median, as a share of the row's time."""
    low, high = median_interval(row["samples"][-1])
    return min((high - low) / 4 / row["seconds"], 1.0) if row["seconds"] else 1.0
