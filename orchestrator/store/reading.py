"""Reads the whole runs of a results file, or of a folder of them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import cast

from orchestrator.errors import UsageError
from orchestrator.protocol.row import Row
from orchestrator.store.empty_shard import EmptyShard
from orchestrator.store.folders import by_time, results_files
from orchestrator.store.gathering import C, Damage, WholeRun, gather
from orchestrator.store.lines import first_row
from orchestrator.store.migration import migrated
from orchestrator.store.spool import SpooledRun
from orchestrator.store.warning import warn


def _warn_of_damage(damage: str) -> None:
    warn(f"{damage}; skipped")


def read_runs(
    path: Path, *, on_torn: Callable[[str], None] = _warn_of_damage, lazy_samples: bool = False
) -> Iterator[list[Row]]:
    """Yields the whole runs in file order, each once, with the rows of earlier versions migrated.

    It raises UsageError at a line that is not a row. With `lazy_samples`, a row is a read-only
    mapping, and its samples are parsed and checked only when it is looked into. That is much
    faster, and such a row cannot be appended to a file.
    """
    for run in collected_runs(path, list[Row], on_torn, lazy_samples):
        yield [migrated(row) for row in run.rows]


def runs_to_the_latest(path: Path, *, lazy_samples: bool = False) -> Iterator[list[Row]]:
    """As `read_runs`, but raises UsageError at the end if the last run is not the newest.

    That is so if a torn run follows it, or if it is only one shard of a run.
    """
    for rows in _to_the_latest(path, list[Row], lazy_samples):
        yield [migrated(row) for row in rows]


def latest_run(path: Path) -> list[Row]:
    run = deque(runs_to_the_latest(path, lazy_samples=True), maxlen=1)[0]
    return [cast(Row, dict(row.items())) for row in run]


def rows_without_samples(path: Path) -> Iterator[Row]:
    """Yields the rows of every whole run as they were stored, in little memory."""
    run = None
    for run in collected_runs(path, SpooledRun, _warn_of_damage, lazy=True):
        yield from run.rows
    if run is None:
        raise UsageError(f"{path} holds no whole run")


def first_rows(path: Path) -> Iterator[Row]:
    """Yields the first row of each whole run, in little memory."""
    keeping_none: Callable[[], deque[Row]] = partial(deque, maxlen=0)
    return (run.first for run in collected_runs(path, keeping_none, _warn_of_damage, lazy=True))


def latest_without_samples(path: Path) -> Iterable[Row]:
    """Gives the rows of the latest run as they were stored, in little memory."""
    return deque(_to_the_latest(path, SpooledRun, lazy=True), maxlen=1)[0]


def collected_runs(
    path: Path,
    collector: Callable[[], C],
    on_torn: Callable[[str], None],
    lazy: bool,
    on_empty: Callable[[EmptyShard], None] | None = None,
) -> Iterator[WholeRun[C]]:
    """Yields each whole run once, with its rows in a new collector."""
    seen: set[int] = set()
    repeats = 0
    read = partial(gather, collector=collector, lazy=lazy)
    for found in by_time(results_files(path), read, attrgetter("first")):
        if isinstance(found, Damage) and found.empty and on_empty:
            on_empty(found.empty)
        elif isinstance(found, Damage):
            on_torn(found.message)
        elif found.fingerprint in seen:
            repeats += 1
        else:
            seen.add(found.fingerprint)
            yield found
    if repeats:
        warn(f"{path}: skipped {repeats} repeated run(s), each a copy of an earlier one")


def _to_the_latest(path: Path, collector: Callable[[], C], lazy: bool) -> Iterator[C]:
    damage: list[str] = []  # since the last whole run
    previous = latest = None
    for run in collected_runs(path, collector, damage.append, lazy):
        while damage:
            _warn_of_damage(damage.pop(0))
        previous, latest = latest or run.first, run.first
        yield run.rows
    if not (previous and latest):
        raise UsageError(f"{path} holds no whole run" + "".join(f": {each}" for each in damage[:1]))
    if damage:
        raise UsageError(
            f"{damage[0]}. That is the newest run, and the one before cannot stand for it. "
            "Measure it again, or delete its lines."
        )
    refuse_unmerged(path, previous, latest)


def refuse_unmerged(source: object, previous: Row, latest: Row) -> None:
    """Raises UsageError if the last two runs, given by a row of each, are shards of one run."""
    shards = {previous["shard"], latest["shard"]}
    if len(shards - {None}) == 2 and previous["commit"] == latest["commit"]:
        raise UsageError(
            f"{source} ends in shards {previous['shard']} and {latest['shard']} of one commit. "
            "Join them with the merge command first."
        )


def holds_results(path: Path) -> bool:
    """Whether this is a results file. Its name is enough, since a damaged one is still one."""
    try:
        if not (path.is_file() and path.stat().st_size):
            return False
        return path.suffix == ".jsonl" or first_row(path) is not None
    except (UsageError, OSError):
        return False
