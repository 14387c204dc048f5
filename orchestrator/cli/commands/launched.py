"""Under a launcher such as torchrun, every rank but 0 works for rank 0."""

import argparse

from orchestrator.process.distributed.launcher import Placement
from orchestrator.report.progress import Progress
from orchestrator.workflows import options, rank_agent, run


def follow(placement: Placement, arguments: argparse.Namespace) -> int:
    """Serves as a rank other than 0 until rank 0 has finished, and returns the exit code."""
    scope = options.scope(vars(arguments))
    return rank_agent.follow(placement, scope.conditions, run.only_side(scope.suite), Progress())
