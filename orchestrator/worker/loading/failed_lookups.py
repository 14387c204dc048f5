"""Notes the modules and shared objects that a checkout's code looks for in vain.

Code with a fallback leaves no other trace of them. An audit hook could never be taken off again;
these hooks are, whenever calls are repeated. In a start they add 0.8 us to each of the 1,750 calls
that importing torch makes to them, which is under 0.1% of it.
"""

import functools
import os
import sys
from collections.abc import Callable

from orchestrator.light_typing import Any
from orchestrator.protocol.cases import CHECKOUT_VARIABLE, WORKING_TREE_VARIABLE
from orchestrator.worker.loading import imports

modules: set[tuple[str, str]] = set()  # each name, with a folder of the checkout that was searched
paths: set[str] = set()  # of shared objects, and of the folders that were listed in search of any

_machinery: Any = sys.modules["_frozen_importlib_external"]
_checkout = _working_tree = ""
_hooks: "dict[str, _Hook]" = {}  # on functions of `os`


def watch() -> None:
    """Installs the hooks, in a worker that runs in a checkout."""
    global _checkout, _working_tree
    _checkout, _working_tree = map(os.environ.pop, (CHECKOUT_VARIABLE, WORKING_TREE_VARIABLE))
    _hooks["stat"] = _Hook(os.stat, on_error=_note_missing)
    _hooks["scandir"] = _Hook(os.scandir, on_call=_note_listing)
    _hooks["listdir"] = _Hook(os.listdir, on_call=_note_listing)
    imports.after("_ctypes", _hook_dlopen)
    enable(True)


def enable(wanted: bool) -> None:
    """Puts the hooks in place, or takes them off so that they add nothing to a timed call."""
    for name, hook in _hooks.items():
        if getattr(os, name) == hook:  # or the benchmark has put its own there
            setattr(os, name, hook if wanted else hook.plain)
    if _LastFinder in sys.meta_path:
        sys.meta_path.remove(_LastFinder)
    if wanted and _checkout:
        sys.meta_path.append(_LastFinder)


class _LastFinder:
    """Notes the modules that no other finder has, since it is last in `sys.meta_path`.

    It lends the working tree's extension modules, as an editable install would. The parent then
    refuses any whose sources differ between the sides.
    """

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        for folder in map(str, sys.path if path is None else path):
            if folder.startswith(_checkout):
                modules.add((name, folder))
                twin = _working_tree + folder.removeprefix(_checkout)
                spec = _working_tree and _machinery.PathFinder.find_spec(name, [twin])
                if spec and isinstance(spec.loader, _machinery.ExtensionFileLoader):
                    return spec
        return None


class _Hook:
    """Wraps a built-in function, to report its calls or its errors.

    It passes for that function: it binds to no instance, and is found in `os.supports_fd`.
    """

    def __init__(
        self,
        plain: Any,
        on_call: Callable[..., None] | None = None,
        on_error: Callable[[OSError], None] | None = None,
    ) -> None:
        functools.update_wrapper(self, plain)
        self.plain, self._on_call, self._on_error = plain, on_call, on_error

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if self._on_call:
            self._on_call(*arguments, **options)
        try:
            return self.plain(*arguments, **options)
        except OSError as error:
            if self._on_error:
                self._on_error(error)
            raise

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.plain

    def __hash__(self) -> int:
        return hash(self.plain)


def _hook_dlopen(module: Any) -> None:
    module.dlopen = _Hook(module.dlopen, on_error=_note_not_linked)


def _note_missing(error: OSError) -> None:
    if ".so" in (path := str(error.filename)):
        paths.add(os.path.abspath(path))


def _note_listing(path: Any = ".", *_: Any, **__: Any) -> None:
    # The search for installed distributions lists every folder of sys.path.
    if str(path).startswith(_checkout) and "importlib" not in sys._getframe(2).f_code.co_filename:
        paths.add(str(path))


def _note_not_linked(error: OSError) -> None:
    """Notes the file that the linker lacks, which has a bare name if it was searched for."""
    name, is_missing, _ = str(error).partition(": cannot open shared object file")
    if is_missing:
        paths.add(os.path.abspath(name) if os.sep in name else name)
