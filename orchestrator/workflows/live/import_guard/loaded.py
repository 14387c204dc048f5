"""What one side's workers loaded and looked for in vain, by real path."""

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
    modules: dict[str, Path]
    libraries: frozenset[Path]  # shared objects, other than the modules
    search_path: list[Path]
    missed_modules: set[tuple[str, Path]]  # see worker/failed_lookups.py
    missed_paths: set[Path]

    def by_name(self) -> dict[str, Path]:
        return {library.name: library for library in sorted(self.libraries)} | self.modules


class RealPaths:
    """Remembers its answers, since every row asks about the same thousands of modules."""

    def __init__(self) -> None:
        self._real = functools.cache(lambda path: Path(os.path.realpath(path)))

    def loaded(self, measurement: Measurement) -> Loaded:
        software = measurement.latest.software
        assert software
        files = {name: self._real(file) for name, file in software.modules.items()}
        modules = {
            name: file
            for name, file in files.items()
            if name.partition(".")[0] not in _NOT_THE_PROJECT and not _is_editable_hook(name)
        }
        libraries = frozenset(map(self._real, software.libraries)) - {*files.values()}
        return Loaded(
            modules,
            libraries,
            [*map(self._real, software.search_path)],
            {(name, self._real(folder)) for name, folder in software.missed_modules},
            {self._real(path) if os.sep in path else Path(path) for path in software.missed_paths},
        )


def _is_editable_hook(name: str) -> bool:
    return name.startswith("_") and "editable" in name
