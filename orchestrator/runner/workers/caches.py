"""The folders in which a run's compilers keep their caches."""

import itertools
from collections.abc import Hashable
from pathlib import Path

from orchestrator.process import scratch


class CacheFolders:
    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._numbers = itertools.count(1)
        self._folders: dict[Hashable, Path] = {}
        self._filled: set[Hashable] = set()

    def __getitem__(self, key: Hashable) -> Path:
        """Returns the key's folder, which is empty at first and afterwards as it was left."""
        if key not in self._folders:
            self._folders[key] = self._parent / str(next(self._numbers))
        return self._folders[key]

    def names(self) -> set[str]:
        return {folder.name for folder in self._folders.values()}

    def mark_filled(self, key: Hashable) -> None:
        self._filled.add(key)

    def is_filled(self, key: Hashable) -> bool:
        return key in self._filled

    def discard(self, key: Hashable) -> None:
        self._filled.discard(key)
        if folder := self._folders.pop(key, None):
            scratch.remove(folder)
