"""`compare BASE NEW`: judges a stored run against an earlier run or a history."""

import argparse
import gc
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from orchestrator.analysis.history.judging import judge_run
from orchestrator.analysis.history.runs import History
from orchestrator.analysis.verdicts.verdict import Verdict, with_prefix
from orchestrator.cli.commands import live_options
from orchestrator.cli.commands.verdict_options import (
    add_verdict_arguments,
    policy_from,
    report_verdicts,
)
from orchestrator.errors import FAILED, UsageError
from orchestrator.planning import search_paths
from orchestrator.protocol.row import Row
from orchestrator.report.verdicts_wording import one_line
from orchestrator.store import latest_run, read_runs, warn
from orchestrator.store.reading import runs_to_the_latest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", type=Path, metavar="BASE", help="results: one run or a history")
    parser.add_argument(
        "new", type=Path, metavar="NEW", help="results whose latest run is judged; may be BASE"
    )
    add_verdict_arguments(parser)
    parser.add_argument(
        "--confirm",
        action="store_true",
        help="measure the suspect rows again as ab does, and let that decide",
    )
    parser.add_argument("--suite", type=Path, metavar="DIR", help="for --confirm, if it has moved")
    live_options.add_live_arguments(parser, "NEW")
    live_options.add_stored_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    for name in ("suite", "build", "budget", "quick", "same_suite", "device", "target", "seed"):
        if getattr(arguments, name) and not arguments.confirm:
            raise UsageError(f"--{name.replace('_', '-')} applies only with --confirm")
    gc.disable()  # rows hold no cycles, and searching them for some slows the reading
    history, new_run = _read(arguments.base, arguments.new)
    verdicts = judge_run(history, new_run, policy_from(arguments), arguments.new)
    verdicts = with_prefix(verdicts, search_paths.shell_prefix(arguments.suite))
    failed: list[str] = []
    if arguments.confirm and any(verdict.suspect for verdict in verdicts):
        gc.enable()
        verdicts, failed = _confirm(verdicts, history, new_run, arguments)
    exit_code = report_verdicts(verdicts, arguments)
    unfit = list(_reasons_to_fail(new_run, arguments.require_check))
    for reason in unfit:
        print(one_line(reason), file=sys.stderr)
    return FAILED if failed or unfit else exit_code


def _reasons_to_fail(run: list[Row], requires_check: bool) -> Iterator[str]:
    """What would have failed the run itself, whatever its times are."""
    if failures := max(row.get("run_failures", 0) for row in run):
        yield f"{failures} failed in the judged run, which --keep-passing wrote without them"
    for row in run if requires_check else ():
        if row["checked"] == "none":
            yield f"FAILED {row['id']}: not checked: {row.get('unchecked_reason', 'no reference')}"


def _confirm(
    verdicts: list[Verdict], history: History, run: list[Row], arguments: argparse.Namespace
) -> tuple[list[Verdict], list[str]]:
    """The verdicts, with live ones for the suspects, and the ids that broke on the way."""
    from orchestrator.cli.commands import labs
    from orchestrator.workflows import repro
    from orchestrator.workflows.confirm import Confirmer, Suspect
    from orchestrator.workflows.live import sides
    from orchestrator.workflows.live.comparison import Rules

    rows = {row["id"]: row for row in run}
    suspects = [
        Suspect(verdict, past.row, rows[verdict.id])
        for verdict in verdicts
        if verdict.suspect and (past := history.past_of(rows[verdict.id]))
    ]
    live_options.default_to_stored(arguments, suspects[0].new)
    try:
        arguments.suite = arguments.suite or repro.suite_of(suspects[0].new)
        workspace = sides.find_workspace(arguments.suite, arguments.build)
    except UsageError as error:
        warn(f"nothing can be confirmed, so the stored verdicts stand: {error}")
        return verdicts, []

    rules = Rules(policy_from(arguments), arguments.budget, arguments.quick)
    with labs.opened(arguments) as lab:
        confirmer = Confirmer(lab, workspace, rules, arguments.same_suite)
        live = confirmer.confirm(suspects)
    for row_id in live.keys() & confirmer.confirmed.keys():
        live[row_id] = live_options.with_command(
            live[row_id], confirmer.confirmed[row_id], arguments
        )
    return [live.get(verdict.id, verdict) for verdict in verdicts], confirmer.failed


def _read(base: Path, new: Path) -> tuple[History, list[Row]]:
    """The runs of BASE that came before NEW's latest run, and that run."""
    if os.path.realpath(base) == os.path.realpath(new):
        return _split_off_latest(base)
    history, new_run = History(), latest_run(new)
    for run in read_runs(base, lazy_samples=True):
        if run[0]["run"] == new_run[0]["run"] and run == new_run:  # the ids spare a full parse
            return history, new_run
        history.add(run)
    if not history.run_count:
        raise UsageError(f"{base} holds no whole run")
    return history, new_run


def _split_off_latest(path: Path) -> tuple[History, list[Row]]:
    """In one pass, since reading is nearly all the cost of a long history."""
    history = History()
    latest: list[Row] = []
    for run in runs_to_the_latest(path, lazy_samples=True):
        if latest:
            history.add(latest)
        latest = run
    return history, latest
