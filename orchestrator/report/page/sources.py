"""Reads the runs of many results files as one history."""

import heapq
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from orchestrator import store
from orchestrator.errors import UsageError
from orchestrator.protocol.row import Row
from orchestrator.report.page.timeline import StoredRun
from orchestrator.store.reading import first_row
from orchestrator.store.rules import run_identity


def runs_in(paths: Sequence[Path]) -> Iterator[StoredRun]:
    """By time, with each file's own order kept, and each run once. A folder is its .jsonl files."""
    files = [file for path in paths for file in _results_files(path)]
    homes: dict[object, Path] = {}
    for run in _merged(list(dict.fromkeys(files))):
        if homes.setdefault(run_identity(run.rows[0]), run.path) == run.path:
            yield run
    if not homes:
        raise UsageError(f"there is no whole run in {', '.join(map(str, paths))}")


def runs_as_listed(files: Sequence[Path]) -> Iterator[StoredRun]:
    for file in files:
        for rows in store.read_runs(file, lazy_samples=True):
            yield StoredRun(file, rows)


def _results_files(path: Path) -> list[Path]:
    return sorted(path.glob("*.jsonl")) if path.is_dir() else [path]


def _merged(files: list[Path]) -> Iterator[StoredRun]:
    """Unlike heapq.merge, it opens a file only when its turn comes: there may be thousands."""
    queue: list[tuple[float, int, StoredRun | None, Iterator[StoredRun]]] = []
    for place, file in enumerate(files):
        first = first_row(file) if file.is_file() else None  # a pipe cannot be read twice
        queue.append(
            (_time(first) if first else -float("inf"), place, None, runs_as_listed([file]))
        )
    heapq.heapify(queue)
    while queue:
        _, place, run, rest = heapq.heappop(queue)
        if run:
            yield run
        if following := next(rest, None):
            heapq.heappush(queue, (_time(following.rows[0]), place, following, rest))


def _time(row: Row) -> float:
    return datetime.fromisoformat(row["started"]).timestamp()
