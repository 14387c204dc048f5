"""`--same-suite`: copies one side's benchmarks, scripts and tests into the other's checkout."""

import os
import shutil
from pathlib import Path

from orchestrator.planning.scripts import Script
from orchestrator.protocol.programs import is_test_code
from orchestrator.runner.side import Side
from orchestrator.vcs import checkouts
from orchestrator.workflows.live.links import clear_the_way


def with_suite_of(other: Side, side: Side) -> Side:
    """Returns `side` with the other's benchmarks.

    They are copied, so that a path which a benchmark derives from __file__ leads to this side.
    """
    suite = other.project.suite
    if not (side.checkout and other.checkout and suite.is_relative_to(other.checkout.folder)):
        return side._replace(project=side.project._replace(suite=suite))
    if side.checkout is other.checkout:
        return side
    if not _holds_the_projects_code(other):
        suite = side.checkout.folder / suite.relative_to(other.checkout.folder)
        _copy_suite(other.project.suite, suite, side.checkout.folder)
    return side._replace(project=side.project._replace(suite=suite), has_lent_suite=True)


def lend_scripts(owner: Side, side: Side, lent: list[Script]) -> None:
    """Copies the owner's scripts into the side's checkout, with its tests if they run any."""
    if not side.checkout:
        return
    for script in lent:
        source, copy = (script.file_in(each.project.root) for each in (owner, side))
        if source and copy and source != copy and source.is_file():
            _lend_file(source, copy)
        runs_tests = script.words[:2] == ("-m", "pytest") or is_test_code(script.words[0])
        if runs_tests and owner.project.root != side.project.root:
            _lend_tests(owner.project.root, side.project.root)


def _lend_tests(root: Path, borrower: Path) -> None:
    """Copies every test and conftest.py, and the helpers and data in folders of tests."""
    for file in checkouts.files_in(root):
        name = file.relative_to(root)
        is_linked = any((borrower / up).is_symlink() for up in name.parents)
        if is_test_code(name.as_posix()) and file.is_file() and not is_linked:
            _lend_file(file, borrower / name)


def _lend_file(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.unlink(missing_ok=True)  # never write through a link
    shutil.copy(source, copy)


def _holds_the_projects_code(side: Side) -> bool:
    search_path = filter(None, dict(side.variables).get("PYTHONPATH", "").split(os.pathsep))
    roots = (side.project.root, side.project.root / "src", *map(Path, search_path))
    return any(root.is_relative_to(side.project.suite) for root in roots)


def _copy_suite(original: Path, copy: Path, checkout: Path) -> None:
    clear_the_way(copy, checkout)
    if copy.exists():
        shutil.rmtree(copy)
    if original.is_dir():
        shutil.copytree(original, copy, symlinks=True, copy_function=shutil.copy)
