"""How far a time moves when the code has not changed.

A series is one row's seconds, oldest first. Changes and limits are logarithms of ratios, so that
twice as slow and twice as fast are the same distance.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from orchestrator.analysis.stats.summary import quantile
from orchestrator.protocol.row import Row

# A level is the median of this many runs: one outlier cannot move it, and a step soon does.
LEVEL_RUNS = 3
FEWEST_RUNS = 5  # to learn noise from: they give four changes, the fewest that have quartiles
NOISE_RUNS = 30  # noise is learned from no more, so that it follows a machine that changes

# Four standard deviations if noise were normal. Real histories have far heavier tails.
_JITTERS = 2.5
# Keeps a coarse clock, or a lucky streak, from passing for no noise at all.
_LEAST_LIMIT = 0.01

# What is assumed of the drift between two runs, which their own samples cannot show. Identical
# launches differ by 15% on a shared machine, and device times by 1% on a cool card. A neighbour on
# the same core can nearly halve its speed, but then the samples are rough too.
_DEVICE_DRIFT, _QUIET_DRIFT, _SHARED_DRIFT = math.log(1.1), math.log(1.25), math.log(1.8)
_DRIFT_PER_SPREAD = 10  # so that samples with a spread of 4% count as those of a shared machine
_LEAST_ASSUMED = math.log(1.05)  # however far the fastest sample moved, the median must move this
_ASSUMED_ERRORS = 3  # standard errors, which chance exceeds once in 370 if noise is normal
_DEVIATIONS_PER_MAD = 1.4826  # turns a median absolute deviation into a standard deviation
_DEVICE_TIMERS = ("cupti", "graph")


def log_ratio(base: float, new: float) -> float:
    """Gives the logarithm of new over base. It is finite even for a time of zero or less."""
    return math.log((new if new > 0 else 1e-12) / (base if base > 0 else 1e-12))


def level(series: Sequence[float]) -> float:
    """Gives the time at which the series now stands."""
    return median(series[-LEVEL_RUNS:])


def jitter(series: Sequence[float]) -> float:
    """Gives the upper quartile of the changes from run to run.

    Steps and outliers barely move it.
    """
    return _upper_quartile(_changes(series))


def learned_limit(series: Sequence[float]) -> float | None:
    """Gives the largest change that noise explains, or None if there are too few runs to tell."""
    return _limit_after(_changes(series[-NOISE_RUNS:]))


def noise_bands(series: Sequence[float]) -> list[tuple[float, float] | None]:
    """Gives, for each run, the seconds between which the runs before it would have called it noise.

    It is None for a run with too few before it.
    """
    changes = _changes(series)  # worked out once, since each is among those of many runs
    bands: list[tuple[float, float] | None] = []
    for run in range(len(series)):
        first = max(run - NOISE_RUNS, 0)
        if (limit := _limit_after(changes[first : max(run - 1, 0)])) is None:
            bands.append(None)
        else:
            middle = level(series[first:run])
            bands.append((middle * math.exp(-limit), middle * math.exp(limit)))
    return bands


def _changes(series: Sequence[float]) -> list[float]:
    return [abs(log_ratio(a, b)) for a, b in pairwise(series)]


def _upper_quartile(changes: list[float]) -> float:
    return quantile(sorted(changes), 0.75)


def _limit_after(changes: list[float]) -> float | None:
    if len(changes) < FEWEST_RUNS - 1:
        return None
    widening = 1 + 2 / len(changes)  # few runs can look quieter than the row is
    return _LEAST_LIMIT + _JITTERS * widening * _upper_quartile(changes)


def assumed_limit(base: Row, new: Row) -> float:
    """Gives the largest change that noise is assumed to explain, for a row with too few runs."""
    if _is_device_time(new):
        drift = _DEVICE_DRIFT
    elif has_several_processes(base) and has_several_processes(new):
        spread = max(base["stats"]["spread"], new["stats"]["spread"])
        drift = min(_QUIET_DRIFT + _DRIFT_PER_SPREAD * spread, _SHARED_DRIFT)
    else:
        drift = _SHARED_DRIFT
    return max(drift, _ASSUMED_ERRORS * math.hypot(standard_error(base), standard_error(new)))


def allowing_for_neighbours(limit: float, base: Row, new: Row) -> float:
    """Moves an assumed limit so that it is the fastest sample that has to cross it.

    A neighbour slows most of a run's samples far more often than it slows them all.
    """
    if _is_device_time(new):
        return limit
    extra = median_over_fastest(new) - median_over_fastest(base)
    moved = limit + (extra if new["seconds"] >= base["seconds"] else -extra)
    return min(max(moved, _LEAST_ASSUMED), limit + _SHARED_DRIFT)


def _is_device_time(row: Row) -> bool:
    is_in_place = "in_place" in row and row["in_place"]["basis"] == "device"
    return is_in_place or row["timer"] in _DEVICE_TIMERS


def median_over_fastest(row: Row) -> float:
    """Gives how much slower the median sample was than the fastest, as a `log_ratio`."""
    fastest = row["stats"]["min"]
    return log_ratio(fastest, row["stats"]["p50"]) if fastest > 0 else 0.0


def has_several_processes(row: Row) -> bool:
    return len(row["samples"]) > 1


def standard_error(row: Row) -> float:
    """Estimates the relative error of a row's time from its processes. It is 0 with only one."""
    times = [median(samples) for samples in row["samples"] if samples]
    if len(times) < 2:
        return 0.0
    middle = median(times)
    deviation = _DEVIATIONS_PER_MAD * median([abs(log_ratio(middle, time)) for time in times])
    return deviation / math.sqrt(len(times))
