"""`check`: puts benchmarks through the gates, with no timing and no results file."""

import argparse
import sys

from orchestrator.cli.commands import selecting
from orchestrator.errors import FAILED, OK, Error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.cli.commands import labs
    from orchestrator.runner.sampling import effort
    from orchestrator.workflows import run

    if (exit_code := labs.follow_unless_leading(arguments)) is not None:
        return exit_code
    side, selection = labs.only_side(arguments), selecting.selection(arguments)
    with labs.opened(arguments, leads_ranks=True) as lab:
        outcome = run.run(lab, side, selection, effort.GATES_ONLY)

    passed = [reading for reading in outcome.readings if reading.is_live]
    for reading in passed:
        if reading.checked == "none":
            print(f"passed: {reading.id}: result not checked: {reading.unchecked_reason}")
        else:
            print(f"passed: {reading.id}: checked by {reading.checked}")
    for name, reason in outcome.skips.items():
        print(f"skipped: {name}: {reason}")
    if outcome.failed:
        print(run.failure_count(outcome), file=sys.stderr)
        return FAILED
    if not passed:
        raise Error("nothing that was selected could run")
    return OK
