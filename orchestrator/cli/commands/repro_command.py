"""`repro RESULTS ID`: measures one stored row again, and shows it beside the fresh one."""

import argparse
from pathlib import Path

from orchestrator.cli.commands import live_options
from orchestrator.errors import OK, UsageError, suggestion
from orchestrator.protocol.row import Row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the results file that holds the row")
    add("id", metavar="ID", help="the row's id")
    add("--run", metavar="RUN", help="the start of a run's id or commit (default: the latest)")
    add("--suite", type=Path, metavar="DIR", help="where its suite is now, if it has moved")
    add("--quick", action="store_true", help="fewer samples, from one process; every gate")
    live_options.add_stored_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.report.progress import Progress
    from orchestrator.report.reproduction import side_by_side
    from orchestrator.runner.sampling import effort
    from orchestrator.store.migration import migrated
    from orchestrator.workflows import options, repro

    stored = _find(arguments.results, arguments.id, arguments.run)
    conditions = options.conditions(vars(arguments), stored)
    how_much = effort.QUICK if arguments.quick else effort.DEFAULT
    with Progress() as progress:
        fresh = repro.replay(stored, arguments.suite, conditions, how_much, progress)
    print(side_by_side(stored, migrated(fresh)))  # as if it had been read back too
    return OK


def _find(results: Path, row_id: str, wanted_run: str | None) -> Row:
    from orchestrator.store import read_runs

    found, ids = None, set()
    for run in read_runs(results, lazy_samples=True):
        names = (run[0]["run"], run[0]["commit"] or "")
        if any(name.startswith(wanted_run or "") for name in names):
            ids |= {row["id"] for row in run}
            found = next((row for row in run if row["id"] == row_id), found)
    if not ids:
        raise UsageError(f"{results} holds no whole run {wanted_run or ''}".rstrip())
    if not found:
        raise UsageError(f"{results} has no row {row_id}. {suggestion(row_id, ids)}")
    return found
