"""What one side's workers loaded, and looked for without finding, by real path."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

from orchestrator.runner.measurement import Measurement

# Every worker has these from the harness or from its environment's start-up files.
_NOT_THE_PROJECT = (
    "orchestrator",
    "sitecustomize",
    "usercustomize",
    "_distutils_hack",
    "_virtualenv",
)


class Loaded(NamedTuple):
    modules: dict[str, Path]  # shared with other rows, so it must not be changed
    libraries: frozenset[Path]  # shared objects, other than the modules
    search_path: list[Path]
    missed_modules: set[tuple[str, Path]]  # see worker/loading/failed_lookups.py
    missed_paths: set[Path]

    def by_name(self) -> dict[str, Path]:
        return {library.name: library for library in sorted(self.libraries)} | self.modules


class RealPaths:
    """Resolves the links in what workers report.

    It remembers its answers, since every row asks about the same thousands of modules.
    """

    def __init__(self) -> None:
        self._real_folder = functools.cache(os.path.realpath)
        self._real = functools.cache(self._resolve)
        self._modules = functools.lru_cache(maxsize=2)(self._resolve_modules)  # one for each side

    def loaded(self, measurement: Measurement) -> Loaded:
        software = measurement.latest.software
        assert software
        modules, module_files = self._modules(tuple(software.modules.items()))
        return Loaded(
            modules,
            frozenset(map(self._real, software.libraries)) - module_files,
            [*map(self._real, software.search_path)],
            {(name, self._real(folder)) for name, folder in software.missed_modules},
            {self._real(path) if os.sep in path else Path(path) for path in software.missed_paths},
        )

    def _resolve_modules(
        self, reported: tuple[tuple[str, str], ...]
    ) -> tuple[dict[str, Path], set[Path]]:
        """Gives the modules that may be the project's, and the files of all the modules."""
        files = {name: self._real(file) for name, file in reported}
        modules = {
            name: file
            for name, file in files.items()
            if name.partition(".")[0] not in _NOT_THE_PROJECT and not _is_editable_hook(name)
        }
        return modules, set(files.values())

    def _resolve(self, path: str) -> Path:
        """As `os.path.realpath`, but looks at each folder only once."""
        folder, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path):  # noqa: PTH114
            return Path(os.path.realpath(path))
        return Path(self._real_folder(folder), name)


def _is_editable_hook(name: str) -> bool:
    return name.startswith("_") and "editable" in name
