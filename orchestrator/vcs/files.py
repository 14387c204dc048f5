"""Writes a revision's files, as far as the user's own working tree has them.

What a sparse checkout leaves out stays out, and a Git LFS file that was not downloaded stays a
pointer. Either is how a team avoids gigabytes that its benchmarks do not need.
"""

import os
from pathlib import Path
from typing import NamedTuple

from orchestrator.vcs import fetching
from orchestrator.vcs.repository import git, write_files

_SUBMODULE_MODE = "160000"
_READ_FROM_THE_INDEX = (".gitattributes", ".gitignore", ".gitmodules")  # even if left out
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_WITHOUT_LFS = ("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.required=false")


class Entry(NamedTuple):
    """One line of an index."""

    path: str
    mode: str
    hash: str
    is_skipped: bool

    @property
    def is_submodule(self) -> bool:
        return self.mode == _SUBMODULE_MODE


def entries(repository: Path, *pathspec: str) -> list[Entry]:
    listed = git(repository, "ls-files", "-z", "--stage", "-t", "--", *pathspec).split("\0")
    found = []
    for details, _, path in (line.partition("\t") for line in listed if line):
        tag, mode, name, _stage = details.split()
        found.append(Entry(path, mode, name, tag == "S"))
    return found


def fill_index(source: Path, checkout: Path, commit: str) -> None:
    """Reads a commit into the index, and marks what the source's sparse checkout leaves out.

    Those files are found by name and not by its patterns, so a file that has since moved is still
    there.
    """
    if promisor := fetching.promisor_of(source):
        fetching.trees(source, checkout, promisor, commit)
    git(checkout, "read-tree", commit)
    marked = (each.path for each in entries(source) if each.is_skipped)
    # People also mark a file that they have, to hide their edits of it.
    if absent := {path for path in marked if not os.path.lexists(source / path)}:
        skipped = "".join(f"{each.path}\0" for each in entries(checkout) if each.path in absent)
        git(checkout, "update-index", "--skip-worktree", "-z", "--stdin", stdin=skipped)


def write(source: Path, checkout: Path, commit: str) -> None:
    fill_index(source, checkout, commit)
    listed = entries(checkout)
    if promisor := fetching.promisor_of(source):
        fetching.blobs(source, checkout, promisor, _missing_blobs(checkout, listed))
    wanted = {each.path for each in listed if not each.is_skipped}
    pointers = _left_as_pointers(source, checkout) & wanted
    write_files(checkout, sorted(wanted - pointers))
    write_files(checkout, sorted(pointers), _WITHOUT_LFS)


def _missing_blobs(checkout: Path, listed: list[Entry]) -> list[str]:
    needed = {
        each.hash
        for each in listed
        if not each.is_submodule
        if not each.is_skipped or each.path.endswith(_READ_FROM_THE_INDEX)
    }
    names = "".join(f"{each}\n" for each in needed)
    answers = git(checkout, "cat-file", "--batch-check", stdin=names).splitlines()
    return [line.split()[0] for line in answers if line.endswith(" missing")]


def _left_as_pointers(source: Path, checkout: Path) -> set[str]:
    """Returns the LFS files that stay pointers, because the working tree has only those.

    A file that the working tree lacks stays one if every LFS file that it has is one.
    """
    if not (paths := _lfs_paths(checkout)):
        return set()
    present = (path for path in paths | _lfs_paths(source) if (source / path).is_file())
    is_pointer = {path: _is_pointer(source / path) for path in present if _has_bytes(source / path)}
    none_downloaded = bool(is_pointer) and all(is_pointer.values())
    return {path for path in paths if is_pointer.get(path, none_downloaded)}


def _lfs_paths(repository: Path) -> set[str]:
    return {each.path for each in entries(repository, ":(attr:filter=lfs)")}


def _has_bytes(file: Path) -> bool:
    """Whether a file is not empty. An empty one is its own pointer, and so says nothing of LFS."""
    return file.stat().st_size > 0


def _is_pointer(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(len(_LFS_POINTER)) == _LFS_POINTER
