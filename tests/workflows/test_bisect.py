"""`bisect` finds the commit that made a row slower, and steps over broken ones."""

import json

import pytest
from helpers.harness import orchestrator
from helpers.repositories import COARSE, ROW, commit, git, library, napping_project
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.analysis.paired.bisection import narrow


def bisect(folder, good, *flags, expect=1):
    logs = ("--diagnostics", folder / ".git" / "logs")
    flags = ("--filter", ROW, *COARSE, *logs, *flags)
    return orchestrator("bisect", good, "HEAD", *flags, cwd=folder, expect=expect)


@settings(derandomize=True, database=None)
@given(st.data(), st.integers(2, 200))
def test_the_answer_brackets_the_culprit_with_only_broken_commits_between(data, count):
    culprit = data.draw(st.integers(1, count - 1))
    broken = data.draw(st.sets(st.integers(0, count))) - {0, count - 1}
    asked = []

    def is_slow(index):
        asked.append(index)
        return None if index in broken else index >= culprit

    fast, slow = narrow(count, is_slow)
    assert fast < culprit <= slow
    assert set(range(fast + 1, slow)) <= broken and not {fast, slow} & broken
    assert len(asked) == len(set(asked))
    assert broken or len(asked) <= (count - 1).bit_length()


@pytest.mark.slow
def test_bisect_steps_over_a_broken_commit_and_into_a_merged_branch(tmp_path):
    good = napping_project(tmp_path)
    git(tmp_path, "switch", "--create", "feature")
    culprit = commit(tmp_path, {"library.py": library(8)})
    commit(tmp_path, {"feature.txt": ""})
    git(tmp_path, "switch", "main")
    git(tmp_path, "merge", "--no-ff", "--no-edit", "feature")
    broken = commit(tmp_path, {"library.py": library(8, result=2)})
    commit(tmp_path, {"library.py": library(8)})
    commit(tmp_path, {})

    found = json.loads(bisect(tmp_path, good, "--format", "json").stdout)
    assert (found["first_slow"], found["confirmed"]) == (culprit, True)
    assert [step["commit"] for step in found["steps"] if step["result"] == "skipped"] == [broken]
    assert f"ab {good[:10]} {culprit[:10]}" in found["rows"][0]["command"]


@pytest.mark.slow
def test_a_broken_commit_beside_the_culprit_leaves_it_ambiguous(tmp_path):
    good = napping_project(tmp_path)
    unbuilt = commit(tmp_path, {"library.py": "def ("}, "Half [red]done")
    slow = commit(tmp_path, {"library.py": library(8)})
    output = bisect(tmp_path, good, "--build", '"$PYTHON" -B library.py').stdout
    assert "its build failed" in output
    assert f"is one of:\n  {unbuilt} Half [red]done\n  {slow} Change\n" in output


def test_with_no_slowdown_no_commit_is_blamed(tmp_path):
    good = napping_project(tmp_path)
    commit(tmp_path, {})
    assert "nothing to bisect" in bisect(tmp_path, good, expect=0).stdout


def test_ends_in_the_wrong_order_are_refused(tmp_path):
    napping_project(tmp_path)
    commit(tmp_path, {})
    done = orchestrator("bisect", "HEAD", "HEAD~1", "--filter", ROW, cwd=tmp_path, expect=2)
    assert "is not an ancestor" in done.stderr
