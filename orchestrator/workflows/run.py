"""Measures one side from start to finish, as `run`, `check`, `list` and `profile` do."""

import sys
from pathlib import Path
from typing import NamedTuple

from orchestrator import store
from orchestrator.errors import UsageError, suggestion
from orchestrator.planning import project, scripts
from orchestrator.planning.selection import Selection
from orchestrator.process.distributed.launcher import Placement
from orchestrator.protocol.row import Row
from orchestrator.runner import loop
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.context import RunContext, open_run
from orchestrator.runner.events import FailureSeen, Listener
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.rows import run_scope
from orchestrator.runner.rows.assembly import RowMaker
from orchestrator.runner.sampling.effort import SCRIPT, Effort
from orchestrator.runner.side import Side
from orchestrator.runner.sources.groups.source import by_group
from orchestrator.runner.sources.scripts import compile_rows
from orchestrator.runner.sources.selected import Selected
from orchestrator.workflows.affected import recording
from orchestrator.workflows.options import Scope

_MOST_NAMES = 5  # of the failures in the closing line; each has had its own message


class Outcome(NamedTuple):
    """What came of measuring one side."""

    measurements: list[Measurement]
    rows: list[Row]  # of the measurements that passed
    skips: dict[str, str]
    failed: list[str]  # ids, and files that did not import
    failures: list[FailureSeen]
    selected: Selected
    written: int = 0

    @property
    def has_untimed(self) -> bool:
        """Whether some kernels were only compiled, for want of a GPU."""
        return any(each.is_untimed for each in self.measurements)


class EmptyShard(UsageError):
    """There are more shards than selected cases."""


def only_side(suite: Path | None) -> Side:
    """Gives the side of a run that compares nothing: the user's own files, in this Python."""
    return Side("", project.find(suite, Path.cwd()), sys.executable)


def list_cases(scope: Scope, emit: Listener) -> Selected:
    side = only_side(scope.suite)
    # Only the script itself knows its calls, so it is run, though nothing in it is timed.
    runs_code = bool(scripts.plan(side.project, scope.selection, Path.cwd()).scripts)
    with open_run(scope.conditions, emit, runs_code) as context:
        selected = Selected(context, [side], side.project, scope.selection)
        selected.find_in_suite(will_measure=False)
        loop.measure(context, selected.script_sources, SCRIPT._replace(processes=0))
        selected.refuse_mistyped()
    return selected


def run(
    scope: Scope,
    effort: Effort,
    emit: Listener,
    output: Path | None = None,
    keep_passing: bool = False,
    placement: Placement | None = None,
) -> Outcome:
    """Measures the scope, and appends its rows to `output` unless something failed.

    With `placement`, the other processes of a launcher such as torchrun work for this one.
    """
    if scope.conditions.autotune == "base":
        raise UsageError("--autotune base needs a BASE, so it belongs to ab")
    side = only_side(scope.suite)
    if output:
        store.ensure_writable(output)
    with open_run(
        scope.conditions, emit, placement=placement, repeat_flags=scope.flags()
    ) as context:
        with recording.of_working_tree(context, side, scope.selection) as recorded:
            outcome = measure(context, side, scope.selection, effort)
            if effort.is_timed:  # a check alone runs less
                recorded.append(outcome.selected)
        if outcome.failed:
            for row in outcome.rows:
                row["run_failures"] = len(outcome.failed)
        if output and (shard := scope.selection.shard) and not (outcome.rows or outcome.failed):
            untimed = [each.id for each in outcome.measurements if each.is_untimed]
            store.append_empty_shard(output, shard, project.revision(side.project).commit, untimed)
        elif output and (keep_passing or not outcome.failed):
            store.append(output, outcome.rows)  # if this fails, the samples are left behind
            return outcome._replace(written=len(outcome.rows))
    return outcome


def measure(context: RunContext, side: Side, selection: Selection, effort: Effort) -> Outcome:
    """Measures a side's suite and then its scripts, within a run that is already open."""
    maker = RowMaker(context.resources, context.conditions, side, selection.shard)
    selected = Selected(context, [side], side.project, selection)
    loop.measure(context, by_group(context, selected.find_in_suite()), effort)
    loop.measure(context, selected.script_sources, SCRIPT._replace(is_timed=effort.is_timed))
    selected.refuse_mistyped()
    case_runs, broken = selected.case_runs, selected.broken
    found = measurements = [each for case_run in case_runs for each in case_run.measurements()]
    untimed = [each.id for each in measurements if each.is_untimed]
    if effort.is_timed:
        measurements = [row for each in measurements for row in _with_compile(each, selection)]
    rows = maker.rows(measurements)
    if rows:
        suite = side.project.suite
        rows[0]["run_scope"] = run_scope.describe(context, suite, selection, found, len(rows))
    if rows and untimed:
        rows[0]["run_untimed"] = untimed
    if not measurements and not broken:
        _refuse_empty_selection(case_runs, selection)
    return Outcome(
        measurements,
        rows,
        {each.id: each.skip for each in measurements if each.skip and not each.failure},
        broken + [each.id for each in measurements if each.failure],
        context.diagnostics.failures,
        selected,
    )


def _with_compile(measurement: Measurement, selection: Selection) -> list[Measurement]:
    """Gives a script's call a compile row too, if that is asked for or is all there can be."""
    if not measurement.script_fields:
        return [measurement]
    asked = {*selection.measures} | {
        "compile" for each in selection.filters if each.endswith("/compile")
    }
    wants_compile = "compile" in asked or (not asked and measurement.is_untimed)
    kept = []
    if not asked or "steady" in asked or measurement.failure:
        kept.append(measurement)
    if wants_compile and (compiled := compile_rows.of(measurement)):
        kept.append(compiled)
    return kept


def _refuse_empty_selection(case_runs: list[CaseRun], selection: Selection) -> None:
    """Raises if a mistyped baseline or an empty shard is why nothing was measured.

    Baselines are known only once the bodies have run.
    """
    if case_runs and any("@" in each for each in selection.filters):
        tag = next(each.partition("@")[2] for each in selection.filters if "@" in each)
        known = {name for case_run in case_runs for name in case_run.declared_baselines}
        raise UsageError(f"no selected benchmark has a baseline {tag}. {suggestion(tag, known)}")
    if selection.shard:
        raise EmptyShard("this shard is empty: there are more shards than selected cases")


def failure_count(outcome: Outcome) -> str:
    names = ", ".join(outcome.failed[:_MOST_NAMES])
    if len(outcome.failed) > _MOST_NAMES:
        names += ", ..."
    return f"{len(outcome.failed)} failed: {names}"
