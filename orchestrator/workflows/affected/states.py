"""Names the versions of a repository that are measured, and gives the analysis their files."""

import functools
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct

from orchestrator.analysis.reach.change import Change
from orchestrator.analysis.reach.versions import Contents, Version
from orchestrator.vcs import repository, snapshots


class State(Struct, frozen=True):
    """A commit, and what a working tree had on top of it."""

    commit: str
    uncommitted: tuple[tuple[str, str], ...] = ()  # each path, with the id of its contents
    untracked: frozenset[str] = frozenset()


class Tree:
    """A repository, from which the files of any commit or of the working tree can be read."""

    def __init__(self, top: Path, own_folders: Iterable[Path | None] = ()) -> None:
        """`own_folders` are those that the command itself writes to."""
        self.top = top
        self._own_folders = [each.resolve() for each in own_folders if each]
        self._uncommitted_sources: dict[str, bytes] = {}
        self._contents = Contents(self._read)
        self.version = functools.cache(self._version)
        self.has = functools.cache(lambda commit: bool(repository.find_commit(top, commit)))

    def state_of(self, commit: str | None) -> State:
        """Gives the state of a commit, or with None that of the working tree as it is now."""
        if commit:
            return State(commit)
        head = repository.resolve(self.top, "HEAD").hash
        found = snapshots.uncommitted(self.top, self._own_folders)
        self._uncommitted_sources |= found.sources
        return State(head, tuple(found.blobs.items()), found.untracked)

    def change(self, old: State, new: State) -> Change:
        """Compares two states.

        Files that were untracked in the old one, and are gone, are strays.
        """
        before, after = self.version(old), self.version(new)
        return Change(before, after, old.untracked - after.blobs.keys())

    def _version(self, state: State) -> Version:
        blobs = snapshots.blobs_of(self.top, state.commit) | dict(state.uncommitted)
        return Version({k: v for k, v in blobs.items() if v != snapshots.GONE}, self._contents)

    def _read(self, blobs: Collection[str]) -> dict[str, bytes]:
        known = self._uncommitted_sources
        stored = snapshots.read(self.top, [each for each in blobs if each not in known])
        return stored | {each: known[each] for each in blobs if each in known}
