"""Makes the sides of a comparison: checks each version out, builds it and finds its suite."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import UsageError
from orchestrator.process import building, checkouts, project, repository
from orchestrator.process.project import Project
from orchestrator.process.repository import Commit
from orchestrator.runner.lab import Lab
from orchestrator.runner.trial import Side


class Workspace(NamedTuple):
    """The user's own files, and how to make a copy of them fit to measure."""

    project: Project
    top: Path  # of the repository
    suite_is_named: bool  # so each revision's pyproject.toml has no say
    build: str | None


def find_workspace(suite: Path | None, build: str | None) -> Workspace:
    here = Path.cwd()
    found = project.find(suite, here)
    top = repository.top_of(found.root, here)
    if not found.root.is_relative_to(top):  # a suite that is kept outside the repository
        found = found._replace(root=project.find(None, here).root)
    return Workspace(found, top, suite is not None, build)


def make_side(lab: Lab, workspace: Workspace, commit: Commit | None, python: str) -> Side:
    """With no commit, of the working tree.

    That is copied too: a build must not write into it, and the user may go on editing.
    """
    name = commit.short if commit else "the working tree"
    lab.progress.doing(f"{'checking out' if commit else 'copying'} {name}")
    # Paths of one length, since even their size can move a process's memory and so its speed.
    folder = Path(tempfile.mkdtemp(prefix="tree-", dir=lab.scratch)).resolve()
    if commit:
        checkouts.check_out(workspace.top, commit.hash, folder, lab.progress.say)
    else:
        checkouts.copy_working_tree(workspace.top, folder)
    root = folder / workspace.project.root.relative_to(workspace.top)
    root.mkdir(parents=True, exist_ok=True)

    if workspace.build:
        lab.progress.doing(f"building {name}")
        variables = _search_path(workspace.top, folder, must_exist=False) | {
            "PYTHON": python,
            "PATH": os.pathsep.join([str(Path(python).parent), *os.get_exec_path()]),
        }
        log = lab.diagnostics / f"build-{folder.name}.log"
        try:
            building.build(workspace.build, name, root, variables, log)
        except building.BuildFailed:
            lab.keeps_diagnostics = True
            raise
    suite = _suite(workspace, folder, root)
    variables = _search_path(workspace.top, folder, must_exist=True)
    copied = workspace.project._replace(root=root, suite=suite)
    return Side(name, copied, python, tuple(variables.items()), not workspace.build)


def checkout_of(workspace: Workspace, side: Side) -> Path:
    depth = len(workspace.project.root.relative_to(workspace.top).parts)
    return (side.project.root / "_").parents[depth]


def with_suite_of(other: Side, side: Side) -> Side:
    return side._replace(project=side.project._replace(suite=other.project.suite))


def is_installed(path: Path) -> bool:
    return any(part in ("site-packages", "dist-packages") for part in path.parts)


def _suite(workspace: Workspace, folder: Path, root: Path) -> Path:
    """It does not exist in a revision that is older than the benchmarks."""
    own = workspace.project.suite
    if not own.is_relative_to(workspace.top) or is_installed(own):
        return own
    if not workspace.suite_is_named and not (folder / own.relative_to(workspace.top)).is_dir():
        try:
            if (moved := project.find(None, root).suite).is_relative_to(folder):
                return moved
        except UsageError:
            pass
    return folder / own.relative_to(workspace.top)


def _search_path(top: Path, folder: Path, must_exist: bool) -> dict[str, str]:
    """PYTHONPATH, with each entry in the working tree turned to the same place in the checkout."""
    entries = []
    for text in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        entry = Path(text).resolve()
        if entry.is_relative_to(top) and not is_installed(entry):
            twin = folder / entry.relative_to(top)
            entry = twin if twin.exists() or not must_exist else entry
        entries.append(str(entry))
    return {"PYTHONPATH": os.pathsep.join(entries)} if entries else {}
