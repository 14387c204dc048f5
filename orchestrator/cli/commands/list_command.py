"""`list`: prints the id of each case that a run would measure. No benchmark's body is run."""

import argparse

from orchestrator.cli.commands import selecting
from orchestrator.errors import FAILED, OK


def add_arguments(parser: argparse.ArgumentParser) -> None:
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.report.progress import Progress
    from orchestrator.workflows import options, run

    with Progress() as progress:
        selected = run.list_cases(options.scope(vars(arguments)), progress)
    for each in (each for case_run in selected.case_runs for each in case_run.measurements()):
        print(f"{each.id}  (skipped: {each.skip})" if each.skip else each.id)
    return FAILED if selected.broken else OK
