"""Finds the suite and the project around it, and says which commit that is."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import UsageError
from orchestrator.planning import settings
from orchestrator.vcs.repository import GitFailed, GitMissing, find_commit, git, is_in_a_repository

SHIPPED_SUITE = Path(__file__).resolve().parents[2] / "benchgroups"
_ROOT_MARKERS = ("pyproject.toml", "setup.py", ".git")


class Project(NamedTuple):
    root: Path
    suite: Path
    has_own_suite: bool = True


class Revision(NamedTuple):
    commit: str | None
    subject: str
    dirty: bool


_NO_REVISION = Revision(None, "", False)


def find(suite: Path | None, here: Path) -> Project:
    """Returns the project of the suite that was named, or else of the folder `here`."""
    here = here.resolve()
    root = root_above(here) or here
    usual = (folder / "benchgroups" for folder in (here, root))
    suite = suite or _configured_suite(root) or next(filter(Path.is_dir, usual), None)
    if suite is None:
        return Project(root, SHIPPED_SUITE, has_own_suite=False)
    suite = (here / suite).resolve()
    if not suite.is_dir():
        raise UsageError(f"the suite {suite} is not a folder")
    return Project(root_above(suite) or suite.parent, suite)


def groups(suite: Path) -> dict[str, list[str]]:
    """Returns each group's files, relative to the suite."""
    found: dict[str, list[str]] = {}
    for entry in sorted(suite.iterdir()):
        files = sorted(entry.rglob("*.py")) if entry.is_dir() else [entry]
        for file in (file.relative_to(suite) for file in files if file.suffix == ".py"):
            names = file.parts[:-1] if file.name == "__init__.py" else file.parts
            if names and not any(name.startswith(("_", ".")) for name in names):
                found.setdefault(entry.name.removesuffix(".py"), []).append(str(file))
    return found


def helpers(suite: Path) -> list[Path]:
    """Returns the suite's files whose relative path has a part that starts with an underscore."""
    files = (each.relative_to(suite) for each in suite.rglob("*.py"))
    return sorted(each for each in files if any(part.startswith("_") for part in each.parts))


def revision(project: Project) -> Revision:
    """Returns the project's commit, and whether its tree is dirty.

    There is no commit outside a repository, before the first one, or without git.
    """
    try:
        return _revision(project.root)
    except GitMissing:
        if any((up / ".git").exists() for up in (project.root, *project.root.parents)):
            print("warning: git is not on the PATH, so rows will have no commit", file=sys.stderr)
        return _NO_REVISION
    except GitFailed as error:
        raise GitFailed(f"git cannot say which commit {project.root} is at: {error}") from None


def _revision(root: Path) -> Revision:
    """Asks git for the revision.

    Untracked files make a tree dirty only if they are Python, so results and logs do not.
    """
    if not is_in_a_repository(root):
        return _NO_REVISION
    if not (head := find_commit(root, "HEAD")):
        git(root, "symbolic-ref", "HEAD")  # fails if the branch is damaged, and not merely new
        return _NO_REVISION
    changed = git(root, "status", "--porcelain", "-uno", "--", ":/", ":!*.jsonl")
    added = git(root, "ls-files", "--others", "--exclude-standard", "--", "*.py")
    subject = os.fsencode(head.subject).decode(errors="replace").strip()
    return Revision(head.hash, subject, bool(changed or added))


def root_above(folder: Path) -> Path | None:
    """Returns the nearest folder, this one or above, that looks like a project's root."""
    candidates = (folder, *folder.parents)
    return next((up for up in candidates if any((up / m).exists() for m in _ROOT_MARKERS)), None)


def _configured_suite(root: Path) -> Path | None:
    suite: str | None = settings.read(root).get("suite")
    if suite and not (root / suite).is_dir():
        raise UsageError(f"{root / 'pyproject.toml'}: the suite {root / suite} is not a folder")
    return root / suite if suite else None
