"""A comparison that leaves a record, and that under `--affected` skips what the change misses."""

from pathlib import Path

from orchestrator.analysis.reach.change import Change
from orchestrator.analysis.verdicts.verdict import Coverage, Judgement
from orchestrator.planning import scripts
from orchestrator.planning.selection import Selection
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Activity
from orchestrator.runner.side import Side
from orchestrator.workflows.affected import recording
from orchestrator.workflows.affected.selecting import Selector, Unaffected
from orchestrator.workflows.affected.states import State, Tree
from orchestrator.workflows.live.comparison import Compared, Comparison
from orchestrator.workflows.live.sides import Workspace
from orchestrator.workflows.options import LiveOptions


def without_measuring(change: Change) -> Judgement | None:
    """Gives a passing judgement if the change can reach no row at all, and otherwise None."""
    if not change.is_only_to_documents:
        return None
    what = "only documents or comments" if change.old.blobs != change.new.blobs else "nothing"
    return Judgement([], coverage=Coverage(why=f"{what} changed", is_all_skipped=True))


def compare(
    context: RunContext,
    sides: tuple[Side, Side],
    selection: Selection,
    live: LiveOptions,
    workspace: Workspace,
    tree: Tree,
    states: tuple[State, State] | None,
) -> Compared:
    """Compares the sides, keeps a record of what each row ran, and says which rows were skipped.

    `states` are those of the sides, or None if a file was saved while one was being copied.
    """
    why_not = recording.why_not_recordable(context, sides)
    if why_not or not states:
        found = Comparison(context, sides, selection, live, workspace).run()
        why = why_not or "the working tree changed while it was being copied"
        return _with_coverage(found, Coverage(why=why)) if live.affected else found
    kept, change = recording.Recording(context, tree), tree.change(*states)
    unaffected, selector = Unaffected({}, {}, set()), Selector(kept, states[0], change)
    if live.affected and not change.reaches_every_row:
        context.emit(Activity("finding the rows that the change reaches"))
        planned = scripts.plan(workspace.project, selection, Path.cwd())
        unaffected = selector.unaffected(
            sides[1], planned.scripts, bool(planned.of_suite), selection
        )
        selection = selection._replace(
            unaffected=frozenset({*unaffected.of_suite, *unaffected.of_scripts}),
            unstarted=frozenset(unaffected.unstarted),
        )
    found = Comparison(context, sides, selection, live, workspace).run()
    # With NEW's benchmarks, BASE is not what its commit holds.
    of_base = [] if live.same_suite else kept.keep(sides[0], states[0], found.selected, selection)
    of_new = kept.keep(sides[1], states[1], found.selected, selection)
    if not live.affected:
        return found
    skipped = {name: unaffected.of_suite[name] for name in found.selected.skipped_in_suite}
    skipped |= unaffected.of_scripts
    unreached = change.unreached({*of_new}, {*of_base, *skipped.values()})
    coverage = Coverage(
        skipped=tuple(skipped),
        unstarted=tuple(sorted(unaffected.unstarted)),
        unreached=tuple(f"{file}::{name}" for file, name in unreached),
        why=_why(change, bool(skipped), selector.has_lacked_a_record),
    )
    return _with_coverage(found, coverage)


def _why(change: Change, has_skipped: bool, has_lacked_a_record: bool) -> str:
    """Words why rows were skipped, or why none could be."""
    if has_skipped:
        return f"the change to {_listed(change.files)} does not reach them"
    if change.reaches_every_row:
        return f"any row may depend on {_listed(change.reaches_every_row)}"
    if has_lacked_a_record:
        return "there is no record of what the rows run, or it is stale"
    return f"the change to {_listed(change.files)} may reach every row"


def _listed(files: list[str]) -> str:
    first = files[0].encode(errors="replace").decode() if files else "nothing"
    return f"{first} and {len(files) - 1} more" if len(files) > 1 else first


def _with_coverage(found: Compared, coverage: Coverage) -> Compared:
    return found._replace(judgement=found.judgement._replace(coverage=coverage))
