"""Measures two revisions or two environments side by side."""

import contextlib
import sys
from pathlib import Path

from orchestrator import store
from orchestrator.errors import FAILED, Error, UsageError
from orchestrator.planning.selection import Selection
from orchestrator.runner.context import RunContext, open_run
from orchestrator.runner.events import Listener, Message
from orchestrator.runner.side import Side
from orchestrator.vcs import repository
from orchestrator.vcs.repository import Commit
from orchestrator.workflows.affected import comparing, recording
from orchestrator.workflows.affected.states import State, Tree
from orchestrator.workflows.judged import Judged, Stopped
from orchestrator.workflows.live import explaining, lending, overlays, sides
from orchestrator.workflows.live.commands import with_commands
from orchestrator.workflows.live.comparison import Comparison
from orchestrator.workflows.options import LiveOptions, Scope
from orchestrator.workflows.run import only_side


class NothingRan(Error):
    """Every selected case skipped on both sides."""


def ab(
    revisions: tuple[str | None, str | None],
    scope: Scope,
    live: LiveOptions,
    emit: Listener,
    output: Path | None = None,
) -> Judged:
    """Compares BASE with NEW, and appends NEW's rows to `output` unless something broke.

    A revision of None stands for the working tree.
    """
    _refuse_bad_usage(revisions[0], scope, live, output)
    workspace = None
    commits: list[Commit | None] = [None, None]
    if any(revisions) or live.build:
        workspace = sides.find_workspace(scope.suite, live.build)
        commits = [None if r is None else repository.resolve(workspace.top, r) for r in revisions]
    tree = states = None
    if workspace and (live.affected or scope.conditions.cache or scope.conditions.records):
        tree = Tree(workspace.top, recording.folders_written(scope.conditions))
        states = _states(tree, commits)
    if live.affected and tree and states and not live.has_two_environments:
        if passed := comparing.without_measuring(tree.change(*states)):
            return Judged(passed, [])
    elif live.affected and not workspace:
        raise UsageError("--affected needs a revision to compare with, such as `ab main`")
    if workspace and not live.has_two_environments:
        sides.require_something_to_compare(workspace, scope.selection)
    with (
        contextlib.ExitStack() as held,
        open_run(
            scope.conditions, emit, repeat_flags=scope.flags(), ab_flags=live.flags()
        ) as context,
    ):
        made = _make_sides(context, workspace, commits, scope, live, held)
        laid = zip(made, (live.base_with, live.new_with), strict=True)
        made = [overlays.laid_over(side, each, context.scratch, emit) for side, each in laid]
        pair = _as_pair(made, live.same_suite, scope.selection, emit)
        try:
            if workspace and tree:
                states = states if states == _states(tree, commits) else None
                found = comparing.compare(
                    context, pair, scope.selection, live, workspace, tree, states
                )
            else:
                found = Comparison(context, pair, scope.selection, live, workspace).run()
        except Stopped as stopped:
            settled = with_commands(stopped.judgement, commits, scope, live)
            raise Stopped(stopped.signal_number, settled) from None
        has_failed = found.judgement.exit_code == FAILED
        if output and found.new_rows and not has_failed:
            store.append(output, found.new_rows)
    verdicts = found.judgement.verdicts
    if not verdicts and found.selected.skipped:
        return Judged(found.judgement, [])
    if live.budget and not has_failed and all(v.code == "not_measured" for v in verdicts):
        raise Error(f"nothing was measured within the budget of {live.budget:g} s")
    if not verdicts and not has_failed:
        raise NothingRan("nothing that was selected could run")
    return Judged(with_commands(found.judgement, commits, scope, live), found.new_rows)


def _refuse_bad_usage(
    base: str | None, scope: Scope, live: LiveOptions, output: Path | None
) -> None:
    if not (base or live.has_two_environments):
        raise UsageError("name a revision to compare with, such as `ab main`, or a --base-python")
    if output:
        if scope.selection.shard:
            raise UsageError("--output cannot keep a shard of a comparison; use `run --shard`")
        store.ensure_writable(output)
    if scope.conditions.explain:
        explaining.ensure_writable(scope.conditions.explain)


def _make_sides(
    context: RunContext,
    workspace: sides.Workspace | None,
    commits: list[Commit | None],
    scope: Scope,
    live: LiveOptions,
    held: contextlib.ExitStack,
) -> list[Side]:
    """Checks out and builds BASE and NEW. With no workspace, both use the files where they are."""
    pythons = [each or sys.executable for each in (live.base_python, live.new_python)]
    if workspace:
        kept = held if scope.conditions.cache else None
        maker = sides.SideMaker(context, workspace)
        return maker.make_pair(commits, pythons, scope.selection, kept, bool(live.new_with))
    is_named = live.base_python or live.new_python
    return [
        only_side(scope.suite)._replace(name=each if is_named else "this environment", python=each)
        for each in pythons
    ]


def _states(tree: Tree, commits: list[Commit | None]) -> tuple[State, State]:
    base, new = (tree.state_of(each.hash if each else None) for each in commits)
    return base, new


def _as_pair(
    made: list[Side], same_suite: bool, selection: Selection, emit: Listener
) -> tuple[Side, Side]:
    """Names the sides by their roles, and lends BASE the suite if that was asked for."""
    roles = zip(("base", "new"), made, strict=True)
    base, new = (side._replace(name=f"{role} ({side.name})") for role, side in roles)
    needs_suite = bool(selection.groups or not selection.scripts)
    if needs_suite and not new.project.suite.is_dir():
        raise UsageError(f"{new.name} has no suite {new.project.suite.name}; does git ignore it?")
    if same_suite:
        return lending.with_suite_of(new, base), new
    if needs_suite and not base.project.suite.is_dir():
        emit(Message(f"warning: {base.name} has no suite. --same-suite would lend it NEW's."))
    return base, new
