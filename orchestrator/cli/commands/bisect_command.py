"""`bisect GOOD BAD --filter ID`: finds the commit that made a row slow."""

import argparse
import sys

from orchestrator.cli.commands import live_options, selecting, verdict_options
from orchestrator.report.verdicts.renderers import RENDERERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("good", metavar="GOOD", help="a git revision where the row is fast")
    parser.add_argument("bad", metavar="BAD", help="a later one where it is slow")
    parser.add_argument(
        "--package", metavar="NAME", help="GOOD and BAD are released versions of this"
    )
    live_options.add_explain_argument(parser)
    verdict_options.add_policy_arguments(parser)
    parser.add_argument("--format", choices=RENDERERS, default="table", help="(default: table)")
    live_options.add_live_arguments(parser, "BAD")
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.report.bisection import render
    from orchestrator.report.progress import Progress
    from orchestrator.workflows import bisect, options

    scope, live = options.scope(vars(arguments)), options.live(vars(arguments))
    with Progress() as progress:
        search, verdict = bisect.bisect(
            (arguments.good, arguments.bad), scope, live, progress, arguments.package
        )
    sys.stdout.write(render(search, verdict, arguments.format))
    return search.exit_code
