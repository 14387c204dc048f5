"""`ab BASE [NEW]`: measures two revisions or two environments side by side."""

import argparse
import sys
from pathlib import Path

from orchestrator.analysis.verdicts.verdict import Judgement
from orchestrator.cli.commands import live_options, selecting, verdict_options
from orchestrator.errors import FAILED, Interrupted
from orchestrator.planning import option_values


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("base", nargs="?", metavar="BASE", help="a git revision; optional if the Pythons are named")
    add("new", nargs="?", metavar="NEW", help="a git revision (default: the working tree)")
    for side in ("base", "new"):
        add(
            f"--{side}-python",
            type=selecting.parsed_by(option_values.interpreter),
            metavar="PYTHON",
            help=f"the interpreter or virtual environment for {side.upper()} (default: this one)",
        )
        add(
            f"--{side}-with",
            action="append",
            default=[],
            metavar="REQ",
            help=f"a package to lay over {side.upper()}'s environment, such as triton==3.7.1",
        )
    live_options.add_explain_argument(parser)
    add("--output", type=Path, metavar="FILE", help="a results file to append NEW's rows to")
    verdict_options.add_verdict_arguments(parser)
    live_options.add_affected_argument(parser)
    live_options.add_live_arguments(parser, "NEW")
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.report import summary
    from orchestrator.report.progress import Progress
    from orchestrator.workflows import ab, options
    from orchestrator.workflows.judged import Stopped

    scope, live = options.scope(vars(arguments)), options.live(vars(arguments))
    try:
        with Progress() as progress:
            found = ab.ab((arguments.base, arguments.new), scope, live, progress, arguments.output)
    except Interrupted as stop:
        nothing = Judgement([], stopped_by=stop.signal_number)
        verdict_options.report(stop.judgement if isinstance(stop, Stopped) else nothing, arguments)
        raise
    for line in summary.note_lines(found.new_rows):
        print(line, file=sys.stderr)
    exit_code = verdict_options.report(found.judgement, arguments)
    if exit_code == FAILED and arguments.output:
        print(f"nothing was written to {arguments.output}", file=sys.stderr)
    return exit_code
