"""Follows every row through the runs, keeping only a few figures of each and its latest reading."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orchestrator.analysis.history.judging import judge_rows
from orchestrator.analysis.history.runs import History
from orchestrator.analysis.verdicts.comparability import Conditions, conditions, hardware
from orchestrator.analysis.verdicts.finding import of_lone_row
from orchestrator.analysis.verdicts.policy import decide_alone
from orchestrator.analysis.verdicts.verdict import Policy, Verdict
from orchestrator.protocol.row import Row
from orchestrator.report.page import optional_fields

_REMOVED = "the latest run measured its group but not this row: it is gone, skipped or filtered out"


class StoredRun(NamedTuple):
    path: Path
    rows: list[Row]


@dataclass(slots=True)
class Series:
    """The history of one id under one set of conditions."""

    latest: Row
    path: Path  # of the file that holds the latest
    runs: list[int] = field(default_factory=list)  # positions in Timeline.runs
    seconds: list[float] = field(default_factory=list)
    errors: dict[int, float] = field(default_factory=dict)  # by run, of those that recorded one
    host_seconds: dict[int, float] = field(default_factory=dict)  # likewise
    verdict: Verdict | None = None  # None if the last run on its hardware did not measure it


class Timeline(NamedTuple):
    runs: list[Row]  # the first row of each, oldest first
    series: list[Series]

    def replace_latest_verdicts(self, verdicts: Iterable[Verdict]) -> None:
        """Gives the last run's rows these verdicts, as when they were measured side by side."""
        by_id = {each.id: each for each in verdicts}
        for series in self.series:
            if series.runs[-1] == len(self.runs) - 1 and series.latest["id"] in by_id:
                series.verdict = by_id[series.latest["id"]]


def follow(runs: Iterable[StoredRun], policy: Policy) -> Timeline:
    """Gathers each row's history, and judges each machine's latest run as `compare` would."""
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
                each = series[_key(row)] = Series(row, run.path)
            each.latest, each.path = row, run.path
            each.runs.append(len(firsts))
            each.seconds.append(row["seconds"])
            if (error := optional_fields.error(row)) is not None:
                each.errors[len(firsts)] = error
            if (host := optional_fields.host_seconds(row)) is not None:
                each.host_seconds[len(firsts)] = host
        firsts.append(run.rows[0])

    for machine, (path, rows) in unjudged.items():
        history.follow_renames(rows)
        for row in _likely_removed(history.vanished_from(rows), rows):
            if hardware(row) == machine:
                gone = of_lone_row(row, "removed", _REMOVED)
                series[_key(row)].verdict = decide_alone(gone, policy)
        if history.run_count:
            verdicts = judge_rows(history, rows, policy, path)
        else:
            verdicts = [decide_alone(of_lone_row(row, "added"), policy) for row in rows]
        for row, verdict in zip(rows, verdicts, strict=True):
            if series[_key(row)].latest is row:
                series[_key(row)].verdict = verdict
    return Timeline(firsts, list(series.values()))


def _likely_removed(vanished: list[Row], run: list[Row]) -> list[Row]:
    """Picks the missing rows that were probably removed, and not just left unselected.

    Where a run lacks a group, a measure of a group, or most of a group's rows, those are taken to
    have been left out.
    """
    kinds = {(row["group"], row["measure"]) for row in run}
    missing = [row for row in vanished if (row["group"], row["measure"]) in kinds]
    kept, lost = (Counter(row["group"] for row in rows) for rows in (run, missing))
    return [row for row in missing if lost[row["group"]] <= kept[row["group"]]]


def _key(row: Row) -> tuple[str, Conditions]:
    return row["id"], conditions(row)
