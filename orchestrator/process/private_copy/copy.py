"""One side's private copy, which each process of a script finds as the project was."""

import contextlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from orchestrator.process import scratch
from orchestrator.process.private_copy import FOLDER_PREFIX
from orchestrator.process.private_copy.leases import Leases
from orchestrator.process.private_copy.mirror import Mirror
from orchestrator.vcs import checkouts, repository

_CODE = {".py", ".so", ".cubin", ".fatbin"}

_Stamps = dict[str, tuple[int, ...]]


class PrivateCopy:
    """A copy of the project, which `refresh` makes and restores.

    It lies at the project's whole path below a private folder, so `..` is private too.
    """

    def __init__(
        self,
        scratch_folder: Path,
        working_tree: Path,
        checkout: Path | None,
        lends_code: bool,
    ) -> None:
        """Plans a copy of the working tree, or of a `checkout` if one is given.

        With a checkout, only the files that git ignores come from the working tree. Built and
        generated code is among those if it `lends_code`.
        """
        self._scratch, self._working_tree = scratch_folder.resolve(), working_tree
        self._tree, self._lends_code = checkout or working_tree, lends_code
        self._root = Path(tempfile.mkdtemp(prefix=FOLDER_PREFIX, dir=self._scratch))
        self.folder = self._root / working_tree.relative_to("/")
        self.outside: set[Path] = set()  # what it holds beside the project
        self._written: set[Path] = set()
        self._leases = Leases()
        self._stamps: _Stamps | None = None
        self._recipes: dict[str, Callable[[], object]] = {}

    def include(self, paths: Iterable[Path]) -> None:
        """Adds files and folders from outside the project."""
        self.outside.update(each for each in paths if self.path_in_copy(each) == each)

    def path_in_copy(self, path: Path) -> Path:
        """Returns where the copy has this path. One that is no part of it stays as it is."""
        if self._tree != self._working_tree and _is_within(path, self._tree):
            return self.folder.joinpath(*path.parts[len(self._tree.parts) :])
        is_part = any(_is_within(path, each) for each in (self._working_tree, *self.outside))
        if is_part and not _is_within(path, self._scratch):
            return self._root.joinpath(*path.parts[1:])
        return path

    def with_original_paths(self, text: str) -> str:
        """Turns each path into the copy back to the file that it is a copy of."""
        if (root := str(self._root)) not in text:
            return text
        if text.startswith(root) and "\n" not in text and self._is_lent(text):
            return text.removeprefix(root)
        return text.replace(str(self.folder), str(self._tree)).replace(root, "")

    def with_private_paths(self, source: str) -> str:
        """Turns each quoted path into the working tree, in a script's source, to the copy."""
        quoted = rf"""(?<=["']){re.escape(str(self._working_tree))}(?=["'/])"""
        return re.sub(quoted, lambda _: str(self.folder), source)

    def is_changed(self) -> bool:
        return self._stamps is None or self._stamps != _stamps_of(self._root)

    def refresh(self) -> None:
        """Makes the copy, or undoes what a script has done to it."""
        if self._stamps is None or not self._repair(self._stamps):
            self._make()

    def write(self, copied: Path, text: str) -> None:
        """Changes a file until the next `refresh`, unless a link leads from it out of the copy."""
        if copied.resolve().is_relative_to(self._root):
            copied.write_bytes(os.fsencode(text))

    @property
    def guards_files(self) -> bool:
        """Whether it links to large files of the user's, and holds back any write to them."""
        return self._leases.are_held

    def is_being_written_through(self) -> bool:
        """Whether a write to a linked file is being held back. The next copy will hold the file."""
        if awaited := self._leases.awaited_by_writers():
            self._written.update(awaited)
            self._stamps = None
        return bool(awaited)

    def remove(self) -> None:
        """Deletes the copy. Call it only once no script runs in it."""
        self._leases.release()
        scratch.remove(self._root)
        self._stamps = None

    def _make(self) -> None:
        self.remove()
        self.folder.mkdir(parents=True)
        mirror = Mirror(self.path_in_copy, self._scratch, self._written, self._leases)
        if (self._tree / ".git").exists() and shutil.which("git"):
            checkouts.borrow_head(self._tree, self.folder)
            tracked = _tracked_in(self._tree)
            mirror.add([self._tree], lambda path: str(path) in tracked)
        else:
            mirror.add([self._tree])
        if self._tree != self._working_tree:
            mirror.add(_ignored_in(self._working_tree), is_wanted=self._may_lend)
        mirror.add(sorted(self.outside))
        self._stamps, self._recipes = _stamps_of(self._root), mirror.recipes

    def _repair(self, as_made: _Stamps) -> bool:
        """Removes what is new or changed, and makes again what is then missing.

        Returns False if that takes a new copy, as when the script has changed git's files.
        """
        found = _stamps_of(self._root)
        if found == as_made:
            return True
        for path in sorted(each for each in found if found[each] != as_made.get(each)):
            with contextlib.suppress(FileNotFoundError):  # it went with its folder
                _remove(Path(path))
        left = _stamps_of(self._root)
        missing = sorted(as_made.keys() - left.keys())  # a folder comes before what it holds
        if not (left.items() <= as_made.items() and all(each in self._recipes for each in missing)):
            return False
        for path in missing:
            try:
                self._recipes[path]()
            except FileNotFoundError:  # the user has deleted the original since
                return False
            left[path] = _stamp(os.lstat(path))
        self._stamps = left
        return True

    def _may_lend(self, path: Path) -> bool:
        return self._lends_code or _CODE.isdisjoint(path.suffixes)

    def _is_lent(self, copied: str) -> bool:
        """Whether it is a file that only the working tree has, and no script has changed."""
        place, copied = copied.removeprefix(f"{self.folder}/"), os.path.normpath(copied)
        if place.startswith("/") or os.path.lexists(f"{self._tree}/{place}"):
            return False
        as_made = (self._stamps or {}).get(copied)
        return Path(copied).is_file() and _stamp(os.lstat(copied)) == as_made


def _is_within(path: Path, folder: Path) -> bool:
    """Does what Path.is_relative_to does, many times faster, for every file of the project."""
    return path.parts[: len(folder.parts)] == folder.parts


def _tracked_in(tree: Path) -> set[str]:
    """Returns the paths that git tracks, with the folders that hold them."""
    listing = repository.git(tree, "ls-files", "-z", "--cached", "--recurse-submodules")
    names = [name for name in listing.split("\0") if name]
    folders = [tree / each for each in {name.rpartition("/")[0] for name in names}]
    above = {str(each) for folder in folders for each in (folder, *folder.parents)}
    return above | {f"{tree}/{name}" for name in names}


def _ignored_in(tree: Path) -> list[Path]:
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return [tree / name for name in repository.git(tree, "ls-files", *options).split("\0") if name]


def _remove(path: Path) -> None:
    """Removes a file or a folder, and follows no link."""
    if stat.S_ISDIR(path.lstat().st_mode):
        path.chmod(0o700)
        scratch.remove(path)
    else:
        path.unlink()


def _stamps_of(folder: Path) -> _Stamps:
    paths = (
        f"{parent}/{name}"
        for parent, folders, files in os.walk(folder)
        for name in (*folders, *files)
    )
    return {path: _stamp(os.lstat(path)) for path in paths}


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """Returns what tells whether an entry has changed.

    A folder's entries have stamps of their own, so one more of them does not change its stamp.
    """
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_ino, status.st_size, status.st_ctime_ns
