"""Puts the observer's hooks into a program, and takes them out if it calls a timer after all."""

import copy
import functools
import importlib.machinery
import inspect
import itertools
import linecache
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import TYPE_CHECKING, Any

from orchestrator.protocol.cases import Setup
from orchestrator.protocol.ids import folder_name
from orchestrator.protocol.programs import Report
from orchestrator.protocol.scripts import RunScript, ScriptTurn
from orchestrator.worker.compat import uncompiled
from orchestrator.worker.compilers import unsteady_work
from orchestrator.worker.counters import artifacts
from orchestrator.worker.in_place import clocks, launches, loops, observer, parts, ranges, start
from orchestrator.worker.in_place.lines import project_frames
from orchestrator.worker.in_place.series import Series
from orchestrator.worker.in_place.sites import Site
from orchestrator.worker.in_place.timeline import Moment, Timeline
from orchestrator.worker.loading import imports, software
from orchestrator.worker.no_gpu import cpu_streams
from orchestrator.worker.reach import recorder
from orchestrator.worker.scripts.row_names import Name, RowNames
from orchestrator.worker.user_code import is_projects

if TYPE_CHECKING:
    from orchestrator.worker.in_place.pytest_plugin import Plugin

_TESTS_FAILED, _NO_TESTS = 1, 5  # pytest's exit codes

_observer: observer.Observer  # for the hooks in the recompiled code, at the end of this file
_is_being_compiled: Callable[[], bool] = bool  # until torch is there to say


class Program:
    """A program under observation. Making one puts its hooks in place."""

    def __init__(
        self, request: RunScript, setup: Setup, stop: Callable[[ScriptTurn], object]
    ) -> None:
        global _observer
        assert request.observing
        self._request, self._setup, self._observing = request, setup, request.observing
        self._names = RowNames(request)
        self._on_gpu = setup.device != "cpu"
        self._timeline = Timeline(self._on_gpu, self._observing.lacks_cupti)
        is_by_trace = self._timeline.traces_device and self._observing.is_traced
        plan = observer.ON_DEVICE if is_by_trace else observer.ON_HOST
        self._observer = _observer = observer.Observer(self._timeline, plan, self._begin, stop)
        self._main: tuple[CodeType, dict[str, Any]] | None = None
        self._has_begun = self._has_torch = self._has_generic_events = False
        self._start: Moment | None = None
        self._plugin: Plugin | None = None

        self._restore_clocks = clocks.watch_clocks(self._observer)
        self._watch_imports()
        imports.after("triton", launches.watch_autotuners)
        unsteady_work.leave_out(self._timeline)
        imports.after("torch", self._watch_torch)
        imports.after("nvtx", functools.partial(ranges.watch_nvtx_package, self._observer))
        imports.after("pytest", self._watch_pytest)
        os.register_at_fork(after_in_child=self._timeline.leave_to_the_parent)

    def with_hooks(self, code: CodeType, scope: dict[str, Any]) -> CodeType:
        """Returns the script's code with the hooks in it, and adds those to its globals."""
        if not (is_projects(code.co_filename) and code.co_filename.endswith(".py")):
            return code
        self._main = code, scope
        scope.update(_HOOKS | {loops.STATEMENT_HOOK: self._before_statement})
        scope[loops.FOREVER] = itertools.repeat(None)
        source = "".join(linecache.getlines(code.co_filename))
        self._note_source(source)
        return loops.with_hooks(source, code.co_filename, is_script=True)

    def stop_observing(self) -> None:
        """Takes the hooks out, as when the script calls a timer whose calls are then its rows."""
        if self._observer.is_on:
            self._observer.turn_off()
            self._restore_clocks()
            if self._has_torch:
                sys.modules["torch"].autograd.set_multithreading_enabled(True)

    def accounts_for(self, exit_code: object) -> bool:
        """Whether the report says why the program has ended with this code."""
        if not (self._observer.is_on and self._plugin):
            return False
        if exit_code and self._plugin.fatal_error:
            raise self._plugin.fatal_error
        # A plugin may fail the run too, as for a coverage that the skipped tests have lowered.
        return exit_code in (_TESTS_FAILED, _NO_TESTS) and bool(self._plugin.tests)

    def report(self) -> Report | None:
        """Ends the observing and returns the parts, or None if the script has called a timer."""
        if not self._observer.is_on:
            return None
        whole = Series(Site((), {}, {}, "", 0.0))
        if self._start:
            whole.add(self._timeline, (self._start, self._timeline.moment()))
        self.stop_observing()
        maker = parts.PartMaker(self._observer, self._names, self._setup)
        found = maker.of_tests(self._plugin.tests) if self._plugin else maker.of_program(whole)
        report = Report(
            list(found),
            software.loaded(self._setup),
            self._timeline.finds_cupti_denied,
            self._observing.lacks_cupti,
        )
        if self._setup.artifacts and self._observing.is_traced:
            for part in report.parts:
                if part.is_row and part.is_selected:
                    folder = os.path.join(self._setup.artifacts, folder_name(part.call.id, None))
                    os.makedirs(folder, exist_ok=True)
                    artifacts.write_kernels(maker.launches[part.kind, part.call.id], folder)
        return report

    def _before_statement(self) -> None:
        if self._has_torch:
            self._begin()

    def _begin(self) -> None:
        """Starts the observing, at the first sign of work after the imports.

        The sides import at the same time, and from here on they take turns.
        """
        if self._has_begun and (self._start or not self._has_torch):
            return
        if not self._observer.is_on or self._timeline.pause_depth:
            return
        with self._timeline.stopwatch:
            if not self._has_begun:
                self._has_begun = True
                if self._main and self._expects_timer(*self._main):
                    self.stop_observing()
                    return
                self._observer.take_turns(has_new_part=True)
            if self._has_torch:
                self._start = self._timeline.moment(traces=True)

    def _expects_timer(self, code: CodeType, scope: dict[str, Any]) -> bool:
        timers = self._request.timers
        return not self._observing.is_certain and start.names_a_timer(code, scope, timers)

    def _watch_torch(self, torch: Any) -> None:
        global _is_being_compiled
        if not self._observer.is_on:
            return
        _is_being_compiled = torch.compiler.is_dynamo_compiling
        self._has_torch = True
        # A test that is repeated for its host time is traced once, for its counts.
        if self._observing.is_traced or self._observing.tests:
            self._timeline.allow_tracing()
        self._timeline.make_way_for_profilers(torch)
        events = cpu_streams.Event if self._request.pretends_gpu else torch.cuda.Event
        clocks.watch_events(events, self._observer)
        ranges.watch_ranges(torch, self._observer)
        if self._on_gpu and not self._observing.is_traced:
            unsteady_work.stop_during_waits(torch, self._timeline.stopwatch)

    def _note_source(self, source: str) -> None:
        """Starts watching `torch.Event` if this source uses it, since that replaces the class."""
        if "torch.Event(" in source and not self._has_generic_events:
            self._has_generic_events = True
            imports.after("torch", self._watch_generic_events)

    def _watch_generic_events(self, torch: Any) -> None:
        if self._request.pretends_gpu:
            torch.Event = cpu_streams.Event
        else:
            clocks.watch_events(kind := clocks.make_events_watchable(torch), self._observer)
            unsteady_work.stop_during(kind, "synchronize", self._timeline.stopwatch)

    def _watch_imports(self) -> None:
        """Leaves libraries' imports out, and puts hooks into the project's files that read a clock.

        The project's own imports stay in, since they may be where its work is done.
        """
        loader: Any = importlib.machinery.SourceFileLoader
        execute = loader.exec_module
        execute_unseen = unsteady_work.left_out(self._timeline, execute)

        @uncompiled.wrapper
        def exec_module(finder: Any, module: Any) -> None:
            if not self._observer.is_on:
                execute(finder, module)
            elif not is_projects(finder.path):
                execute_unseen(finder, module)
            elif loops.reads_a_clock(source := finder.get_source(finder.name)):
                self._note_source(source)
                vars(module).update(_HOOKS)
                code = loops.with_hooks(source, finder.path, is_script=False)
                own = copy.copy(finder)  # so that all else which watches imports sees this code
                own.get_code = lambda _: _recorded(code)
                execute(own, module)
            else:
                execute(finder, module)

        loader.exec_module = exec_module
        imports.after_every_import(self._after_import)

    def _after_import(self, _module: Any) -> None:
        """Begins after an import that no hook will follow, such as one inside a function."""
        if not self._has_torch or self._timeline.pause_depth:
            return
        if self._observer.test and not self._timeline.is_tracing:
            self._timeline.moment(traces=True)
        elif not (self._start or self._plugin):
            frames = list(project_frames(sys._getframe()))
            is_in_a_function = any(each.f_code.co_name != "<module>" for each in frames)
            if is_in_a_function or not (frames or self._main):
                self._begin()

    def _watch_pytest(self, pytest: Any) -> None:
        manager, make = pytest.PytestPluginManager, pytest.PytestPluginManager.__init__

        def make_with_plugin(made: Any) -> None:
            from orchestrator.worker.in_place.pytest_plugin import Plugin

            make(made)
            if self._observer.is_on and not self._observer.test:  # a test may run pytest too
                repeats = self._observing.lacks_cupti or not self._observing.is_traced
                new = Plugin(
                    self._observer,
                    self._setup,
                    repeats,
                    self._is_wanted,
                    self._note_collected,
                    earlier_tests=self._plugin.tests if self._plugin else {},
                )
                made.register(new)
                self._plugin = new

        manager.__init__ = make_with_plugin

    def _is_wanted(self, test: str, name: Name) -> bool:
        is_due = self._observing.tests is None or test in self._observing.tests
        return is_due and self._names.has_selected_call(name)

    def _note_collected(self, items: list[Any]) -> None:
        """Stops observing if any of the collected tests calls a timer."""
        functions = {inspect.unwrap(e.function) for e in items if getattr(e, "function", None)}
        has_fixture = any("benchmark" in getattr(each, "fixturenames", ()) for each in items)
        is_timed = (has_fixture and "pytest_benchmark" in sys.modules) or any(
            self._expects_timer(each.__code__, each.__globals__)
            for each in functions
            if hasattr(each, "__code__")
        )
        if is_timed and not self._observing.is_certain:
            self.stop_observing()


def _recorded(code: CodeType) -> CodeType | None:
    """Has the recorder for --affected, if there is one, watch this code."""
    return recorder.current.watch_module(code) if recorder.current else code


@uncompiled.wrapper
def _loop_hook(iterable: Iterable[Any], is_data: bool) -> Iterable[Any]:
    """Returns what a hooked `for` iterates over, in place of its own iterable."""
    if _is_being_compiled():  # which then sees the loop as it was written
        return iterable
    if is_data and loops.are_sizes(iterable):
        return iterable
    loop = _observer.enter_loop(sys._getframe(1))
    return _observed_repeats(iterable, is_data, loop) if loop else iterable


@uncompiled.wrapper
def _observed_repeats(iterable: Iterable[Any], is_data: bool, loop: observer.Loop) -> Iterator[Any]:
    """Yields the items, and tells the observer where each repeat begins and ends.

    If they are data, the time to fetch them is left out. `loop` doubles as the sign of their end.
    """
    items, opened = iter(iterable), None
    fetch = unsteady_work.left_out(_observer.timeline, next) if is_data else next
    try:
        while (item := fetch(items, loop)) is not loop:
            opened, held = _observer.begin_repeat(loop), [item]
            del item  # or a batch would outlive the program's own use of it
            yield held.pop()
            if not opened:
                for item in items:  # `yield from` would close the program's iterator
                    yield item
                return
            _observer.end_part(opened)
            opened = None
    finally:
        if opened:
            _observer.end_part(opened, is_whole=False)
        _observer.leave_loop(loop)


@uncompiled.hook
def _date_hook(plain: Any) -> Any:
    return clocks.track_date(_observer, plain, sys._getframe(1))


_HOOKS: dict[str, Any] = {loops.LOOP_HOOK: _loop_hook, loops.DATE_HOOK: _date_hook}
