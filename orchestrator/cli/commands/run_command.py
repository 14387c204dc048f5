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
        "--sweep",
        nargs="?",
        const="time",
        choices=("time", "rate"),
        help="print a line for each shape and a column for each implementation",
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
    from orchestrator.report import failures, summary, sweeps
    from orchestrator.report.progress import Progress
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
    if outcome.rows and "gpu" in outcome.rows[0]["environment"]:  # a CPU's name says too little
        profile = profile or profiles.shipped_for(outcome.rows[0])
    rows = sorted(outcome.rows, key=summary.by_speed_of_config(outcome.rows))
    is_swept = [
        bool(arguments.sweep) or ("line_param" in row and "config" not in row["params"])
        for row in rows
    ]
    swept = [row for row, is_so in zip(rows, is_swept, strict=True) if is_so]
    if swept:
        print(sweeps.as_table(swept, arguments.sweep or "time"))
    if table := summary.table(rows, outcome.skips, profile, unlisted=swept):
        print(table, flush=True)
    count = outcome.written
    written = f"{count} row(s) appended to {arguments.output}" if count else "nothing was written"
    if outcome.failed:
        hint = failures.KEEP_PASSING_HINT if outcome.rows and not count else ""
        print(f"{run.failure_count(outcome)}; {written}{hint}", file=sys.stderr)
        return FAILED
    if not count and (shard := scope.selection.shard):
        noted = f"{arguments.output} says so, for merge"
        print(f"shard {shard[0]}/{shard[1]} has nothing to measure; {noted}", file=sys.stderr)
        return OK
    if not count:
        has_untimed = any(each.is_untimed for each in outcome.measurements)
        raise Error(
            f"nothing that was selected could run; {written}{failures.UNTIMED_HINT * has_untimed}"
        )
    print(written, file=sys.stderr)
    return OK
