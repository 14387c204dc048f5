"""Gathers the rows of a results file into whole runs."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from operator import itemgetter
from pathlib import Path

from orchestrator.errors import UsageError
from orchestrator.protocol.row import Row
from orchestrator.store.lines import FRAGMENT, numbered_rows
from orchestrator.store.rules import run_identity

_reading = itemgetter("id", "seconds")


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _skip(damage: str) -> None:
    warn(f"{damage}; skipped")


def read_runs(
    path: Path, *, on_torn: Callable[[str], None] = _skip, lazy_samples: bool = False
) -> Iterator[list[Row]]:
    """Whole runs in file order, each once. Raises UsageError at a line that is not a row.

    With `lazy_samples`, a row is a read-only mapping, and its samples are parsed and checked only
    when it is looked into. That is much faster, and such a row cannot be appended to a file.
    """
    seen: set[int] = set()
    repeats = 0
    for run in _whole_runs(path, on_torn, lazy_samples):
        fingerprint = hash((run_identity(run[0]), frozenset(map(_reading, run))))
        if fingerprint in seen:
            repeats += 1
        else:
            seen.add(fingerprint)
            yield run
    if repeats:
        warn(f"{path}: skipped {repeats} repeated run(s), each a copy of an earlier one")


def runs_to_the_latest(path: Path, *, lazy_samples: bool = False) -> Iterator[list[Row]]:
    """For a reader that takes the last run as the latest: an earlier must not pass for it."""
    damage: list[str] = []  # since the last whole run
    previous = latest = None
    for run in read_runs(path, on_torn=damage.append, lazy_samples=lazy_samples):
        while damage:
            _skip(damage.pop(0))
        previous, latest = latest or run[0], run[0]
        yield run
    if not (previous and latest):
        raise UsageError(f"{path} holds no whole run" + "".join(f": {each}" for each in damage[:1]))
    if damage:
        raise UsageError(
            f"{damage[0]}. That is the newest run, and the one before cannot stand for it. "
            "Measure it again, or delete its lines."
        )
    refuse_unmerged(path, previous, latest)


def latest_run(path: Path) -> list[Row]:
    return deque(runs_to_the_latest(path), maxlen=1)[0]


def refuse_unmerged(source: object, previous: Row, latest: Row) -> None:
    """Takes a row of each of the last two runs. The latest shard would pass for the whole run."""
    shards = {previous["shard"], latest["shard"]}
    if len(shards - {None}) == 2 and previous["commit"] == latest["commit"]:
        raise UsageError(
            f"{source} ends in shards {previous['shard']} and {latest['shard']} of one commit. "
            "Join them with the merge command first."
        )


def first_row(path: Path) -> Row | None:
    """Shows what kind of file this is, at a cost that does not grow with the history."""
    return next((row for _, row in numbered_rows(path) if row is not FRAGMENT), None)


def holds_results(path: Path) -> bool:
    """Its name counts too, since a history that a merge conflict has damaged is still one."""
    try:
        if not (path.is_file() and path.stat().st_size):
            return False
        return path.suffix == ".jsonl" or first_row(path) is not None
    except (UsageError, OSError):
        return False


def _whole_runs(
    path: Path, on_torn: Callable[[str], None], lazy_samples: bool
) -> Iterator[list[Row]]:
    rows: dict[str, Row] = {}
    identity = None
    first_line = run_rows = 0
    for number, row in numbered_rows(path, lazy_samples):
        if row is FRAGMENT:
            on_torn(f"{path}:{number}: a row is cut off or is not valid JSON")
            continue
        row_id, its_run = row["id"], run_identity(row)
        # An id comes twice when a torn copy of a run is followed by a whole one.
        if rows and (its_run != identity or row_id in rows):
            on_torn(f"{path}:{first_line}: {_shortfall(rows)}")
            rows = {}
        if not rows:
            identity, first_line, run_rows = its_run, number, row["run_rows"]
        rows[row_id] = row
        if len(rows) == run_rows:
            yield list(rows.values())
            rows = {}
    if rows:
        on_torn(f"{path}:{first_line}: {_shortfall(rows)}")


def _shortfall(rows: dict[str, Row]) -> str:
    row = next(iter(rows.values()))
    return f"run {row['run']} is torn: found {len(rows)} of its {row['run_rows']} rows"
