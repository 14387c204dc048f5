"""`bisect GOOD BAD --filter ID`: finds the commit that made a row slow."""

import argparse
import sys

from orchestrator.analysis.verdicts.verdict import Policy
from orchestrator.cli.commands import live_options, selecting, verdict_options
from orchestrator.errors import OK, REGRESSION, UsageError
from orchestrator.report.verdicts import RENDERERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("good", metavar="GOOD", help="a git revision where the row is fast")
    parser.add_argument("bad", metavar="BAD", help="a later one where it is slow")
    verdict_options.add_threshold_argument(parser)
    parser.add_argument("--format", choices=RENDERERS, default="table", help="(default: table)")
    live_options.add_live_arguments(parser, "BAD")
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.cli.commands import labs
    from orchestrator.report.bisection import render
    from orchestrator.vcs import repository
    from orchestrator.workflows.bisect import Bisector
    from orchestrator.workflows.live import sides
    from orchestrator.workflows.live.comparison import Rules

    if not arguments.filter:
        raise UsageError("name the row to follow with --filter ID; `list` shows the ids")
    workspace = sides.find_workspace(arguments.suite, arguments.build)
    good, bad = (repository.resolve(workspace.top, end) for end in (arguments.good, arguments.bad))
    if good == bad:
        raise UsageError(f"GOOD and BAD are the same commit, {good.short}")
    line = repository.line_between(workspace.top, good, bad)

    selection = selecting.selection(arguments)
    rules = Rules(Policy(arguments.threshold), arguments.budget, arguments.quick)
    with labs.opened(arguments) as lab:
        search = Bisector(lab, workspace, selection, rules, arguments.same_suite).search(line)

    shown = search.last if search.last and search.last.verdict else search.steps[0]
    verdict = live_options.with_command(search.verdict, [shown.base, shown.commit], arguments)
    sys.stdout.write(render(search, verdict, arguments.format))
    return REGRESSION if search.candidates else OK
