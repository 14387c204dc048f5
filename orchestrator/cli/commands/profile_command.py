"""`profile`: writes a machine's ceilings, measured now or taken from stored rows."""

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cli.commands import selecting
from orchestrator.errors import OK, Error, UsageError

if TYPE_CHECKING:
    from orchestrator.protocol.row import Row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=Path, metavar="PROFILE.yaml", help="replace this file instead of printing"
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--from",
        dest="source",
        type=Path,
        metavar="RESULTS",
        help="measure nothing: use the hardware rows of a results file or its .csv export",
    )
    add("--results", type=Path, metavar="FILE", help="append the measured rows to a results file")
    parser.add_argument("--quick", action="store_true", help="fewer samples, from one process")
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator import store
    from orchestrator.analysis.roofline import calibration
    from orchestrator.formats import profile

    source, output = arguments.source, arguments.output
    if output:
        _refuse_unfit_output(output, source or arguments.results)
    found = calibration.by_hardware(_stored(source) if source else _measured(arguments))
    if not found and source:
        raise UsageError(
            f"{source} has no checked rows of the hardware group's ceilings. "
            "Measure them with profile --results FILE."
        )
    if not found:
        raise Error("no ceiling could be measured; nothing was written")
    hardware, rows = found.popitem()
    if found:
        others = ", ".join(each.name for each in found)
        store.warn(
            f"{source} also has older rows from other hardware, which are left out: {others}"
        )
    made = calibration.make(hardware, rows)
    profile.write(output, made)
    if output:
        print(f"{len(made.ceilings)} ceiling(s) of {hardware.name} in {output}", file=sys.stderr)
    return OK


def _refuse_unfit_output(output: Path, results: Path | None) -> None:
    """Raises if the profile cannot be written there, before a minute is spent on measuring."""
    from orchestrator import store
    from orchestrator.formats import kinds

    if store.holds_results(output) or (results and results.resolve() == output.resolve()):
        raise UsageError(f"will not replace {output}: it is a results file")
    kinds.refuse_to_replace_another(output, kinds.PROFILE)
    if output.is_dir():
        raise UsageError(f"cannot write {output}: it is a folder")
    is_stream = output.exists() and not output.is_file()
    if not is_stream and not os.access(output.resolve().parent, os.W_OK):
        raise UsageError(f"cannot write {output}: its folder is missing or read-only")


def _stored(path: Path) -> Iterable["Row"]:
    from orchestrator import store
    from orchestrator.formats.csv_import import read_csv
    from orchestrator.formats.files import TextFile

    runs: Iterable[Iterable[Row]]
    if path.suffix.lower() in (".csv", ".tsv"):
        runs = read_csv(TextFile(path), str(path))
    else:
        runs = store.read_runs(path, lazy_samples=True)
    return (row for run in runs for row in run)


def _measured(arguments: argparse.Namespace) -> list["Row"]:
    from orchestrator import store
    from orchestrator.analysis.roofline import calibration
    from orchestrator.planning.project import SHIPPED_SUITE, Project
    from orchestrator.planning.selection import Selection
    from orchestrator.report import summary
    from orchestrator.report.progress import Progress
    from orchestrator.runner.context import open_run
    from orchestrator.runner.sampling import effort
    from orchestrator.runner.side import Side
    from orchestrator.workflows import options, run

    if arguments.results:
        store.ensure_writable(arguments.results)
    # Not the user's project, whose modules and settings have no bearing on the hardware.
    side = Side("", Project(SHIPPED_SUITE.parent, SHIPPED_SUITE), sys.executable)
    with Progress() as progress, open_run(options.conditions(vars(arguments)), progress) as context:
        selection = Selection(
            (calibration.GROUP,), tuple(calibration.benchmarks(context.resources.device))
        )
        outcome = run.measure(
            context, side, selection, effort.QUICK if arguments.quick else effort.DEFAULT
        )
    print(summary.table(outcome.rows, outcome.skips), file=sys.stderr)
    if outcome.failed:
        raise Error(f"{run.failure_count(outcome)}; nothing was written")
    if arguments.results:
        store.append(arguments.results, outcome.rows)
    return outcome.rows
