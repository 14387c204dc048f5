"""`check`: puts benchmarks through the gates, with no timing and no results file."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from orchestrator.cli.commands import selecting
from orchestrator.errors import FAILED, OK

if TYPE_CHECKING:
    from orchestrator.runner.measurement import Measurement


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="also other draws of the inputs, every autotune config, bounds, races and streams",
    )
    parser.add_argument(
        "--format", choices=("table", "json"), default="table", help="(default: table)"
    )
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.cli.commands import launched
    from orchestrator.process.distributed import launcher
    from orchestrator.report import failures
    from orchestrator.report.progress import Progress
    from orchestrator.report.verdicts.renderers import json_text
    from orchestrator.runner.sampling import effort
    from orchestrator.workflows import options, run

    if (placement := launcher.detect()) and placement.rank:
        return launched.follow(placement, arguments)
    with Progress() as progress:
        scope = options.scope(vars(arguments))
        outcome = run.run(scope, effort.GATES_ONLY, progress, placement=placement)

    rows = [_row(each) for each in outcome.measurements if each.is_live]
    exit_code = OK if rows and not outcome.failed else FAILED
    if arguments.format == "json":
        found = [failures.record(each) for each in outcome.failures]
        document = {"rows": rows, "failures": found, "skips": outcome.skips, "exit_code": exit_code}
        sys.stdout.write(json_text(document))
    else:
        _print(rows, outcome.skips)
    if outcome.failed:
        print(run.failure_count(outcome), file=sys.stderr)
    elif not rows:
        print("error: nothing that was selected could run", file=sys.stderr)
    return exit_code


def _row(measurement: "Measurement") -> dict[str, Any]:
    """Gives those fields of a result's row that need no timing."""
    check, case = measurement.latest.check, measurement.case
    errors = [each["error"] for each in (check.errors or {}).values()]
    return {
        "id": measurement.id,
        "group": case.group,
        "benchmark": case.spec.name,
        "params": case.point.labels,
        "measure": case.measure,
        "baseline": measurement.tag,
        "checked": check.by,
        "unchecked_reason": check.why_not if check.by == "none" else None,
        "error": max(errors, default=None),
        "notes": list(dict.fromkeys(measurement.latest.caveats)),
    }


def _print(rows: list[dict[str, Any]], skips: dict[str, str]) -> None:
    for row in rows:
        if row["unchecked_reason"]:
            print(f"passed: {row['id']}: result not checked: {row['unchecked_reason']}")
        else:
            error = f", with an error of {row['error']:.2g}" if row["error"] else ""
            print(f"passed: {row['id']}: checked by {row['checked']}{error}")
        for note in row["notes"]:
            print(f"note: {row['id']}: {note}")
    for name, reason in skips.items():
        print(f"skipped: {name}: {reason}")
