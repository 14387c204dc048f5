"""The flags of the commands that measure something again."""

import argparse
from pathlib import Path

from orchestrator.cli.commands import selecting
from orchestrator.planning import option_values


def add_live_arguments(parser: argparse.ArgumentParser, suite_owner: str) -> None:
    add = parser.add_argument_group("measuring side by side").add_argument
    add(
        "--budget",
        type=selecting.parsed_by(option_values.seconds),
        metavar="SECONDS",
        help="for one whole comparison; a row that is then still unclear is inconclusive "
        "(default: 12 for each row, or as long as 16 process pairs take)",
    )
    add(
        "--quick", action="store_true", help="stop after 4 process pairs; enough for a large change"
    )
    add("--same-suite", action="store_true", help=f"use {suite_owner}'s benchmarks on both sides")
    add(
        "--build",
        metavar="COMMAND",
        help="a shell command that builds the project in place; it is run in each checkout",
    )


def add_affected_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--affected",
        action="store_true",
        help="measure only the rows that the change can reach, by the record in --cache",
    )


def add_explain_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--explain",
        type=Path,
        metavar="DIR",
        help="for each changed row, write the diffs of its IR and machine code, and both traces",
    )


def add_stored_condition_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the conditions' flags, for a command that takes their defaults from stored rows."""
    selecting.add_condition_arguments(parser)
    parser.set_defaults(device=None, target=None, seed=None)
    parser.epilog = "Here --device, --target and --seed default to those of the stored rows."
