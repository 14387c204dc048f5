"""Compares the time of a stored row, and of its phases, with the runs before it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.analysis.history.runs import Past
from orchestrator.analysis.history.shifts import Shift, judge_shift
from orchestrator.analysis.stats import stalls
from orchestrator.analysis.stats.noise import (
    FEWEST_RUNS,
    allowing_for_neighbours,
    assumed_limit,
    has_several_processes,
    log_ratio,
    standard_error,
)
from orchestrator.analysis.verdicts.finding import SMALLEST_GAIN, Direction, Gain, Time
from orchestrator.protocol.row import Row

# A phase is timed once in a process, so one stall of this length can land in it by chance.
_STALL_SECONDS = 0.02

_REGRESSIONS = ("slower", "crept")
_SUSPICIONS = ("still slower", "maybe slower")
_PHRASES = {
    "slower": "{what} rose {change}, where noise explains {limit}",
    "crept": "{what} crept up {change} over {runs} runs",
    "still slower": "{what} is {change} above its recent level, but the last run was slow too",
    "maybe slower": "{what} rose {change}, but noise could explain {limit}",
    "faster": "{what} fell {change}",
}

_QUIET = ("under threshold", "within noise")

# Keyed by what was judged, such as "time" or "phase import". The first is the row's whole time.
_Shifts = dict[str, Shift]


class Compared(NamedTuple):
    time: Time
    base_seconds: float  # the recent level, or the level before a creep
    new_seconds: float
    base_commit: str | None


def compare_times(past: Past, new: Row, threshold: float) -> Compared:
    assumed = assumed_limit(past.row, new)
    what, whole = _whole_shift(past, new, threshold, assumed)
    shifts: _Shifts = {what: whole, **dict(_phase_shifts(past, new, threshold, assumed))}
    direction, phrases = _direction(past, new, shifts, threshold)
    worst_unseen = max(log_ratio(whole.base, whole.new), 0) + whole.limit
    last = past.seconds[-1] if what == "time" else past.means[-1]
    time = Time(
        direction=direction,
        gain="none" if direction == "slower" else _gain(whole, last, threshold),
        ratio=whole.new / whole.base if whole.base else None,
        detectable=math.expm1(whole.limit),
        rules_out=math.expm1(worst_unseen) if direction == "same" else None,
        looks_slower=direction == "unclear" and bool(_phrases(shifts, _SUSPICIONS)),
        text="; ".join(phrases),
    )
    commit = past.commits[-max(shift.runs_back for shift in shifts.values())]
    return Compared(time, whole.base, whole.new, commit)


def _gain(whole: Shift, last: float, threshold: float) -> Gain:
    """Says whether the time fell, against both the level and the last run.

    The level lags behind a gain, which would otherwise excuse a higher count in the next run too.
    """
    fall = -max(log_ratio(whole.base, whole.new), log_ratio(last, whole.new))
    if fall <= math.log1p(min(threshold, SMALLEST_GAIN)):
        return "none"
    return "clear" if fall > whole.limit else "possible"


def _whole_shift(past: Past, new: Row, threshold: float, assumed: float) -> tuple[str, Shift]:
    """Judges the median, or the mean cost if stalls came or went and that is the larger news."""
    least = 2 * standard_error(new)
    steadied = allowing_for_neighbours(assumed, past.row, new)
    time = judge_shift(
        past.seconds, new["seconds"], threshold=threshold, assumed=steadied, least=least
    )
    if stalls.stalls_differ(past.row, new):
        mean = stalls.least_mean(new)
        cost = judge_shift(past.means, mean, threshold=threshold, assumed=assumed, least=least)
        is_outdone = time.kind in _REGRESSIONS and cost.kind in _SUSPICIONS
        # A neighbour that disturbed BASE's run must not excuse a slower median.
        is_excuse = cost.kind == "faster" and mean >= stalls.least_mean(past.row)
        if cost.kind not in _QUIET and not is_outdone and not is_excuse:
            return stalls.MEAN_COST, cost
    return "time", time


def _phase_shifts(
    past: Past, new: Row, threshold: float, assumed: float
) -> Iterator[tuple[str, Shift]]:
    """Judges those phases that rose by enough to matter to the whole row."""
    least_seconds = threshold * past.row["seconds"]
    for name, seconds in new["phases"].items():
        series = past.phases.get(name)
        if not series or seconds - min(series) <= least_seconds:
            continue
        stall = log_ratio(series[-1], series[-1] + _STALL_SECONDS)
        shift = judge_shift(series, seconds, threshold=threshold, assumed=assumed + stall)
        if shift.new - shift.base > least_seconds:
            yield f"phase {name}", shift


def _direction(
    past: Past, new: Row, shifts: _Shifts, threshold: float
) -> tuple[Direction, list[str]]:
    """Gives the time's direction, and the phrases that say why."""
    if slower := _phrases(shifts, _REGRESSIONS):
        return "slower", slower
    if faster := _phrases(shifts, ("faster",)):
        return "faster", faster
    if suspicions := _phrases(shifts, _SUSPICIONS):
        return "unclear", suspicions

    whole = next(iter(shifts.values()))
    if whole.kind == "under threshold":
        return "same", ["the change is under the threshold"]
    sampled = has_several_processes(past.row) and has_several_processes(new)
    agrees = sampled and abs(log_ratio(whole.base, whole.new)) <= math.log1p(threshold)
    if whole.learned or agrees:
        return "same", []
    return "unclear", [f"it takes {FEWEST_RUNS} earlier runs to learn a row's noise"]


def _phrases(shifts: _Shifts, kinds: tuple[str, ...]) -> list[str]:
    return [
        _PHRASES[shift.kind].format(
            what=what,
            change=f"{abs(shift.new / shift.base - 1):.1%}" if shift.base else "from zero",
            limit=f"{math.expm1(shift.limit):.1%}" + ("" if shift.learned else " (assumed)"),
            runs=shift.runs_back,
        )
        for what, shift in shifts.items()
        if shift.kind in kinds
    ]
