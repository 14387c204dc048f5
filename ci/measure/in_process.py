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
from orchestrator.runner.lab import Lab, open_lab
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.trial import Side
from orchestrator.workflows import run


def side(suite: Path, name: str = "") -> Side:
    return Side(name, project.find(suite, Path.cwd()), sys.executable)


@contextmanager
def opened(device: str = "auto") -> Iterator[Lab]:
    conditions = Conditions(device, "sm_90", 0, 300, None, None)
    with Progress() as progress, open_lab(conditions, progress) as lab:
        yield lab


def run(suite: Path, selection: Selection, effort: Effort, device: str = "auto") -> list[Row]:
    with opened(device) as lab:
        outcome = run.run(lab, side(suite), selection, effort)
    if outcome.failed:
        sys.exit(run.failure_count(outcome))
    return outcome.rows
