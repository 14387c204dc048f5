"""A checkout is written as the user's git would write it, and git's failures keep their words."""

import shutil

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.repositories import BRIEF, SUITE, commit, git, library, napping_project, ratio, write

RUN = ("run", "--quick", "--device", "cpu", "--output", "results.jsonl")


def damage(project, revision):
    name = git(project, "rev-parse", revision)
    path = project / ".git" / "objects" / name[:2] / name[2:]
    path.unlink()
    path.write_bytes(b"not an object")


@pytest.mark.parametrize("kept_in", ["config", "include", "conditional include"])
@pytest.mark.slow
def test_base_goes_through_the_repositorys_own_smudge_filter(tmp_path, kept_in):
    project = tmp_path / "100% project"
    napping_project(project)
    settings = '[filter "slow"]\nsmudge = sh .git/smudge\nclean = sed s/0.008/0.002/\n'
    own = {"smudge": "sed s/0.002/0.008/", "info/attributes": "library.py filter=slow"}
    write(project / ".git", own | {"filters": settings})
    condition = f'[includeIf "gitdir:{project}/"]\npath = {project}/.git/filters'
    write(tmp_path, {"global": condition if kept_in == "conditional include" else ""})
    with (project / ".git" / "config").open("a") as config:
        config.write({"config": settings, "include": "[include]\npath = filters"}.get(kept_in, ""))
    write(project, {"library.py": library(8)})
    assert 0.5 < ratio("HEAD", cwd=project, env={"GIT_CONFIG_GLOBAL": tmp_path / "global"}) < 2


@pytest.mark.slow
def test_base_gets_the_repositorys_line_endings(tmp_path):
    source = "import time\n\ndef nap():\n    time.sleep(0.008 if CRLF else 0.002)\n    return 1\n"
    source += "CRLF = bytes([13]) in open(__file__, 'rb').read()\n"
    commit(tmp_path, {"library.py": source, "benchgroups/naps.py": SUITE})
    git(tmp_path, "config", "core.autocrlf", "true")
    (tmp_path / "library.py").unlink()
    git(tmp_path, "checkout", "library.py")
    assert 0.5 < ratio("HEAD", cwd=tmp_path) < 2


@pytest.mark.parametrize("kind", ["smudge", "process"])
def test_a_failing_filter_is_shown_though_git_does_not_require_it(tmp_path, kind):
    napping_project(tmp_path)
    write(tmp_path, {".git/info/attributes": "library.py filter=secret"})
    git(tmp_path, "config", f"filter.secret.{kind}", "echo the key is missing >&2; false")
    done = orchestrator("ab", "HEAD", *BRIEF, cwd=tmp_path, expect=2)
    assert "the key is missing" in done.stderr


@pytest.mark.parametrize("damaged", ["HEAD~1", "HEAD~1:library.py"])
def test_a_corrupt_object_is_not_called_an_unknown_revision(tmp_path, damaged):
    first = napping_project(tmp_path)
    commit(tmp_path, {"library.py": library(8)})
    damage(tmp_path, damaged)
    for revision in (first, first[:10], "HEAD~1"):
        said = orchestrator("ab", revision, *BRIEF, cwd=tmp_path, expect=2).stderr
        assert "unable to unpack" in said and "no revision" not in said


def test_a_run_does_not_store_a_null_commit_because_git_failed(tmp_path):
    napping_project(tmp_path)
    foreign = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": 1, "GIT_CONFIG_GLOBAL": "/dev/null"}
    foreign["GIT_CONFIG_NOSYSTEM"] = 1
    for command in (RUN, ("ab", "HEAD")):
        done = orchestrator(*command, cwd=tmp_path, env=foreign, expect=2)
        assert "dubious ownership" in done.stderr
    damage(tmp_path, "HEAD")
    assert "unable to unpack" in orchestrator(*RUN, cwd=tmp_path, expect=2).stderr
    write(tmp_path, {".git/refs/heads/main": "nonsense"})
    assert "git cannot say" in orchestrator(*RUN, cwd=tmp_path, expect=2).stderr


def test_a_run_needs_no_git_no_repository_and_no_commit(tmp_path):
    napping_project(tmp_path)
    orchestrator(*RUN, cwd=tmp_path, env={"PATH": tmp_path})
    shutil.rmtree(tmp_path / ".git")
    orchestrator(*RUN, cwd=tmp_path)
    git(tmp_path, "init")
    orchestrator(*RUN, cwd=tmp_path)
    assert [row["commit"] for row in read_rows(tmp_path / "results.jsonl")] == [None] * 3
