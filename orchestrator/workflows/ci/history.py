"""Main's runs, on a git branch or in a folder.

Each run is a file of its own, so builds that publish at once never touch the same file, and no
file outgrows what a git host accepts.
"""

import hashlib
import os
import random
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import Error, UsageError
from orchestrator.vcs import fetching, repository
from orchestrator.vcs.repository import GitFailed, git
from orchestrator.workflows.ci import remote

_MOST_RUNS = 500  # that one build reads, so that its time does not grow with the project's age
_FILE_NAME = re.compile(r"\d+-(?P<commit>[0-9a-f]+)-[0-9a-f]+\.jsonl(\.gz)?")
# A push that lost to another build is always tried again. These are the refusals with no winner.
_MOST_REFUSALS = 3
_AUTHOR = ("-c", "user.name=Benchmarks", "-c", "user.email=benchmarks@localhost")


class Stamp(NamedTuple):
    """What identifies a run, as its rows give it."""

    started: str
    commit: str
    run: str


def _file_name(stamp: Stamp, suffix: str) -> str:
    run = hashlib.sha256(stamp.run.encode()).hexdigest()[:8]
    return f"{re.sub(r'[^0-9]', '', stamp.started)}-{stamp.commit}-{run}{suffix}"


def _up_to(top: Path, commit: str, names: Iterable[str], most: int) -> list[str]:
    """Picks the last `most` files of this commit and its ancestors, in the commits' order."""
    ancestors = git(top, "rev-list", "--topo-order", "--reverse", commit, "--").split()
    places = {ancestor: place for place, ancestor in enumerate(ancestors)}
    runs = filter(None, map(_FILE_NAME.fullmatch, names))
    placed = sorted((places[run["commit"]], run[0]) for run in runs if run["commit"] in places)
    return [name for _, name in placed[-most:]]


class Folder(NamedTuple):
    """A history that is kept in a folder."""

    top: Path
    path: Path
    suffix: str = ".jsonl"

    def runs_up_to(self, commit: str, most: int = _MOST_RUNS) -> list[Path]:
        names = (file.name for file in self.path.glob(f"*{self.suffix}"))
        return [self.path / name for name in _up_to(self.top, commit, names, most)]

    def publish(self, results: Path, stamp: Stamp) -> None:
        # Not named by process id, which two containers that share the folder can have in common.
        draft = self.path / f"{_file_name(stamp, self.suffix)}.draft"
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(results, draft)
            draft.replace(draft.with_suffix(""))
        except OSError as error:
            raise Error(f"cannot publish to {self.path}: {error.strerror}") from None


class Branch(NamedTuple):
    """A history that is kept on a branch of origin.

    It is worked on through an index of its own, so that the checkout stays as it is.
    """

    top: Path
    branch: str
    folder: str  # on the branch
    scratch: Path
    suffix: str = ".jsonl"

    def runs_up_to(self, commit: str, most: int = _MOST_RUNS) -> list[Path]:
        """Copies out the runs of this commit and its ancestors, and gives them oldest first."""
        if (tip := self._tip()) is None:
            return []
        listing = git(self.top, "ls-tree", "-z", tip, f"{self.folder}/").split("\0")
        entries = (line.partition(f"\t{self.folder}/") for line in listing if line)
        blobs = {name: details.split()[2] for details, _, name in entries}
        names = _up_to(self.top, commit, blobs, most)
        if promisor := fetching.promisor_of(self.top):
            fetching.blobs(self.top, self.top, promisor, map(blobs.__getitem__, names))
        paths = [f"{self.folder}/{name}" for name in names]
        with self._index_of(tip):
            git(self.top, "checkout-index", f"--prefix={self.scratch}/", "--", *paths)
        return [self.scratch / path for path in paths]

    def publish(self, results: Path, stamp: Stamp) -> None:
        """Pushes a run to the branch, and tries again if another build pushed first."""
        blob = git(self.top, "hash-object", "-w", "--no-filters", str(results.resolve()))
        entry = f"100644,{blob},{self.folder}/{_file_name(stamp, self.suffix)}"
        message = f"Add {self.folder} of {stamp.commit} [skip ci]"
        tip, refusals = self._tip(), 0
        while True:
            with self._index_of(tip):
                git(self.top, "update-index", "--add", "--cacheinfo", entry)
                tree = git(self.top, "write-tree", "--missing-ok")  # as in a partial clone
            parent = ("-p", tip) if tip else ()
            commit = git(self.top, *_AUTHOR, "commit-tree", tree, *parent, "-m", message)
            try:
                git(self.top, "push", "--quiet", "origin", f"{commit}:refs/heads/{self.branch}")
                return
            except GitFailed as error:
                time.sleep(random.uniform(0, 1))
                last_tip, tip = tip, self._tip()
                if tip == last_tip:
                    refusals += 1
                if refusals == _MOST_REFUSALS:
                    raise Error(
                        f"cannot push to {self.branch}. Does this job have write access?\n{error}"
                    ) from None

    def _tip(self) -> str | None:
        tip = remote.fetch_branch(self.top, self.branch)
        if tip and repository.merge_base(self.top, tip, "HEAD"):
            raise UsageError(f"{self.branch} holds the project's code. Give the history its own.")
        return tip

    @contextmanager
    def _index_of(self, tip: str | None) -> Iterator[None]:
        os.environ["GIT_INDEX_FILE"] = str(self.scratch / ".index")
        try:
            git(self.top, "read-tree", tip or "--empty")
            yield
        finally:
            del os.environ["GIT_INDEX_FILE"]
