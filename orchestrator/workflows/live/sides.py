"""Makes the sides of a comparison: checks each version out, builds it and finds its suite."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import UsageError
from orchestrator.planning import project, search_paths
from orchestrator.planning.project import Project
from orchestrator.planning.scripts import Script
from orchestrator.process import building
from orchestrator.protocol.cases import CHECKOUT_VARIABLE, WORKING_TREE_VARIABLE
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Activity
from orchestrator.runner.side import Side
from orchestrator.vcs import checkouts, repository, symlinks
from orchestrator.vcs.checkouts import Checkout
from orchestrator.vcs.repository import Commit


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


class SideMaker:
    def __init__(self, context: RunContext, workspace: Workspace) -> None:
        self._workspace, self._scratch = workspace, context.scratch
        self._emit, self._say, self._diagnostics = context.emit, context.say, context.diagnostics

    def make(self, commit: Commit | None, python: str = sys.executable) -> Side:
        """With no commit, of the working tree.

        That is copied too: a build must not write into it, and the user may go on editing.
        """
        workspace = self._workspace
        name = commit.short if commit else "the working tree"
        self._emit(Activity(f"{'checking out' if commit else 'copying'} {name}"))
        # Paths of one length, since even their size can move a process's memory and so its speed.
        folder = Path(tempfile.mkdtemp(prefix="tree-", dir=self._scratch)).resolve()
        if commit:
            checkouts.check_out(workspace.top, commit.hash, folder, self._say)
        else:
            checkouts.copy_working_tree(workspace.top, folder)
        files = list(checkouts.files_in(folder))
        links = list(filter(Path.is_symlink, files))
        turned = symlinks.repoint(workspace.top, folder, links)
        root = folder / workspace.project.root.relative_to(workspace.top)
        root.mkdir(parents=True, exist_ok=True)

        self.build(name, folder, root, python)
        symlinks.restore_unbuilt(workspace.top, turned)

        places = frozenset(file.relative_to(folder) for file in files)
        checkout = Checkout(
            folder,
            commit.short if commit else None,
            places,
            symlinks.outward(workspace.top, folder, links),
        )
        variables = search_paths.for_checkout(workspace.top, folder, must_exist=True)
        variables[CHECKOUT_VARIABLE] = str(folder)
        variables[WORKING_TREE_VARIABLE] = "" if workspace.build else str(workspace.top)
        copied = workspace.project._replace(root=root, suite=_suite(workspace, folder, root))
        side = Side(name, copied, python, tuple(variables.items()), not workspace.build, checkout)
        return side._replace(working_tree=workspace.top)

    def build(self, name: str, folder: Path, root: Path, python: str) -> None:
        workspace = self._workspace
        if workspace.build:
            self._emit(Activity(f"building {name}"))
            variables = search_paths.for_checkout(workspace.top, folder, must_exist=False) | {
                "PYTHON": python,
                "PATH": os.pathsep.join([str(Path(python).parent), *os.get_exec_path()]),
            }
            log = self._diagnostics.folder / f"build-{folder.name}.log"
            try:
                building.build(workspace.build, name, root, variables, log)
            except building.BuildFailed:
                self._diagnostics.keep()
                raise


def with_suite_of(other: Side, side: Side) -> Side:
    """It is copied, so that a path which a benchmark derives from __file__ leads to this side."""
    suite = other.project.suite
    if not (side.checkout and other.checkout and suite.is_relative_to(other.checkout.folder)):
        return side._replace(project=side.project._replace(suite=suite))
    if side.checkout is other.checkout:
        return side
    if not _holds_the_projects_code(other):
        suite = side.checkout.folder / suite.relative_to(other.checkout.folder)
        _copy_suite(other.project.suite, suite, side.checkout.folder)
    return side._replace(project=side.project._replace(suite=suite), has_lent_suite=True)


def lend_scripts(owner: Side, side: Side, scripts: list[Script]) -> None:
    for script in scripts if side.checkout else ():
        source, copy = (script.file_in(each.project.root) for each in (owner, side))
        if source and copy and source != copy and source.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)  # never write through a link
            shutil.copy(source, copy)


def _holds_the_projects_code(side: Side) -> bool:
    search_path = filter(None, dict(side.variables).get("PYTHONPATH", "").split(os.pathsep))
    roots = (side.project.root, side.project.root / "src", *map(Path, search_path))
    return any(root.is_relative_to(side.project.suite) for root in roots)


def _copy_suite(original: Path, copy: Path, checkout: Path) -> None:
    for path in reversed((copy, *copy.parents)):  # never write through a link
        if checkout in path.parents and (path.is_symlink() or path.is_file()):
            path.unlink()
    if copy.exists():
        shutil.rmtree(copy)
    if original.is_dir():
        shutil.copytree(original, copy, symlinks=True, copy_function=shutil.copy)


def _suite(workspace: Workspace, folder: Path, root: Path) -> Path:
    """It does not exist in a revision that is older than the benchmarks."""
    own = workspace.project.suite
    if not own.is_relative_to(workspace.top) or search_paths.is_installed(own):
        return own
    if not workspace.suite_is_named and not (folder / own.relative_to(workspace.top)).is_dir():
        try:
            if (moved := project.find(None, root).suite).is_relative_to(folder):
                return moved
        except UsageError:
            pass
    return folder / own.relative_to(workspace.top)
