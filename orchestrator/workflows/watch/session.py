"""Keeps BASE warm and a fresh worker ready, and compares the working tree after each save."""

import contextlib
import glob
import shutil
import sys
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.analysis.verdicts.verdict import Judgement
from orchestrator.errors import Error, UsageError
from orchestrator.process.worker import CutShort
from orchestrator.runner.context import RunContext, open_run
from orchestrator.runner.events import Activity, Listener
from orchestrator.runner.side import Side
from orchestrator.runner.workers import preload
from orchestrator.runner.workers.factory import WARM_KINDS
from orchestrator.vcs import repository
from orchestrator.vcs.repository import Commit
from orchestrator.workflows.affected import comparing, recording
from orchestrator.workflows.affected.states import State, Tree
from orchestrator.workflows.judged import Judged
from orchestrator.workflows.live import lending, sides
from orchestrator.workflows.live.comparison import Compared
from orchestrator.workflows.live.sides import Workspace
from orchestrator.workflows.options import LiveOptions, Scope
from orchestrator.workflows.watch import saves

_POLL_SECONDS = 0.03  # too short a wait to notice
_POLL_WHILE_MEASURING = 0.5  # rarer, since a poll takes time on a CPU beside the measurement
_SETTLING_SECONDS = 0.03  # for an editor to write and rename a file, or to save several
# Slow imports that their packages put off until first use. A waiting worker does them ahead too.
_LATE_LIBRARIES = ("torch._dynamo", "torch._inductor.compile_fx", "triton.testing")


class Round(NamedTuple):
    """One comparison of the working tree with BASE."""

    saved: list[str]  # none in the first
    seconds: float  # since the save
    judged: Judged
    error: str = ""


class _SavedAgain(CutShort):
    """Cuts a round short, since the code that it measures is no longer the latest."""


def watch(
    revision: str, scope: Scope, live: LiveOptions, emit: Listener
) -> Generator[Round, None, None]:
    """Yields a round at once, and another after each save, until it is closed or interrupted."""
    workspace = sides.find_workspace(scope.suite, live.build)
    commit = repository.resolve(workspace.top, revision)
    sides.require_something_to_compare(workspace, scope.selection)
    with (
        contextlib.ExitStack() as held,
        open_run(
            scope.conditions,
            emit,
            reserves_gpu=False,
            repeat_flags=scope.flags(),
            ab_flags=live.flags(),
        ) as context,
    ):
        if not scope.conditions.diagnostics:
            context.diagnostics.never_keep()  # each failure was shown, and an interrupt is the end
        provisional = live._replace(is_provisional=True)
        yield from _Watcher(context, workspace, commit, scope, provisional, held).rounds()


class _Watcher:
    def __init__(
        self,
        context: RunContext,
        workspace: Workspace,
        commit: Commit,
        scope: Scope,
        live: LiveOptions,
        held: contextlib.ExitStack,
    ) -> None:
        self._context, self._workspace, self._scope, self._live = context, workspace, scope, live
        self._sources, self._maker = (
            saves.Sources(workspace.top),
            sides.SideMaker(context, workspace),
        )
        self._copied = self._sources.snapshot()
        self._tree = Tree(workspace.top, recording.folders_written(scope.conditions))
        self._base_state = self._tree.state_of(commit.hash)
        made = self._maker.make_pair([commit, None], [sys.executable] * 2, scope.selection, held)
        self._base, self._new = (
            side._replace(name=f"{role} ({side.name})")
            for role, side in zip(("base", "new"), made, strict=True)
        )
        self._libraries: tuple[str, ...] = ()
        self._next_poll = 0.0

    def rounds(self) -> Iterator[Round]:
        saved: list[str] = []
        began, is_first = time.monotonic(), True
        while True:
            with contextlib.suppress(_SavedAgain):
                judged, error = self._try_round(saved, is_first)
                yield Round(saved, time.monotonic() - began, judged, error)
            self._start_next_workers()
            self._context.emit(Activity("waiting for a file to be saved"))
            while not saves.changed(self._copied, self._sources.snapshot()):
                time.sleep(_POLL_SECONDS)
            began, is_first = time.monotonic(), False
            time.sleep(_SETTLING_SECONDS)
            now = self._sources.snapshot(relist=True)
            saved, self._copied = saves.changed(self._copied, now), now

    def _try_round(self, saved: list[str], is_first: bool) -> tuple[Judged, str]:
        """Compares the sides. If nothing could be measured, the text says why."""
        self._context.diagnostics.failures.clear()
        try:
            self._copy_to_checkout(saved)
            states = self._states()
            if self._live.affected and states:
                passed = comparing.without_measuring(self._tree.change(*states))
                if passed:
                    return Judged(passed, []), ""
            found = self._compare(saved, states)
        except Error as error:
            if is_first and isinstance(error, UsageError):  # as a mistyped filter is
                raise
            self._context.pool.retire_all()
            return Judged(Judgement([]), []), str(error)
        self._note_libraries(found)
        is_empty = not (
            found.judgement.verdicts or found.judgement.failures or found.selected.skipped
        )
        problem = "nothing that was selected could run" if is_empty else ""
        return Judged(found.judgement, found.new_rows), problem

    def _copy_to_checkout(self, saved: list[str]) -> None:
        """Brings NEW's checkout, and its build, up to date with these files of the working tree."""
        checkout = self._new.checkout
        assert checkout
        for name in saved:
            source, copy = self._workspace.top / name, checkout.folder / name
            if copy.parent.resolve().is_relative_to(checkout.folder) and not source.is_dir():
                copy.unlink(missing_ok=True)
                with contextlib.suppress(FileNotFoundError):
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(source, copy)
            # Python's own test for stale bytecode misses an edit within the same second.
            bytecode = Path(f"{self._context.scratch / 'bytecode'}{copy.parent}")
            for stale in bytecode.glob(f"{glob.escape(copy.stem)}.*.pyc"):
                stale.unlink()
        present = {Path(name) for name in saved if (checkout.folder / name).exists()}
        checkout.places = checkout.places - set(map(Path, saved)) | present
        if saved:
            self._maker.rebuild(self._new)

    def _states(self) -> tuple[State, State] | None:
        """Identifies the code of both checkouts, for the records of what each row runs.

        It gives None if no record is wanted, or if a file has been saved again since it was copied.
        """
        if not (self._live.affected or self._scope.conditions.cache):
            return None
        new = self._tree.state_of(None)
        is_copied = not saves.changed(self._copied, self._sources.snapshot(relist=True))
        return (self._base_state, new) if is_copied else None

    def _compare(self, saved: list[str], states: tuple[State, State] | None) -> Compared:
        context, base = self._context, self._base
        if self._live.same_suite:
            base = lending.with_suite_of(self._new, base)
            if self._is_any_in_the_suite(saved, self._new):
                context.pool.retire_all()
                shutil.rmtree(
                    f"{context.scratch / 'bytecode'}{base.project.suite}", ignore_errors=True
                )
        context.pool.keep_workers_of(base)
        context.factory.keep_caches_of(base, self._new)
        gpu = context.resources.gpu
        try:
            with (
                context.factory.watching(self._stop_if_saved),
                gpu.reserved(context.say) if gpu else contextlib.nullcontext(),
            ):
                arguments = (base, self._new), self._scope.selection, self._live, self._workspace
                return comparing.compare(context, *arguments, self._tree, states)
        except _SavedAgain:
            context.pool.retire_all()
            context.factory.stop_all()
            raise
        finally:
            context.pool.retire_side(self._new)

    def _is_any_in_the_suite(self, saved: list[str], side: Side) -> bool:
        assert side.checkout
        return any(
            (side.checkout.folder / name).is_relative_to(side.project.suite) for name in saved
        )

    def _stop_if_saved(self) -> None:
        """Ends the round after a save, so that the fix of a hang need not wait for the timeout."""
        if time.monotonic() > self._next_poll:
            self._next_poll = time.monotonic() + _POLL_WHILE_MEASURING
            if saves.changed(self._copied, self._sources.snapshot()):
                raise _SavedAgain

    def _note_libraries(self, found: Compared) -> None:
        """Notes the installed packages that NEW imported, for the next workers to import ahead."""
        loaded = (
            m.latest.software for each in found.case_runs for m in each.measurements(self._new)
        )
        modules = {name: file for each in loaded if each for name, file in each.modules.items()}
        installed = [name for name, file in modules.items() if "-packages/" in file]
        wanted = (
            n for n in installed if n in _LATE_LIBRARIES or not ("." in n or n.startswith("_"))
        )
        self._libraries = (
            tuple(name for name in wanted if name != "orchestrator") or self._libraries
        )

    def _start_next_workers(self) -> None:
        pool, cores = self._context.pool, preload.nearby(self._context.resources.cpus)
        used = [key for key in pool.last_used if key.kind in (*WARM_KINDS, "interpreter")]
        for number, key in enumerate(each for each in used if each.threads == each.ranks == 1):
            pool.import_ahead(key, self._libraries, cores[(number + 1) % len(cores)])
