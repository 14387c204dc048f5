"""The flags of the commands that measure something again, and the way to repeat a comparison."""

import argparse
import dataclasses
import shlex
from collections.abc import Sequence

from orchestrator.analysis.verdicts.verdict import Policy, Verdict
from orchestrator.cli.commands import selecting
from orchestrator.planning import search_paths
from orchestrator.protocol.row import Row
from orchestrator.vcs.repository import Commit

_REPEATED_FLAGS = ("suite", "build", "base_python", "new_python", "device", "target", "seed")


def add_live_arguments(parser: argparse.ArgumentParser, suite_owner: str) -> None:
    add = parser.add_argument_group("measuring side by side").add_argument
    add(
        "--budget",
        type=selecting.positive_number,
        metavar="SECONDS",
        help="for the sampling of one comparison; a row that is still unclear is inconclusive "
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


def add_stored_condition_arguments(parser: argparse.ArgumentParser) -> None:
    selecting.add_condition_arguments(parser)
    parser.set_defaults(device=None, target=None, seed=None)
    parser.epilog = "Here --device, --target and --seed default to those of the stored rows."


def default_to_stored(arguments: argparse.Namespace, row: Row) -> None:
    environment = row["environment"]
    arguments.device = arguments.device or ("cpu" if environment.get("device") == "cpu" else "auto")
    arguments.target = arguments.target or environment.get("target", _usual("target"))
    if arguments.seed is None:
        arguments.seed = row.get("seed", _usual("seed"))


def with_command(
    verdict: Verdict, commits: Sequence[Commit | None], arguments: argparse.Namespace
) -> Verdict:
    """Gives a regression the `ab` that measures its row again, with the revisions pinned."""
    if verdict.verdict != "regressed":
        return verdict
    words = ["python", "-m", "orchestrator", "ab", *(each.short for each in commits if each)]
    words += ["--filter", verdict.id] + ["--same-suite"] * arguments.same_suite
    for name in _REPEATED_FLAGS:
        if (value := getattr(arguments, name, None)) not in (None, _usual(name)):
            words += [f"--{name.replace('_', '-')}", str(value)]
    if arguments.threshold != Policy().threshold:
        words += ["--threshold", f"{100 * arguments.threshold:g}%"]
    prefix = search_paths.shell_prefix(getattr(arguments, "suite", None))
    return dataclasses.replace(verdict, command=prefix + shlex.join(words))


def _usual(condition: str) -> object:
    parser = argparse.ArgumentParser()
    selecting.add_condition_arguments(parser)
    return parser.get_default(condition)
