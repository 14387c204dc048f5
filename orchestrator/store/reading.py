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
from orchestrator.store.spool import SpooledRun
from orchestrator.store.warning import warn


def _skip(damage: str) -> None:
    warn(f"{damage}; skipped")


def read_runs(
    path: Path, *, on_torn: Callable[[str], None] = _skip, lazy_samples: bool = False
) -> Iterator[list[Row]]:
    """Whole runs in file order, each once. Raises UsageError at a line that is not a row.

    With `lazy_samples`, a row is a read-only mapping, and its samples are parsed and checked only
    when it is looked into. That is much faster, and such a row cannot be appended to a file.
    """
    return (run.rows for run in collected_runs(path, list[Row], on_torn, lazy_samples))


def runs_to_the_latest(path: Path, *, lazy_samples: bool = False) -> Iterator[list[Row]]:
    """For a reader that takes the last run as the latest: an earlier must not pass for it."""
    return _to_the_latest(path, list[Row], lazy_samples)


def latest_run(path: Path) -> list[Row]:
    run = deque(runs_to_the_latest(path, lazy_samples=True), maxlen=1)[0]
    return [cast(Row, dict(row.items())) for row in run]


def rows_without_samples(path: Path) -> Iterator[Row]:
    """Of every whole run, in little memory however large a run is."""
    run = None
    for run in collected_runs(path, SpooledRun, _skip, lazy=True):
        yield from run.rows
    if run is None:
        raise UsageError(f"{path} holds no whole run")


def first_rows(path: Path) -> Iterator[Row]:
    """Of each whole run, in little memory however large a run is."""
    keeping_none: Callable[[], deque[Row]] = partial(deque, maxlen=0)
    return (run.first for run in collected_runs(path, keeping_none, _skip, lazy=True))


def latest_without_samples(path: Path) -> Iterable[Row]:
    """The latest run, in little memory however large it is."""
    return deque(_to_the_latest(path, SpooledRun, lazy=True), maxlen=1)[0]


def collected_runs(
    path: Path,
    collector: Callable[[], C],
    on_torn: Callable[[str], None],
    lazy: bool,
    on_empty: Callable[[EmptyShard], None] | None = None,
) -> Iterator[WholeRun[C]]:
    """Each whole run once, with its rows in a new collector."""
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
            _skip(damage.pop(0))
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
    """Takes a row of each of the last two runs. The latest shard would pass for the whole run."""
    shards = {previous["shard"], latest["shard"]}
    if len(shards - {None}) == 2 and previous["commit"] == latest["commit"]:
        raise UsageError(
            f"{source} ends in shards {previous['shard']} and {latest['shard']} of one commit. "
            "Join them with the merge command first."
        )


def holds_results(path: Path) -> bool:
    """Its name counts too, since a history that a merge conflict has damaged is still one."""
    try:
        if not (path.is_file() and path.stat().st_size):
            return False
        return path.suffix == ".jsonl" or first_row(path) is not None
    except (UsageError, OSError):
        return False
