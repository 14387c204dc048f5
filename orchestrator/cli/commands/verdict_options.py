"""The flags, output and exit code of every command that gives verdicts."""

import argparse
import sys
from collections.abc import Sequence

from orchestrator.analysis.verdicts.verdict import Policy, Verdict, names_row
from orchestrator.cli.commands.selecting import parsed_by
from orchestrator.errors import OK, REGRESSION, suggestion
from orchestrator.planning import option_values
from orchestrator.report.verdicts import RENDERERS


def add_threshold_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=_percentage,
        default=Policy().threshold,
        metavar="PERCENT",
        help="the smallest slowdown that fails; 2 and 2%% both mean two percent (default: 1%%)",
    )


def add_verdict_arguments(parser: argparse.ArgumentParser) -> None:
    add_threshold_argument(parser)
    parser.add_argument(
        "--accept",
        action="append",
        default=[],
        metavar="GLOB",
        help="an id or benchmark whose regression is intended, and does not fail (repeatable)",
    )
    parser.add_argument("--format", choices=RENDERERS, default="table", help="(default: table)")


def report_verdicts(verdicts: Sequence[Verdict], arguments: argparse.Namespace) -> int:
    """Prints them, and returns the exit code."""
    for glob in arguments.accept:
        if not any(names_row(glob, v.id, v.benchmark) for v in verdicts):
            nearest = suggestion(glob, (name for v in verdicts for name in (v.id, v.benchmark)))
            print(f"warning: --accept {glob} matches no row. {nearest}", file=sys.stderr)
    sys.stdout.write(RENDERERS[arguments.format](verdicts))
    return REGRESSION if any(verdict.fails for verdict in verdicts) else OK


def _percentage(text: str) -> float:
    percent = 100 * (fraction := parsed_by(option_values.percentage)(text))
    if 0 < percent < 1 and "%" not in text:
        print(
            f"warning: --threshold {text} is read as {percent:g}%."
            f" If it is a fraction, write {100 * percent:g}%.",
            file=sys.stderr,
        )
    return fraction
