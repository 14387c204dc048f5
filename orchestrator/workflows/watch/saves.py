"""Notices saved files by polling their status, which also sees an editor that saves by renaming.

This is not watchfiles. Its inotify misses a save from another host of a shared file system, as on a
cluster, and its polling misses a second save within the same second.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from orchestrator.vcs.checkouts import working_tree_names

_RELIST_SECONDS = 1.0  # only a new file waits for this; asking git at every poll costs too much
# Editors' temporary files (Emacs, Vim, GNOME, JetBrains), results, logs and documents.
_NO_SOURCE = re.compile(
    r"(^|/)(\.#|#|4913$|\.goutputstream)|(~|\.(sw[a-px]|tmp|jsonl|log|pyc|md|rst)|___jb_\w+___)$"
)

Snapshot = dict[str, tuple[int, int, int, int]]  # each file's two times, its size and its inode


class Sources:
    def __init__(self, top: Path) -> None:
        self._top = top
        self._names: list[str] = []
        self._listed_at = -_RELIST_SECONDS

    def snapshot(self, relist: bool = False) -> Snapshot:
        """Takes the status of each file that git tracks or would. `relist` asks git at once."""
        if relist or time.monotonic() > self._listed_at + _RELIST_SECONDS:
            self._names = [each for each in _files_in(self._top) if not _NO_SOURCE.search(each)]
            self._listed_at = time.monotonic()
        found = {}
        for name in self._names:
            with contextlib.suppress(OSError):
                status = os.stat(f"{self._top}/{name}")  # noqa: PTH116
                found[name] = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
        return found


def _files_in(repository: Path) -> Iterator[str]:
    """Yields the files that a checkout of the working tree has, with those of its submodules."""
    for name in working_tree_names(repository):
        folder = f"{repository}/{name}"
        if os.path.exists(f"{folder}/.git") and not os.path.islink(folder):  # noqa: PTH110, PTH114
            yield from (f"{name.rstrip('/')}/{each}" for each in _files_in(Path(folder)))
        else:
            yield name


def changed(before: Snapshot, after: Snapshot) -> list[str]:
    return sorted(name for name in before | after if before.get(name) != after.get(name))
