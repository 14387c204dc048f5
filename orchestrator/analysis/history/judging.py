"""Gives each row of a stored run its verdict against a history."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.analysis.causes.explanations import explain, explain_uncompared
from orchestrator.analysis.history.runs import History, Past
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
from orchestrator.analysis.verdicts.accuracy import with_accuracy
from orchestrator.analysis.verdicts.commands import reproducing_command
from orchestrator.analysis.verdicts.comparability import hardware, why_not_comparable
from orchestrator.analysis.verdicts.counts import moves_since
from orchestrator.analysis.verdicts.lost_checks import lost_check
from orchestrator.analysis.verdicts.verdict import (
    Outcome,
    Policy,
    Verdict,
    concluded,
    verdict_without_ratio,
    with_regression,
    with_unpaired_explained,
)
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

# By what was judged. The first is the row's whole time.
_Shifts = dict[str, Shift]


def judge_run(history: History, run: Sequence[Row], policy: Policy, results: Path) -> list[Verdict]:
    """`results` is the run's file, for the commands that reproduce its rows."""
    history.follow_renames(run)
    verdicts = [judge_row(history, row, policy, results) for row in run]
    verdicts += [verdict_without_ratio(row, "removed") for row in history.vanished_from(run)]
    return with_unpaired_explained(verdicts)


def judge_row(history: History, new: Row, policy: Policy, results: Path) -> Verdict:
    if past := history.past_of(new):
        base, verdict = past.row, _judge_against(past, new, policy)
    elif (latest := history.latest_row(new["id"])) and (why := why_not_comparable(latest, new)):
        base, verdict = latest, verdict_without_ratio(new, "inconclusive", why)
        if hardware(base) != hardware(new):  # where other things can be checked, and counted
            return concluded(verdict, base["id"], policy)
        explanations = explain_uncompared(base, new)
        verdict = replace(verdict, explanations=explanations, base_commit=base["commit"])
    elif history.run_count:
        return verdict_without_ratio(new, "added")
    else:
        return verdict_without_ratio(new, "inconclusive", "the base has no run before this one")

    if "script" in new and new["measure"] == "compile" and (verdict.suspect or verdict.fails):
        reason = f"{verdict.reason}; but that is one reading, which ab cannot confirm"
        verdict = replace(verdict, verdict="inconclusive", suspect=False, reason=reason)
    verdict = with_regression(
        with_accuracy(verdict, base, new, policy), lost_check(base, new), policy
    )
    if verdict.verdict == "regressed" or verdict.suspect:
        command = reproducing_command(base, verdict.base_commit, new, results)
        verdict = replace(verdict, command=command)
    if new["baseline"] is not None or policy.accepts(new):
        verdict = replace(verdict, suspect=False)
    return concluded(verdict, base["id"], policy)


def _judge_against(past: Past, new: Row, policy: Policy) -> Verdict:
    assumed = assumed_limit(past.row, new)
    what, whole = _whole_shift(past, new, policy.threshold, assumed)
    shifts: _Shifts = {what: whole, **dict(_phase_shifts(past, new, policy.threshold, assumed))}
    outcome, reasons, suspect = _decide(past, new, shifts, policy.threshold)
    worst_unseen = max(log_ratio(whole.base, whole.new), 0) + whole.limit
    return Verdict(
        id=new["id"],
        benchmark=new["benchmark"],
        baseline=new["baseline"],
        verdict=outcome,
        ratio=whole.new / whole.base if whole.base else None,
        base_seconds=whole.base,
        new_seconds=whole.new,
        detectable=math.expm1(whole.limit),
        rules_out=math.expm1(worst_unseen) if outcome == "unchanged" else None,
        reason="; ".join(reasons),
        explanations=() if outcome == "unchanged" else explain(past.row, new),
        accepted=outcome == "regressed" and policy.accepts(new),
        suspect=suspect,
        base_commit=past.commits[-max(shift.runs_back for shift in shifts.values())],
    )


def _whole_shift(past: Past, new: Row, threshold: float, assumed: float) -> tuple[str, Shift]:
    """Of the median, or of the mean where stalls that came or went make that the larger news."""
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
    """Those of the phases that rose by enough to matter to the whole row."""
    minded_seconds = threshold * past.row["seconds"]
    for name, seconds in new["phases"].items():
        series = past.phases.get(name)
        if not series or seconds - min(series) <= minded_seconds:
            continue
        stall = log_ratio(series[-1], series[-1] + _STALL_SECONDS)
        shift = judge_shift(series, seconds, threshold=threshold, assumed=assumed + stall)
        if shift.new - shift.base > minded_seconds:
            yield f"phase {name}", shift


def _decide(
    past: Past, new: Row, shifts: _Shifts, threshold: float
) -> tuple[Outcome, list[str], bool]:
    """The outcome, the reasons for it, and whether measuring again could overturn it."""
    counts = moves_since(past.row, new, past.counts)
    if regressions := counts.rises + _phrases(shifts, _REGRESSIONS):
        return "regressed", regressions + counts.falls, not counts.is_exact
    faster = _phrases(shifts, ("faster",))
    if suspicions := counts.doubts + ([] if faster else _phrases(shifts, _SUSPICIONS)):
        return "inconclusive", suspicions + counts.falls, True
    if faster or counts.falls:
        return "improved", faster + counts.falls, False

    whole = next(iter(shifts.values()))
    if whole.kind == "under threshold":
        return "unchanged", ["the change is under the threshold"], False
    sampled = has_several_processes(past.row) and has_several_processes(new)
    agrees = sampled and abs(log_ratio(whole.base, whole.new)) <= math.log1p(threshold)
    if whole.learned or agrees:
        return "unchanged", [], False
    return "inconclusive", [f"it takes {FEWEST_RUNS} earlier runs to learn a row's noise"], False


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
