"""Measures one side from start to finish, as `run`, `check`, `list` and `profile` do."""

import sys
from pathlib import Path
from typing import NamedTuple

from orchestrator import store
from orchestrator.errors import UsageError, suggestion
from orchestrator.planning import project
from orchestrator.planning.selection import Selection
from orchestrator.process.distributed.launcher import Placement
from orchestrator.protocol.row import Row
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.context import RunContext, open_run
from orchestrator.runner.discovery import Discovered, Discovery
from orchestrator.runner.events import FailureSeen, Listener
from orchestrator.runner.loop import Loop
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.rows import RowMaker
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.side import Side
from orchestrator.workflows.options import Scope

_MOST_NAMES = 5


class Outcome(NamedTuple):
    measurements: list[Measurement]
    rows: list[Row]  # of the measurements that passed
    skips: dict[str, str]
    failed: list[str]  # ids, and files that did not import
    failures: list[FailureSeen]
    written: int = 0


def only_side(suite: Path | None) -> Side:
    return Side("", project.find(suite, Path.cwd()), sys.executable)


def list_cases(scope: Scope, emit: Listener) -> Discovered:
    side = only_side(scope.suite)
    with open_run(scope.conditions, emit, runs_code=False) as context:
        return Discovery(context, scope.selection).find([side])


def run(
    scope: Scope,
    effort: Effort,
    emit: Listener,
    output: Path | None = None,
    keep_passing: bool = False,
    placement: Placement | None = None,
) -> Outcome:
    """With `placement`, the other processes of a launcher such as torchrun work for this one."""
    side = only_side(scope.suite)
    if output:
        store.ensure_writable(output)
    with open_run(
        scope.conditions, emit, placement=placement, repeat_flags=scope.flags()
    ) as context:
        outcome = measure(context, side, scope.selection, effort)
        for row in outcome.rows if outcome.failed else ():
            row["run_failures"] = len(outcome.failed)
        if output and (keep_passing or not outcome.failed):
            store.append(output, outcome.rows)  # if this fails, the samples are left behind
            return outcome._replace(written=len(outcome.rows))
    return outcome


def measure(context: RunContext, side: Side, selection: Selection, effort: Effort) -> Outcome:
    maker = RowMaker(context.resources, context.conditions.seed, side, selection.shard)
    case_runs, broken = Discovery(context, selection).find([side])
    Loop(context, effort).measure(case_runs)
    measurements = [each for case_run in case_runs for each in case_run.measurements()]
    if not measurements and not broken:
        _refuse_empty_selection(case_runs, selection)
    return Outcome(
        measurements,
        maker.rows(measurements),
        {each.id: each.skip for each in measurements if each.skip and not each.failure},
        broken + [each.id for each in measurements if each.failure],
        context.diagnostics.failures,
    )


def _refuse_empty_selection(case_runs: list[CaseRun], selection: Selection) -> None:
    """Baselines are known only once the bodies have run."""
    if case_runs:
        tag = next(each.partition("@")[2] for each in selection.filters if "@" in each)
        known = {name for case_run in case_runs for name in case_run.declared_baselines}
        raise UsageError(f"no selected benchmark has a baseline {tag}. {suggestion(tag, known)}")
    if selection.shard:
        raise UsageError("this shard is empty: there are more shards than selected cases")


def failure_count(outcome: Outcome) -> str:
    names = ", ".join(outcome.failed[:_MOST_NAMES])
    return f"{len(outcome.failed)} failed: {names}{', ...' * (len(outcome.failed) > _MOST_NAMES)}"
