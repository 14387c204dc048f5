"""Finds how each row of a stored run stands against a history, and puts that to the policy."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.analysis.causes.explanations import explain_uncompared
from orchestrator.analysis.history import gone_rows
from orchestrator.analysis.history.runs import History, Past
from orchestrator.analysis.history.times import compare_times
from orchestrator.analysis.verdicts import host_time, in_place
from orchestrator.analysis.verdicts.accuracy import error_moves
from orchestrator.analysis.verdicts.commands import reproducing_command
from orchestrator.analysis.verdicts.comparability import hardware, left_the_gpu, why_not_comparable
from orchestrator.analysis.verdicts.counts import moves_since, without_tuning_noise
from orchestrator.analysis.verdicts.explaining import explain_moves
from orchestrator.analysis.verdicts.finding import Finding, Moves, joined, of_lone_row, of_two_rows
from orchestrator.analysis.verdicts.lost_checks import check_moves
from orchestrator.analysis.verdicts.policy import decide
from orchestrator.analysis.verdicts.resolution import least_change
from orchestrator.analysis.verdicts.verdict import Policy, Verdict
from orchestrator.protocol.row import Row


def judge_run(
    history: History, run: Sequence[Row], policy: Policy, results: Path, explains_gone: bool = False
) -> list[Verdict]:
    """Judges a whole run, and the earlier rows that it lacks.

    `results` is the run's file, for the commands that reproduce its rows. Without `explains_gone`,
    a row that the run lacks counts as removed, for a caller such as `ci` that then asks `ab`.
    """
    history.follow_renames(run)
    rows = history.vanished_from(run)
    if explains_gone:
        gone = gone_rows.findings(rows, history.run_before(run), run)
    else:
        gone = [of_lone_row(row, "removed") for row in rows]
    return judge_rows(history, run, policy, results, gone)


def judge_rows(
    history: History,
    rows: Sequence[Row],
    policy: Policy,
    results: Path,
    gone: Sequence[Finding] = (),
) -> list[Verdict]:
    """Gives the verdicts of `rows`, and then of the earlier rows that are `gone`."""
    findings, pairs = [], {}
    for new in rows:
        finding, base = _finding(history, new, policy.threshold)
        findings.append(finding)
        if base:
            pairs[new["id"]] = base, new
    verdicts = decide([*findings, *gone], policy)
    return [
        replace(each, command=reproducing_command(each, *pairs[each.id], results))
        if each.verdict == "regressed" or each.code == "maybe_slower"
        else each
        for each in verdicts
    ]


def _finding(history: History, new: Row, threshold: float) -> tuple[Finding, Row | None]:
    """Compares a row with its past. It also gives the earlier row, if of the same hardware."""
    latest = history.latest_row(new["id"])
    has_left_gpu = latest and hardware(latest) == hardware(new) and left_the_gpu(latest, new)
    if not has_left_gpu and (past := history.past_of(new)):
        return _against_past(past, new, threshold), past.row
    if latest and (why := why_not_comparable(latest, new)):
        finding = replace(
            of_two_rows(latest, new),
            gap="changed_conditions" if has_left_gpu else "other_conditions",
            new_seconds=new["seconds"],
            remarks=(why,),
            is_stored=True,
        )
        if hardware(latest) != hardware(new):  # where other things can be checked, and counted
            return replace(finding, variants=()), None
        explanations = explain_uncompared(latest, new)
        moves, commit = _result_moves(latest, new), latest["commit"]
        return replace(finding, moves=moves, explanations=explanations, base_commit=commit), latest
    if history.run_count:
        return of_lone_row(new, "added"), None
    return of_lone_row(new, "no_history", "the base has no run before this one"), None


def _against_past(past: Past, new: Row, threshold: float) -> Finding:
    base = past.row
    least = least_change(base, new, threshold)
    time, base_seconds, new_seconds, base_commit = compare_times(past, new, least)
    counts = without_tuning_noise(moves_since(base, new, past.counts), base, new)
    counts = in_place.meaningful_moves(counts, base, new)
    host = host_time.since(base, new, threshold)
    is_worse = time.direction == "slower" or time.looks_slower or counts.rises or counts.doubts
    if is_worse and "script" in new and new["measure"] == "compile":
        reasons = [*(each.text for each in counts.rises + counts.doubts), time.text]
        text = "; ".join(
            filter(None, [*reasons, "but that is one reading, which ab cannot confirm"])
        )
        time, counts = replace(time, direction="unclear", looks_slower=False, text=text), Moves()
    others = joined(_result_moves(base, new), counts)
    return replace(
        of_two_rows(base, new),
        time=time,
        moves=joined(others, host),
        base_seconds=base_seconds,
        new_seconds=new_seconds,
        explanations=explain_moves(base, new, time, others, host),
        is_stored=True,
        base_commit=base_commit,
    )


def _result_moves(base: Row, new: Row) -> Moves:
    """Finds whether the row lost its check, or its error rose."""
    return joined(check_moves(base, new), error_moves(base, new))
