"""Imports a suite's files and finds the benchmarks that they define."""

import os
import sys

from orchestrator.authoring.definition import REGISTRY, Definition
from orchestrator.authoring.validation import AuthoringError
from orchestrator.light_typing import Any
from orchestrator.protocol.cases import Setup

# importlib would add milliseconds to a start sample.
_machinery: Any = sys.modules["_frozen_importlib"]
_file_machinery: Any = sys.modules["_frozen_importlib_external"]


class Suite:
    def __init__(self, setup: Setup) -> None:
        self._folder = setup.suite
        self._package: str | None = None
        roots = [setup.project, os.path.join(setup.project, "src")]
        sys.path[:0] = filter(os.path.isdir, roots)

    def definitions(self, file: str) -> dict[str, Definition]:
        """Imports a file of the suite, and returns its benchmarks by name."""
        parts = file.removesuffix(".py").removesuffix("/__init__").split("/")
        if any("." in part for part in parts):
            raise AuthoringError(
                f"{file} cannot be imported, because of a dot in its name. Rename it."
            )
        # Last, so that a group named like a library does not hide it.
        for neighbours in (os.path.dirname(os.path.join(self._folder, file)), self._folder):
            if neighbours not in sys.path:
                sys.path.append(neighbours)
        self._package = self._package or self._import_package()
        module = _machinery._gcd_import(".".join([self._package, *parts]))
        found: dict[str, Definition] = vars(module).get(REGISTRY, {})
        return found

    def forget(self) -> None:
        """Unloads the suite's modules, so that they are read afresh when next asked for."""
        inside = os.path.join(self._folder, "")
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if name.partition(".")[0] == self._package or (
                isinstance(file, str) and file.startswith(inside)
            ):
                del sys.modules[name]
        sys.path[:] = [each for each in sys.path if not each.startswith(inside)]
        self._package = None

    def _import_package(self) -> str:
        name = os.path.basename(self._folder)
        if not name.isidentifier() or self._hides_a_library(name):
            name = "benchgroups"
        initialiser = os.path.join(self._folder, "__init__.py")
        if os.path.exists(initialiser):
            spec = _file_machinery.spec_from_file_location(name, initialiser)
        else:
            spec = _machinery.ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [self._folder]
        sys.modules[name] = package = _machinery.module_from_spec(spec)
        spec.loader.exec_module(package)
        return name

    def _hides_a_library(self, name: str) -> bool:
        spec = _machinery._find_spec(name, None)
        return spec is not None and self._folder not in (spec.submodule_search_locations or ())


def unmet_need(needs: tuple[str, ...], device: str) -> str | None:
    """Returns why a benchmark with these `needs` must be skipped here, or None."""
    for need in needs:
        if need == "gpu":
            if device != "cuda":
                return "needs a GPU"
        elif not _is_installed(need):
            return f"needs {need}, which is not installed"
    return None


def _is_installed(module: str) -> bool:
    import importlib.util

    try:
        return module in sys.modules or importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False
