"""Runs a suite with this process as the parent, so that its parts can be clocked or left out."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.planning import project
from orchestrator.planning.selection import Selection
from orchestrator.protocol.row import Row
from orchestrator.report.progress import Progress
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.context import RunContext, open_run
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.side import Side
from orchestrator.workflows.run import failure_count, measure


def side(suite: Path, name: str = "") -> Side:
    return Side(name, project.find(suite, Path.cwd()), sys.executable)


@contextmanager
def opened(device: str = "auto") -> Iterator[RunContext]:
    conditions = Conditions(device)
    with Progress() as progress, open_run(conditions, progress) as context:
        yield context


def run(suite: Path, selection: Selection, effort: Effort, device: str = "auto") -> list[Row]:
    with opened(device) as context:
        outcome = measure(context, side(suite), selection, effort)
    if outcome.failed:
        sys.exit(failure_count(outcome))
    return outcome.rows
