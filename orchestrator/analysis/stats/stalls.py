"""The mean cost of a call, which shows the occasional slow call that a median hides."""

from collections.abc import Sequence
from statistics import fmean, median

from orchestrator.protocol.catalog import REPEATED
from orchestrator.protocol.row import Row

MEAN_COST = "the mean cost of a call"  # as a verdict's reason names it
RAREST_STALL = 50  # a stall is certain to be seen if it comes once in this many calls
# One sample in this many is taken for a pause of the machine. That is four times rarer than the
# rarest stall, so such a stall keeps its weight.
_SAMPLES_PER_ACCIDENT = 200
_LEAST_STALL_FACTOR = 1.1  # times are skewed, so the mean is a little above the median in any row


def mean_cost(samples: Sequence[float], waits: Sequence[float], calls_a_sample: int) -> float:
    """Gives the mean cost of a call in one process, less what other programs caused.

    `waits` is how long other programs held the CPU during each sample. The slowest few samples are
    lowered to the next slowest. A stall that recurs loses nothing by that, and a pause of the whole
    machine is taken out.
    """
    typical = median(samples)
    costs = sorted(
        max(sample - wait, min(sample, typical))
        for sample, wait in zip(samples, waits, strict=True)
    )
    if len(costs) > 2 and len(costs) * calls_a_sample >= 2 * RAREST_STALL:
        accidents = max(len(costs) // _SAMPLES_PER_ACCIDENT, 1)
        costs[-accidents:] = [costs[-accidents - 1]] * accidents
    return fmean(costs)


def mean_seconds(row: Row) -> float:
    """Gives the mean cost of a call. A start or an imported row has only its samples' mean."""
    return row.get("mean_seconds") or row["stats"]["mean"]


def process_means(row: Row) -> list[float]:
    """Gives each process's mean cost. An imported row has only its samples to go by."""
    return row.get("process_means") or [fmean(each) for each in row["samples"] if each]


def stall_factor(row: Row) -> float:
    """Gives mean over median in the process where it is least. A neighbour rarely disturbs all."""
    if row["measure"] not in REPEATED:
        return 1.0
    medians = (median(each) for each in row["samples"] if each)
    pairs = zip(process_means(row), medians, strict=False)
    return min((mean / middle for mean, middle in pairs if middle > 0), default=1.0)


def least_mean(row: Row) -> float:
    """Gives the mean cost that every one of the row's processes bears out."""
    return row["seconds"] * stall_factor(row)


def has_stalls(row: Row) -> bool:
    return stall_factor(row) > _LEAST_STALL_FACTOR


def stalls_differ(base: Row, new: Row) -> bool:
    factors = sorted(map(stall_factor, (base, new)))
    return factors[1] > _LEAST_STALL_FACTOR * max(factors[0], 1.0)


def call_cost(row: Row) -> float:
    """Gives what a call costs in a loop: the median, unless stalls make that misleading."""
    return mean_seconds(row) if has_stalls(row) else row["seconds"]
