"""`check`: puts benchmarks through the gates, with no timing and no results file."""

import argparse
import sys
from typing import TYPE_CHECKING

from orchestrator.cli.commands import selecting
from orchestrator.errors import FAILED, OK, Error

if TYPE_CHECKING:
    from orchestrator.runner.measurement import CheckStatus


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="also other draws of the inputs, every autotune config, bounds, races and streams",
    )
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.cli.commands import launched
    from orchestrator.process.distributed import launcher
    from orchestrator.report.progress import Progress
    from orchestrator.runner.sampling import effort
    from orchestrator.workflows import options, run

    if (placement := launcher.detect()) and placement.rank:
        return launched.follow(placement, arguments)
    with Progress() as progress:
        scope = options.scope(vars(arguments))
        outcome = run.run(scope, effort.GATES_ONLY, progress, placement=placement)

    passed = [each for each in outcome.measurements if each.is_live]
    for each in passed:
        if (check := each.latest.check).by == "none":
            print(f"passed: {each.id}: result not checked: {check.why_not}")
        else:
            print(f"passed: {each.id}: checked by {check.by}{_error(check)}")
        for caveat in dict.fromkeys(each.latest.caveats):
            print(f"note: {each.id}: {caveat}")
    for name, reason in outcome.skips.items():
        print(f"skipped: {name}: {reason}")
    if outcome.failed:
        print(run.failure_count(outcome), file=sys.stderr)
        return FAILED
    if not passed:
        raise Error("nothing that was selected could run")
    return OK


def _error(check: "CheckStatus") -> str:
    largest = max((each["error"] for each in (check.errors or {}).values()), default=0.0)
    return f", with an error of {largest:.2g}" if largest else ""
