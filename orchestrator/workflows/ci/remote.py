"""Fetches what a CI checkout lacks from origin."""

from pathlib import Path

from orchestrator.errors import UsageError
from orchestrator.vcs import repository
from orchestrator.vcs.repository import git


def fetch_branch(top: Path, branch: str) -> str | None:
    """Fetches a branch and returns its tip, or None if origin has no such branch."""
    return fetch_ref(top, f"refs/heads/{branch}")


def fetch_ref(top: Path, ref: str) -> str | None:
    if ref not in git(top, "ls-remote", "origin", ref).split():
        return None
    _fetch(top, ref)
    return git(top, "rev-parse", "FETCH_HEAD")


def ensure_commit(top: Path, commit: str) -> None:
    if not repository.find_commit(top, commit):
        _fetch(top, commit)


def merge_base(top: Path, commit: str, branch: str, tip: str | None = None) -> str:
    """Finds a commit's merge base with origin's branch, or with `tip` if that is given."""
    if repository.is_shallow(top):
        _fetch(top, commit, "--unshallow")
    if tip:
        ensure_commit(top, tip)
    elif (tip := fetch_branch(top, branch)) is None:
        raise UsageError(f"origin has no branch {branch}. --main-branch names the main one.")
    if (base := repository.merge_base(top, commit, tip)) is None:
        raise UsageError(f"{commit[:10]} shares no history with {branch}")
    return base.hash


def _fetch(top: Path, wanted: str, *options: str) -> None:
    git(top, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *options, "origin", wanted)
