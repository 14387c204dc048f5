"""`repro RESULTS ID`: measures one stored row again, and shows it beside the fresh one."""

import argparse
from pathlib import Path

from orchestrator.cli.commands import live_options
from orchestrator.errors import OK, Error, UsageError, suggestion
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
    from orchestrator.cli.commands import labs
    from orchestrator.report.reproduction import side_by_side
    from orchestrator.runner.sampling import effort
    from orchestrator.workflows import repro

    stored = _find(arguments.results, arguments.id, arguments.run)
    if stored["timer"] == "imported":
        raise UsageError(f"{stored['id']} was imported, so there is no benchmark here to run")
    arguments.suite = arguments.suite or repro.suite_of(stored)
    side = labs.only_side(arguments)
    live_options.default_to_stored(arguments, stored)
    with labs.opened(arguments) as lab:
        how_much = effort.QUICK if arguments.quick else effort.DEFAULT
        fresh, readings = repro.replay(lab, side, stored, how_much)
    if not fresh:
        causes = (each.skip or "it failed" for each in readings)
        raise Error(f"{stored['id']} could not be measured: {next(causes, 'it is gone')}")
    print(side_by_side(stored, fresh))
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
