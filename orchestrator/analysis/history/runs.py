"""Keeps what judging needs of past runs, in memory that does not grow with their number."""

import math
from array import array
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from orchestrator.analysis.history.creep import SPANS
from orchestrator.analysis.stats.noise import LEVEL_RUNS
from orchestrator.analysis.stats.stalls import mean_seconds
from orchestrator.analysis.verdicts.comparability import Conditions, conditions, hardware
from orchestrator.analysis.verdicts.renames import match_renamed
from orchestrator.protocol.catalog import JUDGED_COUNTS
from orchestrator.protocol.row import Row

_KEPT_RUNS = max(SPANS)


class Past(NamedTuple):
    """The comparable runs that a new row is judged against, oldest first."""

    seconds: list[float]
    means: list[float]
    commits: list[str | None]
    phases: dict[str, list[float]]  # each from the runs that had it
    counts: dict[str, list[int]]  # the values that each judged count has had in turn
    row: Row  # the last of them, whole


class _Track:
    """The recent runs of one id under one set of conditions.

    Times go into arrays, since objects kept from old rows scatter the heap and slow the reading.
    """

    __slots__ = (
        *("before_repeats", "commits", "count_changes", "latest", "means", "phases", "repeats"),
        *("runs", "seconds"),
    )

    def __init__(self, row: Row) -> None:
        self.runs = 0
        self.seconds = array("d")
        self.means = array("d")
        self.count_changes = deque([(0, row["counts"])], _KEPT_RUNS)  # each with its run's number
        self.commits: list[str | None] = []
        self.phases: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self.latest = row
        self.repeats = 0  # how many runs in a row have measured the latest one's code
        self.before_repeats: Row | None = None

    def add(self, row: Row, commit: str | None) -> None:
        count = len(self.seconds)
        if count and not _same_code(self.latest, row):
            self.before_repeats, self.repeats = self.latest, 0
        self.repeats += 1
        self.latest = row
        if (counts := row["counts"]) != self.count_changes[-1][1]:
            self.count_changes.append((self.runs, counts))
        self.runs += 1
        self.seconds.append(row["seconds"])
        self.means.append(mean_seconds(row))
        self.commits.append(commit)
        for name, seconds in row["phases"].items():
            series = self.phases[name]
            if len(series) < count:
                series.extend([math.nan] * (count - len(series)))  # the runs that lacked it
            series.append(seconds)
        if count == 2 * _KEPT_RUNS:
            del self.commits[:_KEPT_RUNS]
            for series in (self.seconds, self.means, *self.phases.values()):
                del series[:_KEPT_RUNS]

    def past_of(self, new: Row) -> Past:
        """Gives the runs before `new`, less a try or two at its commit, or a retry would pass."""
        end, row = len(self.seconds), self.latest
        if self.before_repeats and self.repeats < LEVEL_RUNS and _same_code(row, new):
            end, row = end - self.repeats, self.before_repeats
        runs = slice(max(end - _KEPT_RUNS, 0), end)
        phases = {n: [s for s in self.phases[n][runs] if not math.isnan(s)] for n in row["phases"]}
        counts = self._counts_before(self.runs - (len(self.seconds) - end))
        seconds, means = list(self.seconds[runs]), list(self.means[runs])
        return Past(seconds, means, self.commits[runs], phases, counts, row)

    def _counts_before(self, end: int) -> dict[str, list[int]]:
        """Gives the values that each judged count had in turn, in the kept runs before `end`."""
        changes = [change for change in self.count_changes if change[0] < end]
        expired = sum(run <= end - _KEPT_RUNS for run, _ in changes)
        recent = [counts for _, counts in changes[max(expired - 1, 0) :]]
        return {
            name: [value for value, _ in groupby(each[name] for each in recent if name in each)]
            for name in JUDGED_COUNTS
        }


class History:
    """Takes runs oldest first, and gives a new row the past that it may be compared with."""

    def __init__(self) -> None:
        self.run_count = 0
        self._tracks: dict[tuple[str, Conditions], _Track] = {}
        self._latest_rows: dict[str, Row] = {}
        self._latest_run: Sequence[Row] = ()
        self._latest_runs_on: dict[Conditions, Sequence[Row]] = {}

    def add(self, run: Sequence[Row]) -> None:
        self.follow_renames(run)
        self.run_count += 1
        self._latest_run = run
        commit = run[0]["commit"]  # one string for all the tracks
        for row in run:
            key = row["id"], conditions(row)
            if (track := self._tracks.get(key)) is None:
                track = self._tracks[key] = _Track(row)
            track.add(row, commit)
            self._latest_rows[row["id"]] = row
        self._latest_runs_on[hardware(run[0])] = run

    def follow_renames(self, run: Sequence[Row]) -> None:
        """Gives each row of the next run whose parameters were renamed the past of its old id."""
        if not (added := [row for row in run if row["id"] not in self._latest_rows]):
            return
        gone = {row["id"]: row for row in self.vanished_from(run)}
        former_ids = match_renamed(gone, (row["id"] for row in added))
        for new_id, old_id in former_ids.items():
            self._latest_rows[new_id] = self._latest_rows.pop(old_id)
        new_ids = {old_id: new_id for new_id, old_id in former_ids.items()}
        for key in [key for key in self._tracks if key[0] in new_ids]:
            self._tracks[new_ids[key[0]], key[1]] = self._tracks.pop(key)

    def past_of(self, new: Row) -> Past | None:
        track = self._tracks.get((new["id"], conditions(new)))
        return track.past_of(new) if track else None

    def latest_row(self, row_id: str) -> Row | None:
        """Gives the last row of this id, under any conditions."""
        return self._latest_rows.get(row_id)

    def run_before(self, new_run: Sequence[Row]) -> Sequence[Row]:
        """Gives the last run on the same hardware, or the last of all if there was none."""
        return self._latest_runs_on.get(hardware(new_run[0]), self._latest_run)

    def vanished_from(self, new_run: Sequence[Row]) -> list[Row]:
        """Lists the rows of the run before it that this run lacks."""
        last_run = self.run_before(new_run)
        present = {row["id"] for row in new_run}
        renamed = {row["id"] for row in last_run} - self._latest_rows.keys()
        shard = new_run[0]["shard"]  # one shard cannot speak for the rows of the others
        accounted = present | renamed
        return [r for r in last_run if r["id"] not in accounted and shard in (None, r["shard"])]


def _same_code(a: Row, b: Row) -> bool:
    """Whether two rows are of one commit, and both or neither have uncommitted changes.

    Two tries at uncommitted work count as the same, or running it again would clear a regression.
    """
    return bool(a["commit"]) and (a["commit"], a["dirty"]) == (b["commit"], b["dirty"])
