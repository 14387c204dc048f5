"""One side's private copy, which each process of a script finds as the project was."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from orchestrator.process import scratch
from orchestrator.process.private_copy import FOLDER_PREFIX
from orchestrator.process.private_copy.leases import Leases
from orchestrator.process.private_copy.mirror import Mirror
from orchestrator.vcs import checkouts, repository

_CODE = {".py", ".so", ".cubin", ".fatbin"}

_Stamps = dict[str, tuple[int, int, int]]


class PrivateCopy:
    """The copy lies at the project's whole path below a private folder, so `..` is private too."""

    def __init__(
        self,
        scratch_folder: Path,
        working_tree: Path,
        checkout: Path | None,
        lends_code: bool,
    ) -> None:
        """With a `checkout`, only the files that git ignores come from the working tree.

        Built and generated code is among those if it `lends_code`.
        """
        self._scratch, self._working_tree = scratch_folder.resolve(), working_tree
        self._tree, self._lends_code = checkout or working_tree, lends_code
        self._root = Path(tempfile.mkdtemp(prefix=FOLDER_PREFIX, dir=self._scratch))
        self.folder = self._root / working_tree.relative_to("/")
        self._outside: set[Path] = set()
        self._written: set[Path] = set()
        self._leases = Leases()
        self._stamps: _Stamps | None = None

    def include(self, paths: Iterable[Path]) -> None:
        """Adds files and folders from outside the project."""
        self._outside.update(each for each in paths if self.twin_of(each) == each)

    def twin_of(self, path: Path) -> Path:
        """Where the copy has this path. One that is no part of it stays as it is."""
        if path.is_relative_to(self._tree) and self._tree != self._working_tree:
            return self.folder / path.relative_to(self._tree)
        is_part = any(map(path.is_relative_to, (self._working_tree, *self._outside)))
        if is_part and not path.is_relative_to(self._scratch):
            return self._root / path.relative_to("/")
        return path

    def with_original_paths(self, text: str) -> str:
        """Turns each path into the copy back to the file that it is a copy of."""
        if (root := str(self._root)) not in text:
            return text
        if text.startswith(root) and "\n" not in text and self._is_lent(Path(text)):
            return text.removeprefix(root)
        return text.replace(str(self.folder), str(self._tree)).replace(root, "")

    def with_private_paths(self, source: str) -> str:
        """Turns each quoted path into the working tree, in a script's source, to the copy."""
        quoted = rf"""(?<=["']){re.escape(str(self._working_tree))}(?=["'/])"""
        return re.sub(quoted, lambda _: str(self.folder), source)

    def refresh(self) -> None:
        """Makes the copy, or makes it again if a script has changed it."""
        if self._stamps is not None and self._stamps == _stamps_of(self._root):
            return
        self.remove()
        self.folder.mkdir(parents=True)
        mirror = Mirror(self.twin_of, self._scratch, self._written, self._leases)
        if (self._tree / ".git").exists() and shutil.which("git"):
            checkouts.borrow_head(self._tree, self.folder)
            mirror.add([self._tree], _tracked_in(self._tree).__contains__)
        else:
            mirror.add([self._tree])
        if self._tree != self._working_tree:
            mirror.add(_ignored_in(self._working_tree), is_wanted=self._may_lend)
        mirror.add(sorted(self._outside))
        self._stamps = _stamps_of(self._root)

    def write(self, twin: Path, text: str) -> None:
        """Changes a file of the copy, which does not count as a script's doing."""
        twin.write_bytes(os.fsencode(text))
        self._stamps = _stamps_of(self._root)

    def is_being_written_through(self) -> bool:
        """Whether a write to a linked file is being held back. The next copy will hold the file."""
        if awaited := self._leases.awaited_by_writers():
            self._written.update(awaited)
            self._stamps = None
        return bool(awaited)

    def remove(self) -> None:
        """Only once no script runs in it."""
        self._leases.release()
        scratch.remove(self._root)
        self._stamps = None

    def _may_lend(self, path: Path) -> bool:
        return self._lends_code or _CODE.isdisjoint(path.suffixes)

    def _is_lent(self, twin: Path) -> bool:
        if not twin.is_relative_to(self.folder) or not twin.is_file():
            return False
        place = twin.relative_to(self.folder)
        is_as_copied = _stamp(twin.lstat()) == (self._stamps or {}).get(str(twin))
        return is_as_copied and not os.path.lexists(self._tree / place)


def _tracked_in(tree: Path) -> set[Path]:
    """With the folders that hold them."""
    listing = repository.git(tree, "ls-files", "-z", "--cached", "--recurse-submodules")
    files = {tree / name for name in listing.split("\0") if name}
    return files.union(*(folder.parents for folder in files))


def _ignored_in(tree: Path) -> list[Path]:
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return [tree / name for name in repository.git(tree, "ls-files", *options).split("\0") if name]


def _stamps_of(folder: Path) -> _Stamps:
    paths = (
        f"{parent}/{name}"
        for parent, folders, files in os.walk(folder)
        for name in (*folders, *files)
    )
    return {path: _stamp(os.lstat(path)) for path in paths}


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_ctime_ns
