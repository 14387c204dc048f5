"""Fills a folder with another's files: the small ones as copies, and the large ones as links."""

import contextlib
import heapq
import os
import shutil
import stat
from collections.abc import Callable, Container
from functools import partial
from pathlib import Path

from orchestrator.errors import Error, UsageError
from orchestrator.process.private_copy.leases import Leases

_LARGEST_COPY = 2**24  # bytes; results and sources are smaller, and weights are larger
_MOST_COPIED_BYTES = 2**28  # of untracked files, which takes well under a second
_MOST_UNTRACKED_ENTRIES = 250_000  # about ten seconds' work
_LEFT_OUT = (".git", "__pycache__")
_OF_THE_SYSTEM = (Path("/dev"), Path("/proc"), Path("/sys"))


class Mirror:
    def __init__(
        self,
        path_in_copy: Callable[[Path], Path],
        scratch: Path,
        to_copy: Container[Path],
        leases: Leases,
    ) -> None:
        """Makes a mirror that puts each path where `path_in_copy` says.

        The files in `to_copy` are copied whatever their size.
        """
        self._path_in_copy, self._scratch, self._to_copy = path_in_copy, scratch, to_copy
        self._leases = leases
        self._bytes_left, self._entries_left = _MOST_COPIED_BYTES, _MOST_UNTRACKED_ENTRIES
        self.recipes: dict[str, Callable[[], object]] = {}  # how to make each entry again

    def add(
        self,
        sources: list[Path],
        is_tracked: Callable[[Path], bool] = lambda _: False,
        is_wanted: Callable[[Path], bool] = lambda _: True,
    ) -> None:
        """Adds these files and folders, and leaves alone what is there already.

        What git tracks comes first, and then what lies nearest, since only so many bytes are
        copied.
        """
        pending = sorted((not is_tracked(each), 0, str(each), each) for each in sources)
        while pending:  # the names order them, since paths are slow to compare
            is_untracked, depth, _, source = heapq.heappop(pending)
            if source.name in _LEFT_OUT or source == self._scratch or not is_wanted(source):
                continue
            copied = self._path_in_copy(source)
            if not depth:
                copied.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):  # it has just been deleted
                for each in self._add(source, copied, is_untracked):
                    heapq.heappush(pending, (not is_tracked(each), depth + 1, str(each), each))

    def _add(self, source: Path, copied: Path, is_untracked: bool) -> list[Path]:
        """Adds one entry, and returns a folder's own entries if they are to be added too."""
        status = source.lstat()
        if stat.S_ISDIR(status.st_mode) and os.access(source, os.R_OK | os.X_OK):
            return self._add_folder(source, copied, is_untracked)
        if os.path.lexists(copied):
            return []
        if stat.S_ISLNK(status.st_mode):
            self._link(copied, self._path_in_copy(Path(os.path.realpath(source))))
        elif stat.S_ISREG(status.st_mode) and self._needs_copying(
            source, status.st_size, is_untracked
        ):
            self._make(copied, partial(_copy, source, copied))
        else:
            self._link(copied, source)
        return []

    def _add_folder(self, source: Path, copied: Path, is_untracked: bool) -> list[Path]:
        if os.path.lexists(copied):
            return [*source.iterdir()] if copied.is_dir() and not copied.is_symlink() else []
        if source in _OF_THE_SYSTEM or _is_a_python_environment(source):
            self._link(copied, source)
            return []
        entries = [*source.iterdir()]
        if is_untracked and len(entries) > self._entries_left:
            raise UsageError(
                f"the project has over {_MOST_UNTRACKED_ENTRIES:,} untracked files, which is too "
                f"many for a script's private copy. The limit was reached in {source}. Move the "
                "largest such folder out of the project, and leave a link to it."
            )
        self._entries_left -= len(entries) if is_untracked else 0
        self._make(copied, copied.mkdir)
        return entries

    def _link(self, copied: Path, target: Path) -> None:
        self._make(copied, partial(copied.symlink_to, target))

    def _make(self, copied: Path, recipe: Callable[[], object]) -> None:
        recipe()
        self.recipes[str(copied)] = recipe

    def _needs_copying(self, file: Path, size: int, is_untracked: bool) -> bool:
        """Whether a file is copied and not linked. A large one is linked if it can be guarded."""
        if not os.access(file, os.R_OK):
            return False
        fits = size <= _LARGEST_COPY and (not is_untracked or size <= self._bytes_left)
        if fits or file.suffix == ".py" or file in self._to_copy:
            self._bytes_left -= size if is_untracked else 0
            return True
        return not self._leases.take(file) and os.access(file, os.W_OK)


def _is_a_python_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _copy(file: Path, copied: Path) -> None:
    size = file.stat().st_size
    if size > _LARGEST_COPY and size > shutil.disk_usage(copied.parent).free:
        raise Error(
            f"there is no room for a private copy of {file}, which the script could overwrite. "
            "Make it read-only, or set TMPDIR to a folder on a larger disk."
        )
    shutil.copy2(file, copied)
