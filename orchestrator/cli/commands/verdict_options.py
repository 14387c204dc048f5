"""The flags, output and exit code of every command that gives verdicts."""

import argparse
import sys

from orchestrator.analysis.verdicts.verdict import Judgement, unmatched_globs
from orchestrator.cli.commands.selecting import parsed_by
from orchestrator.planning import option_values
from orchestrator.report.verdicts.renderers import RENDERERS


def add_policy_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=_percentage,
        metavar="PERCENT",
        help="the smallest slowdown that fails; 2 and 2%% both mean two percent (default: 1%%)",
    )
    parser.add_argument(
        "--advisory",
        action="extend",
        default=[],
        type=parsed_by(option_values.advisory),
        metavar="NAME",
        help="show a rise in this without failing; may be repeated. "
        f"One of {', '.join(option_values.ADVISORY_NAMES)}",
    )
    parser.add_argument(
        "--causes",
        type=parsed_by(option_values.count),
        metavar="N",
        help="the most lines of explanation for a row (default: 3)",
    )


def add_verdict_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy_arguments(parser)
    parser.add_argument(
        "--accept",
        action="append",
        default=[],
        metavar="GLOB",
        help="an id or benchmark whose regression is intended, and does not fail (repeatable)",
    )
    parser.add_argument("--format", choices=RENDERERS, default="table", help="(default: table)")


def report(judgement: Judgement, arguments: argparse.Namespace) -> int:
    """Prints the judgement in the chosen format, and returns the exit code."""
    for glob, nearest in unmatched_globs(arguments.accept, judgement):
        print(f"warning: --accept {glob} matches no row. {nearest}", file=sys.stderr)
    sys.stdout.write(RENDERERS[arguments.format](judgement))
    return judgement.exit_code


def _percentage(text: str) -> float:
    fraction = parsed_by(option_values.percentage)(text)
    if warning := option_values.threshold_warning(text):
        print(f"warning: --threshold {text} {warning}", file=sys.stderr)
    return fraction
