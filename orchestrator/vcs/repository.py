"""Reads the user's git repository. Nothing here writes to it."""

import contextlib
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import UsageError, suggestion
from orchestrator.protocol.secrets import redact

# Git sets these for a hook. They would aim commands meant for a checkout at the user's own index.
LOCATING_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
)


class GitFailed(UsageError):
    """Says that a git command failed, in git's own words."""


class GitMissing(UsageError):
    pass


class Commit(NamedTuple):
    hash: str
    parents: tuple[str, ...]
    subject: str

    @property
    def short(self) -> str:
        return self.hash[:10]


def git(
    folder: Path, *arguments: str, stdin: str = "", variables: dict[str, str] | None = None
) -> str:
    """Runs git in a folder and returns its output, or raises `GitFailed`."""
    done = _run(folder, *arguments, stdin=stdin, variables=variables)
    if done.returncode:
        raise _failure(done, arguments)
    return _output(done)


def look_up(folder: Path, *arguments: str) -> str | None:
    """Runs git as `git` does, but returns None if it exits with 1 and says nothing."""
    done = _run(folder, *arguments)
    if done.returncode == 1 and not done.stderr:
        return None
    if done.returncode:
        raise _failure(done, arguments)
    return _output(done)


def write_files(checkout: Path, paths: list[str], settings: tuple[str, ...] = ()) -> None:
    """Writes these files of the index. `settings` are KEY=VALUE."""
    if not paths:
        return
    options = (word for each in settings for word in ("-c", each))
    arguments = (*options, "checkout-index", "--force", "--index", "-z", "--stdin")
    done = _run(checkout, *arguments, stdin="".join(f"{path}\0" for path in paths))
    # Git exits with 0 after a filter has failed, and leaves that file unfiltered.
    if done.returncode or re.search(rb"error: (external filter|cannot|unable|failed)", done.stderr):
        raise _failure(done, arguments)


def is_in_a_repository(folder: Path) -> bool:
    """Whether a folder is in a repository. Raises if git cannot or will not read that."""
    try:
        git(folder, "rev-parse", "--git-dir")
    except GitFailed as error:
        # Git says the same of a repository whose HEAD is damaged.
        is_damaged = (folder / ".git" / "objects").is_dir()
        if is_damaged or not str(error).startswith("not a git repository (or any"):
            raise
        return False
    return True


def top_of(*folders: Path) -> Path:
    """Returns the working tree around the first of these folders that is in one."""
    for name in LOCATING_VARIABLES:
        os.environ.pop(name, None)
    refusals = []
    for folder in folders:
        try:
            return Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
        except GitFailed as error:
            refusals.append(f"cannot compare revisions of {folder}: {error}")
    raise UsageError(refusals[0])


def tree_around(folder: Path) -> Path:
    """Returns the working tree that tracks files in this folder, or else the folder itself."""
    with contextlib.suppress(GitFailed, GitMissing):
        if git(folder, "ls-files", "--cached"):
            return top_of(folder)
    return folder


def find_commit(top: Path, revision: str) -> Commit | None:
    """Returns the commit that a revision names, or None. Raises if git cannot read it."""
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    found = look_up(top, *verify, revision)
    if found is None or found.startswith("^"):
        return None
    # A whole hash is taken on trust, even if it has not been fetched.
    if found == revision.lower() and not look_up(top, *verify, f"{found}^{{object}}"):
        return None
    return _log(top, "-1", f"{found}^{{commit}}")[0]


def resolve(top: Path, revision: str) -> Commit:
    """Returns the commit that a revision names, or raises an error with advice."""
    try:
        if commit := find_commit(top, revision):
            return commit
    except GitFailed as error:
        raise GitFailed(f"git cannot read {revision} in {top}: {error}") from None
    if ".." in revision:
        advice = "Give the two ends of a range as two arguments."
    elif find_commit(top, f"origin/{revision}"):
        advice = f"Did you mean origin/{revision}?"
    elif is_shallow(top):
        advice = "This clone is shallow: `git fetch --unshallow` brings the rest of its history."
    elif Path(revision).is_file():
        advice = "That is a file. Name a script with --script, or give results to `compare`."
    elif names := git(top, "for-each-ref", "--format=%(refname:short)").splitlines():
        advice = suggestion(revision, names)
    else:
        advice = "It has no branch yet, so commit your files first."
    raise UsageError(f"there is no revision {revision} in {top}. {advice}")


def is_ignored(path: Path) -> bool:
    folder = path.parent.resolve()
    if not is_in_a_repository(folder):  # a link has led out of it
        return False
    return look_up(folder, "check-ignore", "--", f"./{path.name}") is not None


def is_shallow(top: Path) -> bool:
    return git(top, "rev-parse", "--is-shallow-repository") == "true"


def merge_base(top: Path, one: str, other: str) -> Commit | None:
    found = look_up(top, "merge-base", one, other)
    return find_commit(top, found) if found else None


def line_between(top: Path, older: Commit, newer: Commit) -> list[Commit]:
    """Returns the commits from `older` to `newer`, each a parent of the next.

    First parents are preferred.
    """
    descendants = _log(top, "--ancestry-path", f"{older.hash}..{newer.hash}")
    by_hash = {commit.hash: commit for commit in (older, *descendants)}
    if newer.hash not in by_hash:
        advice = " This clone is shallow: try `git fetch --unshallow`." if is_shallow(top) else ""
        raise UsageError(f"{older.short} is not an ancestor of {newer.short}.{advice}")
    line = [newer]
    while line[-1].hash != older.hash:
        line.append(next(by_hash[each] for each in line[-1].parents if each in by_hash))
    return line[::-1]


def _log(top: Path, *arguments: str) -> list[Commit]:
    listing = git(top, "log", "-z", "--no-show-signature", "--format=%H%n%P%n%s", *arguments, "--")
    entries = (entry.split("\n", 2) for entry in listing.split("\0") if entry)
    return [Commit(name, tuple(parents.split()), subject) for name, parents, subject in entries]


def _run(
    folder: Path, *arguments: str, stdin: str = "", variables: dict[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    settings = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]
    try:
        return subprocess.run(
            ["git", "--no-optional-locks", *settings, "-C", str(folder), *arguments],
            capture_output=True,
            input=os.fsencode(stdin),
            # Some messages are recognised by their words.
            env=os.environ | {"LANGUAGE": "C"} | (variables or {}),
        )
    except FileNotFoundError:
        raise GitMissing("comparing revisions needs git, which is not on the PATH") from None


def _output(done: subprocess.CompletedProcess[bytes]) -> str:
    return os.fsdecode(done.stdout).removesuffix("\n")


def _failure(done: subprocess.CompletedProcess[bytes], arguments: tuple[str, ...]) -> GitFailed:
    said = os.fsdecode(done.stderr).strip().removeprefix("fatal: ")
    silent = f"git {' '.join(arguments)} exited with code {done.returncode}"
    return GitFailed(redact(said or silent))  # git quotes a remote's address, token and all
