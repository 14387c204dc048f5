"""Sorts what the project's code runs by when it ran: on import, between rows, or in a row."""

import contextlib
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import Any

from orchestrator.protocol.cases import Setup
from orchestrator.protocol.replies import Reach, ReachOfTest
from orchestrator.worker import compilers, user_code
from orchestrator.worker.compilers import compiled_functions
from orchestrator.worker.loading import imports, software

if sys.version_info >= (3, 12):
    from orchestrator.worker.reach.monitoring import Monitor
else:
    from orchestrator.worker.reach.warm_up_counters import Monitor

_IS_FUNCTION = 0x1  # CO_OPTIMIZED, which the code of a module or a class lacks
_SYSTEM_LIBRARIES = (
    *("/lib", "/usr/lib", "/usr/local/cuda", "/usr/local/nvidia", "/opt/rocm", "/run/", "/dev/"),
    *(os.path.realpath(each) + "/" for each in (sys.base_prefix + "/lib", sys.prefix + "/lib")),
    os.path.realpath(sys.executable),
)

Event = tuple[bool, str, str]  # whether it is a kernel's launch, a file and a name

current: "Recorder | None" = None  # the one that is watching


class Recorder:
    """Records the functions and kernels that run, in one set of events for each row or test."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._monitor = setup, Monitor()
        self._kernels = compiled_functions.Kernels(user_code.is_projects)
        self._traced: set[CodeType] = set()  # by torch.compile
        # The rows since torch.compile's graphs were last forgotten. A script's never are.
        self._rows_since_graphs: set[str] = set()
        self._files: set[str] = set()  # those whose functions are watched
        self._imported_late: set[str] = set()  # the files that were first imported inside a row
        self._watched: dict[int, CodeType] = {}
        self._at_import: set[Event] = set()
        self._between_rows: set[Event] = set()  # a script's set-up, which any later row may use
        self._by_row: dict[str, set[Event]] = defaultdict(set)
        self._by_test: dict[str, set[Event]] = defaultdict(set)
        self._repeated: dict[str, set[Event]] = {}  # what each row's warm call ran
        self._row: str | None = None
        self._current = self._between_rows

    def watch(self) -> None:
        """Starts recording. If this Python does not allow it, every imported file counts as run."""
        global current
        if not self._monitor.is_working:
            return
        current = self
        loader: Any = sys.modules["_frozen_importlib_external"].SourceFileLoader
        get_code = loader.get_code
        loader.get_code = lambda *arguments: self.watch_module(get_code(*arguments))
        self._watch_imports(loader)
        imports.after("runpy", self._watch_scripts)
        imports.after("_pytest.assertion.rewrite", self._watch_files_of_tests)
        imports.after("triton", self._kernels.watch)
        compiled_functions.watch_dynamo(self._traced.add)

    def _watch_imports(self, loader: Any) -> None:
        exec_module = loader.exec_module

        def execute(own_loader: Any, module: Any) -> None:
            file = getattr(own_loader, "path", None) or module.__file__
            if self._current is self._at_import or not user_code.is_projects(file):
                return exec_module(own_loader, module)  # type: ignore[no-any-return]
            earlier = self._record_into(self._at_import)
            try:
                exec_module(own_loader, module)
            finally:
                self._record_into(earlier)
            return None

        loader.exec_module = execute

    def _watch_files_of_tests(self, rewriting: Any) -> None:
        """Watches the files that pytest compiles itself, and whose code it gives to `exec`."""
        rewriting.exec = lambda code, scope: exec(self.watch_module(code) or code, scope)
        self._watch_imports(rewriting.AssertionRewritingHook)

    @contextlib.contextmanager
    def in_test(self, test: str | None) -> Iterator[None]:
        """Records what runs inside as this test's, or with None as what several tests share."""
        earlier = self._record_into(self._by_test[test] if test else self._between_rows)
        try:
            yield
        finally:
            self._record_into(earlier)

    def begin_row(self, name: str) -> None:
        if name != self._row:
            self._row = name
            self._record_into(self._by_row[name])
            if not compilers.has_made_graphs():
                self._traced.clear()
                self._rows_since_graphs.clear()
            self._rows_since_graphs.add(name)

    def end_row(self) -> None:
        if self._row is not None:
            self._row = None
            self._record_into(self._between_rows)

    def reach(self, call_again: Callable[[], None] | None = None) -> Reach:
        """Returns what the current row has run, or outside a row all that ran between rows.

        `call_again` shows what each call runs. The rest ran once, so it may have filled a cache.
        """
        own = self._current
        self._record_into(repeated := set[Event]())
        try:
            if call_again:
                call_again()
        finally:
            self._record_into(own)
        own |= repeated
        if self._row is not None:
            self._repeated[self._row] = repeated
        in_tests = set[Event]().union(*self._by_test.values())
        helpers = {each for each in in_tests if not _is_a_test(each)}
        once = self._run_only_once(self._by_row) | helpers
        events = own | self._between_rows
        if compilers.has_made_graphs():  # a graph may hold what an earlier row ran, by no name
            events |= self._run_only_once(self._rows_since_graphs) | in_tests
        loaded = software.loaded(self._setup)
        own_files = {file for file in loaded.modules.values() if user_code.is_projects(file)}
        unwatched = tuple(each for each in own_files - self._files if each.endswith(".py"))
        return Reach(
            files=tuple(self._files),
            unwatched=unwatched,
            imported_late=tuple(self._imported_late),
            at_import=_names(self._at_import, are_launches=False),
            ran=_names(events, are_launches=False),
            traced=tuple(
                {_name(each) for each in self._traced if user_code.is_projects(each.co_filename)}
            ),
            launched=_names(events | self._at_import, are_launches=True),
            earlier=tuple({(file, name) for _, file, name in once}),
            packages=tuple(
                {n.partition(".")[0] for n, file in loaded.modules.items() if file not in own_files}
            ),
            libraries=tuple(filter(_may_be_built_here, loaded.libraries)),
            of_tests=tuple(
                ReachOfTest(test, _names(own, are_launches=False), _names(own, are_launches=True))
                for test, own in self._by_test.items()
            ),
        )

    def _run_only_once(self, rows: Iterable[str]) -> set[Event]:
        """Returns what other rows ran only in their set-up or their first call."""
        others = (each for each in rows if each != self._row)
        return {e for row in others for e in self._by_row[row] - self._repeated.get(row, set())}

    def _watch_scripts(self, runpy: Any) -> None:
        run_code = runpy._run_code
        runpy._run_code = lambda code, *rest, **named: run_code(
            self.watch_module(code), *rest, **named
        )

    def watch_module(self, module: CodeType | None) -> CodeType | None:
        """Watches the functions of a file that is about to run, and returns its code unchanged."""
        if module and user_code.is_projects(module.co_filename):
            self._files.add(module.co_filename)
            if self._row is not None:
                self._imported_late.add(module.co_filename)
            for code in _functions_in(module):
                if id(code) not in self._watched:
                    self._watched[id(code)] = code
                    self._monitor.watch(code)
        return module

    def _record_into(self, events: set[Event]) -> set[Event]:
        """Adds what has run so far to the current set, returns that, and makes `events` current."""
        stacks = map(user_code.stack, sys._current_frames().values())
        running = {id(frame.f_code) for stack in stacks for frame in stack}
        earlier, self._current = self._current, events
        earlier.update((False, *_name(each)) for each in self._monitor.take_started(running))
        earlier.update((True, *_name(each)) for each in self._kernels.take_launched())
        return earlier


def _is_a_test(event: Event) -> bool:
    _, _, name = event
    return name.rpartition(".")[2].startswith("test")


def _may_be_built_here(library: str) -> bool:
    """Whether a native library is neither installed, the system's, nor from a compiler's cache."""
    caches = (os.environ.get(name) for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"))
    elsewhere = (*_SYSTEM_LIBRARIES, *map(os.path.realpath, filter(None, caches)))
    return not user_code.is_installed(library) and not library.startswith(elsewhere)


def _functions_in(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            if each.co_flags & _IS_FUNCTION:
                yield each
            yield from _functions_in(each)


def _name(code: CodeType) -> tuple[str, str]:
    """Returns the file, and the name of the outermost function around this code."""
    name = code.co_qualname.partition(".<locals>")[0]
    return code.co_filename, "<lambda>" if "<" in name else name


def _names(events: set[Event], are_launches: bool) -> tuple[tuple[str, str], ...]:
    return tuple((file, name) for is_launch, file, name in events if is_launch == are_launches)
