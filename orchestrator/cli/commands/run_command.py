"""`run`: measures benchmarks and appends their rows to a results file."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cli.commands import selecting
from orchestrator.errors import FAILED, OK

if TYPE_CHECKING:
    from orchestrator.workflows.run import Outcome

_UNTIMED_HINT = ". With no GPU, `ab` can still compare the machine code of these kernels."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)
    add = parser.add_argument
    add("--quick", action="store_true", help="fewer samples, from one process; every gate")
    add(
        "--thorough",
        action="store_true",
        help="the checks of `check --thorough` come first; a row that fails them gets no time",
    )
    add("--format", choices=("table", "json"), default="table", help="(default: table)")
    add("--keep-passing", action="store_true", help="write the rows that passed, if others fail")
    add(
        "--sweep",
        nargs="?",
        const="time",
        choices=("time", "rate"),
        help="print a line for each shape and a column for each implementation, and the fastest",
    )
    add(
        "--profile",
        type=Path,
        metavar="FILE",
        help="a hardware profile, for the roofline (default: the GPU's shipped one)",
    )
    add(
        "--output",
        type=Path,
        default=Path("results.jsonl"),
        metavar="FILE",
        help="the results file to append to (default: results.jsonl)",
    )


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator import store
    from orchestrator.analysis.roofline.profile import hardware_of
    from orchestrator.cli.commands import launched
    from orchestrator.formats import profile as profiles
    from orchestrator.process.distributed import launcher
    from orchestrator.report import failures, run_table
    from orchestrator.report.progress import Progress
    from orchestrator.report.verdicts.renderers import json_text
    from orchestrator.runner.sampling import effort
    from orchestrator.workflows import options, run

    if (placement := launcher.detect()) and placement.rank:
        return launched.follow(placement, arguments)
    scope = options.scope(vars(arguments))
    profile = profiles.read(arguments.profile) if arguments.profile else None
    how_much = effort.QUICK if arguments.quick else effort.DEFAULT
    with Progress() as progress:
        outcome = run.run(
            scope, how_much, progress, arguments.output, arguments.keep_passing, placement
        )

    if outcome.rows and profile and profile.hardware != hardware_of(outcome.rows[0]):
        store.warn(f"{arguments.profile} is of other hardware")
    if arguments.format == "json":
        found = [failures.record(each) for each in outcome.failures]
        document = {"rows": outcome.rows, "failures": found, "skips": outcome.skips}
        sys.stdout.write(
            json_text(document | {"exit_code": _exit_code(outcome, scope.selection.shard)})
        )
    elif table := run_table.render(outcome.rows, outcome.skips, arguments.sweep, profile):
        print(table, flush=True)
    print(_closing_line(outcome, arguments.output, scope.selection.shard), file=sys.stderr)
    return _exit_code(outcome, scope.selection.shard)


def _exit_code(outcome: "Outcome", shard: tuple[int, int] | None) -> int:
    """Fails a run that had a failure or wrote nothing. Only a shard may have nothing to run."""
    return OK if (outcome.written or shard) and not outcome.failed else FAILED


def _closing_line(outcome: "Outcome", output: Path, shard: tuple[int, int] | None) -> str:
    from orchestrator.workflows.run import failure_count

    count = outcome.written
    written = f"{count} row(s) appended to {output}" if count else "nothing was written"
    if outcome.failed:
        hint = " (--keep-passing writes the rest)" if outcome.rows and not count else ""
        return f"{failure_count(outcome)}; {written}{hint}"
    if count:
        return written
    if shard:
        return f"shard {shard[0]}/{shard[1]} has nothing to measure; {output} says so, for merge"
    hint = _UNTIMED_HINT if outcome.has_untimed else ""
    return f"error: nothing that was selected could run; {written}{hint}"
