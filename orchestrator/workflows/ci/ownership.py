"""Lets git read a job's checkout that belongs to another user, as it does in most containers.

Git refuses such a repository because its settings can run programs. A job runs the checkout's code
in any case. actions/checkout makes the same exception, but only for the length of its own step.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.vcs.repository import GitFailed, git

_GLOBAL_SETTINGS = "GIT_CONFIG_GLOBAL"


@contextmanager
def checkout_trusted() -> Iterator[None]:
    """Has git trust the job's checkout, in this process and its children.

    No settings file of the user's is changed.
    """
    if not (top := _job_checkout()) or not _is_refused(top):
        yield
        return
    print(f"{top} belongs to another user; git will trust it for this step", file=sys.stderr)
    before = os.environ.get(_GLOBAL_SETTINGS)
    # A file, since older gits, such as Ubuntu 22.04's, take safe.directory from nowhere else.
    with tempfile.TemporaryDirectory() as scratch:
        settings = Path(scratch, "gitconfig")
        for usual in _global_settings(before):
            _add(settings, "include.path", usual.absolute())
        _add(settings, "safe.directory", top)
        os.environ[_GLOBAL_SETTINGS] = str(settings)
        try:
            for submodule in _submodules(top):
                _add(settings, "safe.directory", submodule)
            yield
        finally:
            if before is None:
                del os.environ[_GLOBAL_SETTINGS]
            else:
                os.environ[_GLOBAL_SETTINGS] = before


def _job_checkout() -> Path | None:
    """Finds the job's repository, but none above its folder, where anyone might have put one."""
    here = Path.cwd()
    named = os.environ.get("GITHUB_WORKSPACE") or os.environ.get("BUILDKITE_BUILD_CHECKOUT_PATH")
    workspace = Path(named or here).resolve()
    folders = (here, *(up for up in here.parents if up.is_relative_to(workspace)))
    return next((folder for folder in folders if (folder / ".git").exists()), None)


def _is_refused(top: Path) -> bool:
    try:
        git(top, "rev-parse", "--git-dir")
    except GitFailed as error:
        return "safe.directory" in str(error)  # the words around it differ between versions
    return False


def _global_settings(named: str | None) -> list[Path]:
    """Gives the files that git reads as global settings when its variable has this value."""
    if named is not None:
        return [Path(named)] if named else []
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return [folder / "git" / "config", Path.home() / ".gitconfig"]


def _submodules(top: Path) -> list[Path]:
    if not (top / ".gitmodules").exists():
        return []
    listing = git(top, "submodule", "--quiet", "foreach", "--recursive", "pwd -P")
    return [Path(line) for line in listing.splitlines()]


def _add(settings: Path, key: str, value: Path) -> None:
    git(settings.parent, "config", "--file", str(settings), "--add", key, str(value))
