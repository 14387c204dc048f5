"""Reads the runs of many results files as one history."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator import store
from orchestrator.errors import UsageError
from orchestrator.report.page.timeline import StoredRun
from orchestrator.store.folders import by_time, results_files
from orchestrator.store.rules import run_identity


def runs_in(paths: Sequence[Path]) -> Iterator[StoredRun]:
    """Yields each run of these files and folders once, by time, keeping each file's own order."""
    files = list(dict.fromkeys(file for path in paths for file in results_files(path)))
    homes: dict[object, Path] = {}
    for run in by_time(files, lambda file: runs_as_listed([file]), lambda run: run.rows[0]):
        if homes.setdefault(run_identity(run.rows[0]), run.path) == run.path:
            yield run
    if not homes:
        raise UsageError(f"there is no whole run in {', '.join(map(str, paths))}")


def runs_as_listed(files: Sequence[Path]) -> Iterator[StoredRun]:
    for file in files:
        for rows in store.read_runs(file, lazy_samples=True):
            yield StoredRun(file, rows)
