"""`doctor`: reports what makes this machine noisy or unfit, each with its fix."""

import argparse

from orchestrator.errors import OK


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds nothing, since `doctor` has no flags."""


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.workflows import doctor

    for finding in doctor.examine():
        print(f"{finding.level:<6} {finding.what}")
        if finding.fix:
            print(f"       fix: {finding.fix}")
    return OK
