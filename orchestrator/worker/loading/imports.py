"""Times imports and runs hooks after them, so that the harness never imports torch first."""

import sys
from _thread import get_ident

from orchestrator.light_typing import Any, Callable
from orchestrator.worker import clock, spans

_SLOW_SECONDS = 0.001  # a quicker import explains nothing about a start, and noting it costs time

_hooks: dict[str, list[Callable[[Any], None]]] = {}
_hooks_for_all: list[Callable[[Any], None]] = []  # called with every module that is newly imported
slow: dict[str, tuple[float, str, int]] = {}  # own seconds, and the importing file and line
project_root = ""
bytecode_seconds = 0.0  # spent compiling modules that had no usable bytecode


def after(name: str, hook: Callable[[Any], None]) -> None:
    """Calls `hook` with the module, once something else has imported it."""
    if name in sys.modules:
        hook(sys.modules[name])
    else:
        _hooks.setdefault(name, []).append(hook)


def after_every_import(hook: Callable[[Any], None]) -> None:
    """Calls `hook` with each module that is newly imported from now on."""
    _hooks_for_all.append(hook)


def watch(project: str) -> None:
    """Starts running hooks, and timing each package apart from the packages that it imports."""
    global project_root
    project_root = project
    machinery: Any = sys.modules["_frozen_importlib"]
    find_and_load = machinery._find_and_load
    main_thread = get_ident()
    nested = [("", 0.0)]  # each package being imported, with the time of those that it imported

    def load(name: str, importer: Any) -> Any:
        # A package's own imports ask for it again while it is half made.
        is_new = name not in sys.modules
        start, noted = clock.monotonic(), len(slow)
        module = find_and_load(name, importer)
        if (seconds := clock.monotonic() - start) > _SLOW_SECONDS and is_new:
            inner_seconds = sum(each[0] for each in list(slow.values())[noted:])
            _note_slow(name, seconds - inner_seconds, project)
        if is_new:
            for hook in (*_hooks.pop(name, ()), *_hooks_for_all):
                hook(module)
        return module

    def timed_load(name: str, importer: Any) -> Any:
        package = name.partition(".")[0]
        if (
            package in (nested[-1][0], "orchestrator")
            or package in sys.stdlib_module_names
            or get_ident() != main_thread
        ):
            return load(name, importer)
        nested.append((package, 0.0))
        start = clock.monotonic()
        try:
            return load(name, importer)
        finally:
            seconds = clock.monotonic() - start
            spans.add(f"import.{package}", seconds - nested.pop()[1])
            nested[-1] = (nested[-1][0], nested[-1][1] + seconds)

    machinery._find_and_load = timed_load
    _time_compiled_sources()


def _note_slow(name: str, seconds: float, project: str) -> None:
    """Records a slow import if the project made it: of its own module, or of a whole library."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(("<frozen", __file__)):
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else ""
    # user_code.py has the full test for an installed file, but a start would pay for its import.
    is_in_project = file.startswith(project) and "-packages/" not in file
    if file.endswith("/worker/loading/suite.py"):  # a file of the suite, which no line imports
        slow[name] = seconds, "", frame.f_lineno
    elif is_in_project and "/orchestrator/worker/" not in file:
        slow[name] = seconds, file, frame.f_lineno


def _time_compiled_sources() -> None:
    """Starts adding the time spent on compiling Python sources to `bytecode_seconds`."""
    loader: Any = sys.modules["_frozen_importlib_external"].SourceFileLoader
    source_to_code = loader.source_to_code

    def timed(*arguments: Any, **options: Any) -> Any:
        global bytecode_seconds
        start = clock.monotonic()
        code = source_to_code(*arguments, **options)
        bytecode_seconds += clock.monotonic() - start
        return code

    loader.source_to_code = timed
