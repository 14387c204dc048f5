"""`run`: measures benchmarks and appends their rows to a results file."""

import argparse
import sys
from pathlib import Path

from orchestrator.cli.commands import selecting
from orchestrator.errors import FAILED, OK, Error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)
    add = parser.add_argument
    add("--quick", action="store_true", help="fewer samples, from one process; every gate")
    add("--keep-passing", action="store_true", help="write the rows that passed, if others fail")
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
    from orchestrator.cli.commands import labs
    from orchestrator.formats import profile as profiles
    from orchestrator.report import failures, summary
    from orchestrator.runner.sampling import effort
    from orchestrator.workflows import run

    if (exit_code := labs.follow_unless_leading(arguments)) is not None:
        return exit_code
    side, selection = labs.only_side(arguments), selecting.selection(arguments)
    store.ensure_writable(arguments.output)
    profile = profiles.read(arguments.profile) if arguments.profile else None
    how_much = effort.QUICK if arguments.quick else effort.DEFAULT
    with labs.opened(arguments, leads_ranks=True) as lab:
        outcome = run.run(lab, side, selection, how_much)
        rows = outcome.rows if arguments.keep_passing or not outcome.failed else []
        for row in rows if outcome.failed else ():
            row["run_failures"] = len(outcome.failed)
        store.append(arguments.output, rows)

    if outcome.rows and profile and profile.hardware != hardware_of(outcome.rows[0]):
        store.warn(f"{arguments.profile} is of other hardware")
    if outcome.rows and lab.gpu:  # a CPU's name says too little of its memory to go by
        profile = profile or profiles.shipped_for(outcome.rows[0])
    if table := summary.table(outcome.rows, outcome.skips, profile):
        print(table, flush=True)
    written = (
        f"{len(rows)} row(s) appended to {arguments.output}" if rows else "nothing was written"
    )
    if outcome.failed:
        hint = failures.KEEP_PASSING_HINT if outcome.rows and not rows else ""
        print(f"{run.failure_count(outcome)}; {written}{hint}", file=sys.stderr)
        return FAILED
    if not rows:
        raise Error(f"nothing that was selected could run; {written}")
    print(written, file=sys.stderr)
    return OK
