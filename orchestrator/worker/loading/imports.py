"""Watches imports, so that the harness can follow the benchmark into torch and never lead it."""

import sys
from _thread import get_ident
from collections.abc import Callable

from orchestrator.light_typing import Any
from orchestrator.worker import clock, spans

_hooks: dict[str, list[Callable[[Any], None]]] = {}
bytecode_seconds = 0.0  # spent compiling modules that had no usable bytecode


def after(name: str, hook: Callable[[Any], None]) -> None:
    """Calls `hook` with the module, once something else has imported it."""
    if name in sys.modules:
        hook(sys.modules[name])
    else:
        _hooks.setdefault(name, []).append(hook)


def watch() -> None:
    """Starts running hooks, and timing each package apart from the packages that it imports."""
    machinery: Any = sys.modules["_frozen_importlib"]
    find_and_load = machinery._find_and_load
    main_thread = get_ident()
    nested = [("", 0.0)]  # each package being imported, with the time of those that it imported

    def load(name: str, importer: Any) -> Any:
        # A package's own imports ask for it again while it is half made.
        is_new = name not in sys.modules
        module = find_and_load(name, importer)
        for hook in _hooks.pop(name, ()) if is_new else ():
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


def _time_compiled_sources() -> None:
    loader: Any = sys.modules["_frozen_importlib_external"].SourceFileLoader
    source_to_code = loader.source_to_code

    def timed(*arguments: Any, **options: Any) -> Any:
        global bytecode_seconds
        start = clock.monotonic()
        code = source_to_code(*arguments, **options)
        bytecode_seconds += clock.monotonic() - start
        return code

    loader.source_to_code = timed
