"""From a command's flags to the lab and the side that it measures. Commands import this late."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.planning import project
from orchestrator.process.distributed import launcher
from orchestrator.report.progress import Progress
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.lab import Lab, open_lab
from orchestrator.runner.trial import Side
from orchestrator.workflows import rank_agent


@contextmanager
def opened(
    arguments: argparse.Namespace, *, runs_code: bool = True, leads_ranks: bool = False
) -> Iterator[Lab]:
    """With `leads_ranks`, the other processes of a launcher such as torchrun work for this lab."""
    placement = launcher.detect() if leads_ranks else None
    with (
        Progress() as progress,
        open_lab(_conditions(arguments), progress, runs_code, placement) as lab,
    ):
        yield lab


def follow_unless_leading(arguments: argparse.Namespace) -> int | None:
    """On a launcher's ranks but 0, works for rank 0 until it is done, and gives the exit code."""
    placement = launcher.detect()
    if not placement or not placement.rank:
        return None
    return rank_agent.follow(placement, _conditions(arguments), only_side(arguments))


def only_side(arguments: argparse.Namespace) -> Side:
    return Side("", project.find(arguments.suite, Path.cwd()), sys.executable)


def _conditions(arguments: argparse.Namespace) -> Conditions:
    return Conditions(**{name: getattr(arguments, name) for name in Conditions._fields})
