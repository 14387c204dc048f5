"""Makes the sides of a comparison: checks each version out, builds it and finds its suite."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import UsageError
from orchestrator.planning import project, scripts, search_paths
from orchestrator.planning.project import Project
from orchestrator.planning.selection import Selection
from orchestrator.process import building, scratch
from orchestrator.protocol.cases import CHECKOUT_VARIABLE, WORKING_TREE_VARIABLE
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Activity
from orchestrator.runner.side import Side
from orchestrator.vcs import checkouts, repository, symlinks
from orchestrator.vcs.checkouts import Checkout
from orchestrator.vcs.repository import Commit
from orchestrator.workflows.live.builds import cache, preflight, running
from orchestrator.workflows.live.builds.kept_tree import KeptTree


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


def require_something_to_compare(workspace: Workspace, selection: Selection) -> None:
    """Refuses to judge a project by the shipped suite, unless the user seems to mean that.

    That suite calls none of an ordinary project's code, so it would pass any change. A project
    that is built may be torch or Triton itself.
    """
    own = workspace.project
    if own.has_own_suite or selection.groups or selection.filters or workspace.build:
        return
    if not scripts.plan(own, selection, Path.cwd()).scripts:
        raise UsageError(
            f"there is nothing to measure: {own.root} has no benchgroups folder, and no `scripts` "
            "under [tool.orchestrator] in a pyproject.toml. Say what to run, as in "
            "--script bench.py or --script '-m pytest'. For the shipped suite, name a --group."
        )


class _Copy(NamedTuple):
    """A side's files, before they are built."""

    commit: Commit | None
    python: str
    folder: Path
    places: frozenset[Path]
    links: list[Path]  # from its top, as are the keys of `repointed`
    repointed: dict[Path, Path]

    @property
    def name(self) -> str:
        return self.commit.short if self.commit else "the working tree"


class SideMaker:
    def __init__(self, context: RunContext, workspace: Workspace) -> None:
        self._context, self._workspace = context, workspace
        self._kept: dict[Path, KeptTree] = {}  # by folder
        self._latest_copy: Path | None = None

    def make(self, commit: Commit | None, python: str = sys.executable) -> Side:
        """Checks out and builds a commit, or with None the working tree.

        The working tree is copied too: a build must not write into it, and the user may go on
        editing.
        """
        copy = self._copy(commit, python)
        self._build([(copy, None)])
        return self._side(copy, copy.folder)

    def make_pair(
        self,
        commits: Sequence[Commit | None],
        pythons: Sequence[str],
        selection: Selection,
        held: contextlib.ExitStack | None,
        has_overlay: bool = False,
    ) -> list[Side]:
        """Checks out BASE and NEW, and builds them together.

        With `held`, the builds are kept in the cache, and stay locked until that closes.
        """
        workspace = self._workspace
        copies = list(map(self._copy, commits, pythons))
        kept: list[KeptTree | None] = [None, None]
        if command := workspace.build:
            planned = scripts.plan(workspace.project, selection, Path.cwd()).scripts
            new, python = copies[1].folder, None if has_overlay else pythons[1]
            preflight.refuse_unrunnable(planned, self._root_in(new), new, python, command)
        if command and held:
            kept = [
                cache.claim(self._context, held, workspace.project.root, command, python, role)
                for python, role in zip(pythons, ("base", "next"), strict=True)
            ]
            self._kept |= {each.folder: each for each in kept if each}
        pairs = list(zip(copies, kept, strict=True))
        self._build(pairs)
        return [self._side(copy, (tree or copy).folder) for copy, tree in pairs]

    def rebuild(self, side: Side) -> None:
        """Builds the working tree's side again, after a file was saved."""
        assert side.checkout
        if not self._workspace.build:
            return
        if not (kept := self._kept.get(side.checkout.folder)):
            copy = _Copy(None, side.python, side.checkout.folder, frozenset(), [], {})
            self._build([(copy, None)])
            return
        copy, earlier = self._copy(None, side.python), self._latest_copy
        self._latest_copy = copy.folder
        try:
            self._build([(copy, kept)], doubts_failures=False)
            self._restore_unbuilt(copy, kept.folder)
        finally:
            if earlier:
                scratch.remove(earlier)

    def _copy(self, commit: Commit | None, python: str) -> _Copy:
        top, context = self._workspace.top, self._context
        doing = f"checking out {commit.short}" if commit else "copying the working tree"
        context.emit(Activity(doing))
        # Paths of one length, since even their size can move a process's memory and so its speed.
        folder = Path(tempfile.mkdtemp(prefix="tree-", dir=context.scratch)).resolve()
        if commit:
            checkouts.check_out(top, commit.hash, folder, context.say)
        else:
            checkouts.copy_working_tree(top, folder)
        files = list(checkouts.files_in(folder))
        links = list(filter(Path.is_symlink, files))
        repointed = symlinks.repoint(top, folder, links)
        self._root_in(folder).mkdir(parents=True, exist_ok=True)
        return _Copy(
            commit,
            python,
            folder,
            frozenset(each.relative_to(folder) for each in files),
            [each.relative_to(folder) for each in links],
            {link.relative_to(folder): place for link, place in repointed.items()},
        )

    def _build(
        self, copies: list[tuple[_Copy, KeptTree | None]], doubts_failures: bool = True
    ) -> None:
        """Runs the build command in each copy, or in its kept tree unless that is up to date."""
        context, top, command = self._context, self._workspace.top, self._workspace.build
        if not command:
            return
        jobs = []
        for copy, kept in copies:
            if kept and not kept.update(copy.folder, self._head(copy), self._own_files(copy)):
                kept.seal(is_built=True)
                context.say(f"using the kept build of {copy.name}")
                continue
            folder = (kept or copy).folder
            self._root_in(folder).mkdir(parents=True, exist_ok=True)
            variables = search_paths.for_checkout(top, folder, must_exist=False) | {
                "PYTHON": copy.python,
                "PATH": os.pathsep.join([str(Path(copy.python).parent), *os.get_exec_path()]),
            }
            log = context.diagnostics.folder / f"build-{copy.folder.name}.log"
            build = building.Build(command, copy.name, self._root_in(folder), variables, log)
            jobs.append(running.Job(build, kept))
        if jobs:
            context.emit(Activity(f"building {' and '.join(each.build.name for each in jobs)}"))
        try:
            running.build_all(jobs, context.say, doubts_failures)
        except building.BuildFailed:
            context.diagnostics.keep()
            raise

    def _head(self, copy: _Copy) -> str:
        """Gives the hash of a copy's HEAD, which a build may put into its version."""
        commit = copy.commit or repository.find_commit(self._workspace.top, "HEAD")
        return commit.hash if commit else ""

    def _own_files(self, copy: _Copy) -> list[Path]:
        """Gives the copy of the cache, if that lies in the working tree. It is no source."""
        top, folder = self._workspace.top, self._context.conditions.cache
        is_inside = folder and top in folder.resolve().parents
        return [copy.folder / folder.resolve().relative_to(top)] if folder and is_inside else []

    def _restore_unbuilt(self, copy: _Copy, folder: Path) -> None:
        repointed = {folder / link: place for link, place in copy.repointed.items()}
        symlinks.restore_unbuilt(self._workspace.top, repointed)

    def _root_in(self, folder: Path) -> Path:
        return folder / self._workspace.project.root.relative_to(self._workspace.top)

    def _side(self, copy: _Copy, folder: Path) -> Side:
        workspace, root = self._workspace, self._root_in(folder)
        self._restore_unbuilt(copy, folder)
        checkout = Checkout(
            folder,
            copy.commit.short if copy.commit else None,
            copy.places,
            symlinks.outward(workspace.top, folder, [folder / each for each in copy.links]),
            self._context.scratch.resolve(),
        )
        variables = search_paths.for_checkout(workspace.top, folder, must_exist=True)
        variables[CHECKOUT_VARIABLE] = str(folder)
        variables[WORKING_TREE_VARIABLE] = "" if workspace.build else str(workspace.top)
        copied = workspace.project._replace(root=root, suite=_suite(workspace, folder, root))
        is_unbuilt = not workspace.build
        side = Side(copy.name, copied, copy.python, tuple(variables.items()), is_unbuilt, checkout)
        return side._replace(working_tree=workspace.top)


def _suite(workspace: Workspace, folder: Path, root: Path) -> Path:
    """Gives the suite's folder for a checkout. In a revision older than the suite, it is absent."""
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
