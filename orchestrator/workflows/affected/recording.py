"""Turns what the workers saw into records, and keeps those."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from orchestrator.analysis.reach.trace import FunctionId, Trace
from orchestrator.errors import UsageError
from orchestrator.planning.scripts import Script
from orchestrator.planning.selection import Selection
from orchestrator.process import scratch
from orchestrator.protocol.replies import Reach
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.context import RunContext
from orchestrator.runner.side import Side
from orchestrator.runner.sources.selected import Selected
from orchestrator.vcs import repository, snapshots
from orchestrator.workflows.affected import surroundings
from orchestrator.workflows.affected.records import Narrowing, Record, Records
from orchestrator.workflows.affected.states import State, Tree


class Recording:
    """Has the run's workers record what they run, from now on, and stores those records."""

    def __init__(self, context: RunContext, tree: Tree) -> None:
        self._context, self.tree = context, tree
        self._folders = folders_of(context)
        self.records = Records(self._folders or [context.scratch / "reach"])
        context.factory.record_reach()

    def source_key(self, side: Side, script: Script | None) -> str | None:
        """Gives the key of a script's records, or with no script of the suite's.

        Returns None if that is not in the repository.
        """
        top = side.checkout.folder if side.checkout else self.tree.top
        root = side.project.root
        own = (script.file_in(root) or root) if script else side.project.suite
        if not (own.is_relative_to(top) and root.is_relative_to(top)):
            return None
        source = script or own.relative_to(top)
        return surroundings.source_key(self._context, root.relative_to(top), source)

    def keep(
        self, side: Side, state: State, selected: Selected, selection: Selection
    ) -> list[Trace]:
        """Stores what this side's rows ran, and returns their traces.

        A cache that cannot be written gives only a warning, since it costs only time.
        """
        tracer = _Tracer(self.tree, state, side)
        traces: list[Trace] = []
        of_suite = tracer.rows(selected.in_suite)
        parts: list[tuple[Script | None, dict[str, Trace | None], Trace | None]] = [
            (None, of_suite, None)
        ]
        for source in selected.script_sources:
            rows, end = tracer.rows(source.case_runs), source.reach_between_rows(side)
            # A script that was not watched would count as a file that no row runs.
            if not (end and tracer.has_seen(source.script.file_in(side.project.root), end)):
                traces += filter(None, rows.values())
                continue
            if None in rows.values():  # what such a row ran may lie between the others
                traces.append(tracer.trace(end))
            is_whole = selection.unaffected.isdisjoint(source.passed_over)
            parts.append((source.script, rows, tracer.trace(end) if is_whole else None))
        for script, rows, listing in parts:
            traces += filter(None, rows.values())
            if (rows or listing) and (key := self.source_key(side, script)):
                try:
                    self.records.add(self._record(key, state, rows, listing, selection))
                except (OSError, UnicodeError) as error:
                    self._context.say(f"warning: cannot keep the record of what ran: {error}")
        return traces

    def _record(
        self,
        key: str,
        state: State,
        rows: dict[str, Trace | None],
        listing: Trace | None,
        selection: Selection,
    ) -> Record:
        distinct = dict.fromkeys(filter(None, (*rows.values(), listing)))
        places = {trace: place for place, trace in enumerate(distinct)}
        variables = surroundings.variables_read_by(self.tree.version(state), places)
        return Record(
            source=key,
            state=state,
            variables=variables,
            environment=surroundings.environment_digest(variables, places),
            traces=[*places],
            rows={name: places[trace] if trace else None for name, trace in rows.items()},
            listing=places[listing] if listing else None,
            narrowing=narrowing_of(selection),
        )


def folders_of(context: RunContext) -> list[Path]:
    """Gives the folders in which this run finds and keeps records."""
    cache, given = context.conditions.cache, context.conditions.records
    return [each for each in (given, cache and cache / "reach") if each]


def narrowing_of(selection: Selection) -> Narrowing:
    return Narrowing(selection.filters, dict(selection.params), selection.shard)


def why_not_recordable(context: RunContext, sides: Iterable[Side]) -> str | None:
    if any(each.overlay or each.python != sys.executable for each in sides):
        return "a side has an environment of its own"
    return "each config is a row" if context.conditions.autotune == "each" else None


@contextlib.contextmanager
def of_working_tree(
    context: RunContext, side: Side, selection: Selection
) -> Iterator[list[Selected]]:
    """Records a run of one side, whose caller appends its `Selected` to the yielded list.

    Nothing is kept if a file was edited meanwhile.
    """
    done: list[Selected] = []
    recording = state = None
    if folders_of(context) and not why_not_recordable(context, [side]):
        with contextlib.suppress(UsageError):  # there is no repository, or no commit
            tree = Tree(repository.top_of(side.project.root), folders_written(context.conditions))
            state, recording = tree.state_of(None), Recording(context, tree)
    yield done
    if not (recording and state and done):
        return
    now = recording.tree.state_of(None)
    written = {each for each in now.untracked - state.untracked if not each.endswith(".py")}
    edited = {path for path, _ in {*now.uncommitted} ^ {*state.uncommitted}} - written
    if edited or now.commit != state.commit:
        context.say("warning: the working tree changed during the run, so no record of it is kept")
    else:
        recording.keep(side, state, done[0], selection)


def folders_written(conditions: Conditions) -> list[Path | None]:
    """Gives the folders that the command itself writes to, which are no part of a change."""
    return [conditions.cache, conditions.diagnostics, conditions.explain, scratch.temporary_root()]


class _Tracer:
    """Turns what one side's workers saw into traces, with paths from the repository's top."""

    def __init__(self, tree: Tree, state: State, side: Side) -> None:
        self._side, self._blobs = side, tree.version(state).blobs
        self._tops = [side.checkout.folder, tree.top] if side.checkout else [tree.top]
        self._submodules = tuple(
            f"{path}/" for path, blob in self._blobs.items() if blob.startswith(snapshots.SUBMODULE)
        )
        self._place = functools.cache(self._find_place)
        self.trace = functools.cache(self._trace)

    def rows(self, case_runs: Iterable[CaseRun]) -> dict[str, Trace | None]:
        """Gives each row's trace by id, or None for a row that failed or was not watched."""
        measurements = [m for each in case_runs for m in each.measurements(self._side)]
        traces = {m: self.trace(m.reach) for m in measurements if m.reach and not m.failure}
        # Only a warm call tells what may be cached, so that is taken from the rows' own processes.
        known = {name for each in traces.values() for name in each.ran | each.launched}
        for measurement in traces:
            if measurement.reach_of_check:
                check = self.trace(measurement.reach_of_check)
                traces[measurement] |= msgspec.structs.replace(check, earlier=check.earlier - known)
        return {each.id: traces.get(each) for each in measurements}

    def has_seen(self, file: Path | None, reach: Reach) -> bool:
        return not file or self._place(str(file)) in self.trace(reach).files

    def _trace(self, reach: Reach) -> Trace:
        places = {each: self._place(each) for each in (*reach.files, *reach.unwatched)}
        outside = (Path(file) for file, place in places.items() if not place)
        in_tree = {each for each in places.values() if each}
        return Trace(
            files=frozenset(in_tree & self._blobs.keys()),
            unwatched=self._files(reach.unwatched),
            imported_late=self._files(reach.imported_late),
            at_import=self._functions(reach.at_import),
            ran=self._functions(reach.ran),
            traced=self._functions(reach.traced),
            launched=self._functions(reach.launched),
            earlier=self._functions(reach.earlier),
            packages=frozenset(reach.packages).union(
                each.parent.name if each.stem == "__init__" else each.stem for each in outside
            ),
            libraries=frozenset(Path(each).name for each in reach.libraries),
            generated=frozenset(in_tree - self._blobs.keys()),
        )

    def _files(self, files: Iterable[str]) -> frozenset[str]:
        return frozenset(each for each in map(self._place, files) if each in self._blobs)

    def _functions(self, functions: Iterable[FunctionId]) -> frozenset[FunctionId]:
        placed = ((self._place(file), name) for file, name in functions)
        return frozenset(each for each in placed if each[0] in self._blobs)

    def _find_place(self, file: str) -> str:
        """Gives a file's path from the top, or "" if it lies outside or in a submodule."""
        path = Path(os.path.realpath(self._side.project.root / file))
        inside = (str(path.relative_to(top)) for top in self._tops if path.is_relative_to(top))
        place = next(inside, "")
        return "" if place.startswith(self._submodules) else place
