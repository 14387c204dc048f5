"""`compare BASE NEW`: judges a stored run against an earlier run or a history."""

import argparse
from pathlib import Path

from orchestrator.cli.commands import live_options, verdict_options
from orchestrator.report.progress import Progress
from orchestrator.workflows.compare import compare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", type=Path, metavar="BASE", help="results: one run or a history")
    parser.add_argument(
        "new", type=Path, metavar="NEW", help="results whose latest run is judged; may be BASE"
    )
    verdict_options.add_verdict_arguments(parser)
    parser.add_argument(
        "--confirm",
        action="store_true",
        help="measure the suspect rows again as ab does, and let that decide",
    )
    parser.add_argument("--suite", type=Path, metavar="DIR", help="for --confirm, if it has moved")
    live_options.add_live_arguments(parser, "NEW")
    live_options.add_stored_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    with Progress() as progress:
        found = compare(arguments.base, arguments.new, vars(arguments), progress)
    return verdict_options.report(found.judgement, arguments)
