"""Follows every row through the runs, keeping only its times and its latest reading."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orchestrator.analysis.history.judging import judge_row
from orchestrator.analysis.history.runs import History
from orchestrator.analysis.verdicts.comparability import Conditions, conditions, hardware
from orchestrator.analysis.verdicts.verdict import Policy, Verdict, verdict_without_ratio
from orchestrator.protocol.row import Row


class StoredRun(NamedTuple):
    path: Path
    rows: list[Row]


@dataclass(slots=True)
class Series:
    """One id under one set of conditions."""

    latest: Row
    runs: list[int] = field(default_factory=list)  # positions in Timeline.runs
    seconds: list[float] = field(default_factory=list)
    verdict: Verdict | None = None  # absent if the last runs on its hardware lack it


class Timeline(NamedTuple):
    runs: list[Row]  # the first row of each, oldest first
    series: list[Series]


def follow(runs: Iterable[StoredRun], policy: Policy) -> Timeline:
    """The latest run on each kind of hardware is judged as `compare` would judge it."""
    history = History()
    firsts: list[Row] = []
    series: dict[tuple[str, Conditions], Series] = {}
    unjudged: dict[Conditions, StoredRun] = {}
    for run in runs:
        if earlier := unjudged.get(hardware(run.rows[0])):
            history.add(earlier.rows)
        unjudged[hardware(run.rows[0])] = run
        for row in run.rows:
            if (each := series.get(_key(row))) is None:
                each = series[_key(row)] = Series(row)
            each.latest = row
            each.runs.append(len(firsts))
            each.seconds.append(row["seconds"])
        firsts.append(run.rows[0])

    for machine, (path, rows) in unjudged.items():
        history.follow_renames(rows)
        for row in history.vanished_from(rows):
            if hardware(row) == machine:
                series[_key(row)].verdict = verdict_without_ratio(row, "removed")
        for row in rows:
            if series[_key(row)].latest is row:
                series[_key(row)].verdict = (
                    judge_row(history, row, policy, path)
                    if history.run_count
                    else verdict_without_ratio(row, "added")
                )
    return Timeline(firsts, list(series.values()))


def _key(row: Row) -> tuple[str, Conditions]:
    return row["id"], conditions(row)
