"""A built checkout that outlasts its command. It stays in one place, as builds hold absolute paths.

A manifest has a digest of each source and of each file that the build left. It is removed before
anything changes, and written once the build has ended, so a tree without one is never believed.
"""

import contextlib
import gzip
import hashlib
import os
import shutil
import time
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec

from orchestrator.analysis.reach.versions import is_native_source
from orchestrator.process import scratch
from orchestrator.vcs.checkouts import files_in
from orchestrator.workflows.live.builds import staleness
from orchestrator.workflows.live.links import clear_the_way

_OVER_A_SECOND = 1.02  # the clock that stamps files can lag by a tick


class _File(msgspec.Struct, array_like=True):
    digest: str
    stamp: tuple[int, int, int]  # while this holds, it need not be read again
    modified_ns: int


class _Manifest(msgspec.Struct):
    folder: str
    conditions: str
    head: str
    sources: dict[str, str]  # their digests before the build
    files: dict[str, _File]  # after it
    is_built: bool


class KeptTree:
    """One side's kept build. Call `update`, build if it says so, and then `seal`."""

    def __init__(self, folder: Path, conditions: str, command: str) -> None:
        """`conditions` is a digest of all but the sources that a build depends on."""
        self.folder, self._conditions, self._command = folder, conditions, command
        self._manifest_file = folder.with_suffix(".manifest")
        self._old: _Manifest | None = None  # while the tree holds an earlier build
        self._fresh, self._head = folder, ""
        self._sources: dict[str, str] = {}
        self._has_native_edit = False

    @property
    def is_incremental(self) -> bool:
        return self._old is not None

    def update(self, fresh: Path, head: str, not_sources: Collection[Path]) -> bool:
        """Copies in the files of a new checkout, and returns whether it has to be built."""
        self._fresh, self._head, old = fresh, head, self._read_manifest()
        self._manifest_file.unlink(missing_ok=True)
        files = (each for each in files_in(fresh) if not any(map(each.is_relative_to, not_sources)))
        sources = self._sources = {str(each.relative_to(fresh)): _digest(each) for each in files}
        if not old:
            self.clean()
            return True
        edited = {n for n in sources.keys() & old.sources.keys() if sources[n] != old.sources[n]}
        came_or_went = sources.keys() ^ old.sources.keys()
        is_stale = staleness.needs_a_clean_build(
            fresh, sources, edited, came_or_went, self._command
        )
        if is_stale or not self._mend(old, edited | came_or_went):
            self.clean()
            return True
        self._old, self._has_native_edit = old, any(map(is_native_source, edited))
        if edited or came_or_went:
            _wait_out_the_second_of(max(each.modified_ns for each in old.files.values()))
        for name in (edited | came_or_went) & sources.keys():
            self._copy(name)
        for name in staleness.including(fresh, sources, edited):
            if (self.folder / name).is_file() and not (self.folder / name).is_symlink():
                os.utime(self.folder / name)
        self._link_repositories()
        return bool(edited or came_or_went) or head != old.head or not old.is_built

    def clean(self) -> None:
        """Leaves nothing but the sources."""
        self._old = None
        scratch.remove(self.folder)
        self.folder.mkdir(parents=True)
        for name in self._sources:
            self._copy(name)
        self._link_repositories()

    def has_ignored_an_edit(self) -> bool:
        """Whether an incremental build wrote nothing, though a compiled source has changed."""
        if not (self._old and self._has_native_edit):
            return False
        old = self._old.files
        outputs = (name for name in self._names() if name not in self._sources)
        return all(n in old and _status(self.folder / n)[1] == old[n].modified_ns for n in outputs)

    def seal(self, is_built: bool) -> None:
        """Writes the manifest, which lets the next command believe the tree."""
        known = self._old.files if self._old else {}
        files = {name: self._described(name, known.get(name)) for name in self._names()}
        about = str(self.folder), self._conditions, self._head
        manifest = _Manifest(*about, self._sources, files, is_built)
        with contextlib.suppress(UnicodeError):  # a name that JSON cannot hold; it is not kept
            self._manifest_file.write_bytes(gzip.compress(msgspec.json.encode(manifest), 1))

    def _read_manifest(self) -> _Manifest | None:
        try:
            text = gzip.decompress(self._manifest_file.read_bytes())
            found = msgspec.json.decode(text, type=_Manifest)
        except (OSError, EOFError, zlib.error, msgspec.DecodeError):
            return None
        is_for_here = (found.folder, found.conditions) == (str(self.folder), self._conditions)
        return found if is_for_here and found.files and self.folder.is_dir() else None

    def _mend(self, old: _Manifest, changed: set[str]) -> bool:
        """Undoes what has happened since the build. Returns False if an output was damaged."""
        present = set(self._names())
        made_since = present - old.files.keys()
        deleted_sources = present & (changed - self._sources.keys())
        for name in made_since | deleted_sources:
            (self.folder / name).unlink()
        for name, file in ((n, each) for n, each in old.files.items() if n not in changed):
            if name not in present or self._described(name, file).digest != file.digest:
                if file.digest != self._sources.get(name):
                    return False
                self._copy(name)
            # An archive of the cache may have lost the times, which tell a build what is new.
            if _status(path := self.folder / name)[1] != file.modified_ns:
                os.utime(path, ns=(file.modified_ns, file.modified_ns), follow_symlinks=False)
        return True

    def _names(self) -> Iterator[str]:
        return (str(each.relative_to(self.folder)) for each in files_in(self.folder))

    def _described(self, name: str, known: _File | None) -> _File:
        stamp, modified = _status(path := self.folder / name)
        return _File(
            known.digest if known and known.stamp == stamp else _digest(path), stamp, modified
        )

    def _copy(self, name: str) -> None:
        copy = self.folder / name
        clear_the_way(copy, self.folder)
        if copy.is_dir():
            scratch.remove(copy)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self._fresh / name, copy, follow_symlinks=False)

    def _link_repositories(self) -> None:
        """Links to the checkout's .git folders. A copy could put a token into the cache."""
        folders = {folder for name in self._sources for folder in Path(name).parents}
        for link in (each / ".git" for each in folders if (self._fresh / each / ".git").exists()):
            (self.folder / link).unlink(missing_ok=True)
            (self.folder / link).symlink_to(self._fresh / link)


def _status(path: Path) -> tuple[tuple[int, int, int], int]:
    """Gives a stamp that changes whenever a file does, and its time of modification."""
    status = path.lstat()
    return (status.st_ino, status.st_size, status.st_ctime_ns), status.st_mtime_ns


def _digest(path: Path) -> str:
    if path.is_symlink():
        return f"link:{path.readlink()}"
    if not (path.is_file() and os.access(path, os.R_OK)):
        return "special"
    with path.open("rb") as file:
        return f"{os.access(path, os.X_OK):d}{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}"


def _wait_out_the_second_of(latest_ns: int) -> None:
    """Sleeps until the next second, since some builds compare files' times in whole seconds."""
    time.sleep(min(max(latest_ns // 10**9 + _OVER_A_SECOND - time.time(), 0), _OVER_A_SECOND))
