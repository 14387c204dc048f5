"""`list`: prints the id of each case that a run would measure. No benchmark's body is run."""

import argparse

from orchestrator.cli.commands import selecting
from orchestrator.errors import FAILED, OK


def add_arguments(parser: argparse.ArgumentParser) -> None:
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.cli.commands import labs
    from orchestrator.runner import discovery

    side = labs.only_side(arguments)
    with labs.opened(arguments, runs_code=False) as lab:
        trials, broken = discovery.discover(lab, [side], selecting.selection(arguments))
    for trial in trials:
        (reading,) = trial.readings()
        print(f"{reading.id}  (skipped: {reading.skip})" if reading.skip else reading.id)
    return FAILED if broken else OK
