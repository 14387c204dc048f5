"""Where the sides of `ab` come from, and that the user's repository is only read."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from helpers.harness import COMMAND, environment, orchestrator
from helpers.repositories import (
    BRIEF,
    COARSE,
    SUITE,
    bare_environment,
    commit,
    git,
    library,
    napping_project,
    ratio,
    write,
)


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_nothing_in_the_repository_changes_even_when_run_from_a_hook(tmp_path):
    project, witness = tmp_path / "project", tmp_path / "hook-ran"
    commit(project, {"template.txt": library(2), "benchgroups/naps.py": SUITE, "old.txt": ""})
    write(project, {"staged.txt": ""})
    git(project, "add", "staged.txt")
    (project / "old.txt").unlink()
    write(project, {"template.txt": "from untracked import *", "untracked.py": library(8)})
    hooks = dict.fromkeys(("post-checkout", "post-index-change"), f"#!/bin/sh\ntouch {witness}")
    write(tmp_path / "hooks", hooks)
    for name in hooks:
        (tmp_path / "hooks" / name).chmod(0o755)
    write(tmp_path, {"gitconfig": f"[core]\nhooksPath = {tmp_path / 'hooks'}"})
    variables = {"GIT_DIR": project / ".git", "GIT_INDEX_FILE": project / ".git" / "index"}
    variables["GIT_CONFIG_GLOBAL"] = tmp_path / "gitconfig"

    before = snapshot(project)
    build = "git rev-parse HEAD && cp template.txt library.py"
    assert ratio("HEAD", "--build", build, cwd=project, env=variables) > 2
    assert snapshot(project) == before
    assert not witness.exists()


@pytest.mark.slow
def test_a_project_in_a_subfolder_gets_its_submodule_as_each_side_pins_it(tmp_path):
    inner, top = tmp_path / "inner", tmp_path / "top"
    commit(inner, {"library.py": library(2)})
    commit(top, {"part/pyproject.toml": "", "part/benchgroups/naps.py": SUITE})
    git(top, "submodule", "add", inner, "part/src")
    commit(top, {})
    commit(top / "part" / "src", {"library.py": library(8)})
    assert ratio("HEAD", cwd=top / "part") > 2


@pytest.mark.slow
def test_an_editable_install_is_refused_and_the_advice_works(tmp_path):
    project = tmp_path / "project"
    napping_project(project, "python/")
    write(project, {"python/library.py": library(8)})
    python = bare_environment(tmp_path / "env", {"project.pth": str(project / "python")})
    flags = ("HEAD", "--base-python", python, "--new-python", python)

    done = orchestrator("ab", *flags, *BRIEF, cwd=project, expect=2)
    assert "same code" in done.stderr and "PYTHONPATH=python" in done.stderr
    advised = f"{environment()['PYTHONPATH']}:python"
    assert ratio(*flags, cwd=project, env={"PYTHONPATH": advised}) > 2


def test_an_editable_install_is_refused_though_only_a_later_row_imports_it(tmp_path):
    project = tmp_path / "project"
    first = "@benchmark\ndef first(b):\n    b.timed(lambda: 1)\n\n\n@benchmark"
    suite = SUITE.replace("import library\n", "").replace("@benchmark", first)
    suite = suite.replace("    b.timed(library", "    import library\n\n    b.timed(library")
    commit(project, {"python/library.py": library(2), "benchgroups/naps.py": suite})
    write(project, {"python/library.py": library(8)})
    python = bare_environment(tmp_path / "env", {"project.pth": str(project / "python")})
    flags = ("HEAD", "--base-python", python, "--new-python", python, *COARSE)
    assert "same code" in orchestrator("ab", *flags, cwd=project, expect=2).stderr


def test_an_ordinary_install_of_the_project_is_refused(tmp_path):
    napping_project(tmp_path / "project", "python/")
    python = bare_environment(tmp_path / "env", {"library.py": library(2)})
    flags = ("HEAD", "--base-python", python, "--new-python", python)
    done = orchestrator("ab", *flags, *BRIEF, cwd=tmp_path / "project", expect=2)
    assert "an installed copy" in done.stderr


def test_an_installed_module_with_a_private_name_is_refused(tmp_path):
    project = tmp_path / "project"
    files = {"library.py": "from _fast import *", "native/_fast.py": library(2)}
    commit(project, files | {"benchgroups/naps.py": SUITE})
    python = bare_environment(tmp_path / "env", {"_fast.py": library(2)})
    flags = ("HEAD", "--base-python", python, "--new-python", python)
    assert "PYTHONPATH=native" in orchestrator("ab", *flags, *BRIEF, cwd=project, expect=2).stderr


def test_a_module_that_git_ignores_is_missed_with_advice(tmp_path):
    commit(tmp_path, {".gitignore": "library.py", "benchgroups/naps.py": SUITE})
    write(tmp_path, {"library.py": library(2)})
    assert "--build" in orchestrator("ab", "HEAD", *BRIEF, cwd=tmp_path, expect=3).stderr


@pytest.mark.slow
def test_an_installed_submodule_serves_both_sides_until_it_changes(tmp_path):
    project = tmp_path / "project"
    commit(tmp_path / "inner", {"library.py": library(2)})
    commit(project, {"benchgroups/naps.py": SUITE})
    git(project, "submodule", "add", tmp_path / "inner", "vendor")
    commit(project, {})
    python = bare_environment(tmp_path / "env", {"library.py": library(2)})
    flags = ("HEAD", "--base-python", python, "--new-python", python)
    assert 0.5 < ratio(*flags, cwd=project) < 2

    write(project, {"vendor/library.py": library(8)})
    done = orchestrator("ab", *flags, *BRIEF, cwd=project, expect=2)
    assert "PYTHONPATH=vendor" in done.stderr


@pytest.mark.slow
def test_two_environments_need_no_git_and_a_copy_that_hides_both_is_refused(tmp_path):
    project = tmp_path / "project"
    write(project, {"benchgroups/naps.py": SUITE})
    old = bare_environment(tmp_path / "old", {"library.py": library(2)})
    new = bare_environment(tmp_path / "new", {"library.py": library(8)})
    flags = ("--base-python", old, "--new-python", new / "bin" / "python")
    assert ratio(*flags, cwd=project) > 2

    write(project, {"library.py": library(2)})
    assert "same code" in orchestrator("ab", *flags, *BRIEF, cwd=project, expect=2).stderr


def test_a_failed_build_shows_its_output_and_leaves_no_process(tmp_path):
    napping_project(tmp_path / "project")
    build = f"setsid sleep 600 & echo $! > {tmp_path / 'pid'}; echo no compiler; exit 7"
    flags = ("--build", build, "--diagnostics", tmp_path / "logs")
    done = orchestrator("ab", "HEAD", *BRIEF, *flags, cwd=tmp_path / "project", expect=3)
    assert "exited with code 7" in done.stderr and "  no compiler" in done.stderr
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_a_signal_during_a_build_ends_it_and_removes_the_checkouts(tmp_path):
    napping_project(tmp_path / "project")
    (scratch := tmp_path / "scratch").mkdir()
    os.mkfifo(started := tmp_path / "started")
    with subprocess.Popen(
        [*COMMAND, "ab", "HEAD", *BRIEF, "--build", f"echo $$ > {started}; exec sleep 600"],
        cwd=tmp_path / "project",
        env=environment(TMPDIR=scratch),
    ) as process:
        builders = started.read_text().split()
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert builders and not any(psutil.pid_exists(int(each)) for each in builders)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("revision", "advice"),
    [("mian", "Did you mean main?"), ("main..HEAD", "two arguments"), ("library.py", "`compare`")],
)
def test_an_unknown_revision_gets_advice(tmp_path, revision, advice):
    napping_project(tmp_path)
    assert advice in orchestrator("ab", revision, cwd=tmp_path, expect=2).stderr


@pytest.mark.slow
def test_a_shallow_clone_measures_what_it_has_and_explains_what_it_lacks(tmp_path):
    napping_project(tmp_path / "full")
    commit(tmp_path / "full", {"library.py": library(8)})
    git(tmp_path, "clone", "--depth=1", (tmp_path / "full").as_uri(), "shallow")
    shutil.rmtree(tmp_path / "full")
    clone = tmp_path / "shallow"
    assert "--unshallow" in orchestrator("ab", "HEAD~1", cwd=clone, expect=2).stderr
    write(clone, {"library.py": library(2)})
    assert ratio("HEAD", cwd=clone) < 0.5
