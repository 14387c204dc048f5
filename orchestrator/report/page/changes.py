"""When a row changed: the runs on either side of each step, and of its latest verdict."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from orchestrator.analysis.history.steps import Step
from orchestrator.analysis.stats.noise import LEVEL_RUNS, log_ratio
from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.protocol.row import Row
from orchestrator.report.page.timeline import Series


class Change(TypedDict):
    since: int  # the last run without it, as a position in Timeline.runs
    until: int  # the run that shows it
    before: float | None  # seconds
    after: float | None
    outcome: Literal["regressed", "improved"]
    latest: bool  # whether the row's verdict is about it


def changes(series: Series, steps: Sequence[Step], runs: Sequence[Row]) -> list[Change]:
    """Lists a row's changes, oldest first.

    `runs` holds the first row of each run, as `Timeline.runs` does. A step is found only in
    hindsight, so the newest change comes from the row's verdict.
    """
    found = [
        Change(
            since=series.runs[step.index - 1],
            until=series.runs[step.index],
            before=step.before,
            after=step.after,
            outcome="regressed" if step.after > step.before else "improved",
            latest=False,
        )
        for step in steps
    ]
    if newest := _from_verdict(series, runs):
        found = [each for each in found if _span(each) != _span(newest)] + [newest]
    return sorted(found, key=lambda each: each["until"])


def _from_verdict(series: Series, runs: Sequence[Row]) -> Change | None:
    verdict = series.verdict
    if not verdict or verdict.verdict not in ("regressed", "improved"):
        return None
    end = _first_fast_run(series, verdict) if verdict.verdict == "improved" else -1
    until = series.runs[end]
    # A row that was renamed, or has other conditions, has no earlier run of its own.
    earlier = series.runs[:end] or range(until)
    if not earlier:
        return None
    bases = (run for run in reversed(earlier) if runs[run]["commit"] == verdict.base_commit)
    return Change(
        since=next(bases, earlier[-1]),
        until=until,
        before=verdict.base_seconds,
        after=verdict.new_seconds,
        outcome="regressed" if verdict.verdict == "regressed" else "improved",
        latest=True,
    )


def _first_fast_run(series: Series, verdict: Verdict) -> int:
    """Gives the index, from the end, of the run in which an improved row first was fast.

    A row stays `improved` until its recent level has caught up, so that may not be the last run.
    """
    base, new, end = verdict.base_seconds, verdict.new_seconds, -1
    if not (base and new) or 1 - new / base <= (verdict.detectable or 0) / 2:
        return end  # a count fell, and not the time
    for seconds in reversed(series.seconds[1:-1][1 - LEVEL_RUNS :]):
        if abs(log_ratio(new, seconds)) >= abs(log_ratio(base, seconds)):
            break
        end -= 1
    return end


def _span(change: Change) -> tuple[int, int]:
    return change["since"], change["until"]
