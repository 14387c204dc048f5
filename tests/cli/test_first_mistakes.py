"""What a new user is told after the usual first mistakes."""

import re
import shlex

import pytest
from helpers.harness import orchestrator
from helpers.repositories import commit, git, verdicts, write

TIMER = """
import time

def do_bench(fn):
    start = time.perf_counter()
    fn()
    return time.perf_counter() - start

do_bench(lambda: sum(range(100)))
"""


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["ab", "main"], "there is nothing to measure"),
        (["watch"], "there is nothing to measure"),
        (["ab", "main", "--group", "latncy"], "Did you mean latency?"),
        (["ab", "main", "--scrpt", "bench/sums.py"], "Did you mean --script?"),
        (["ab", "main", "bench/sums.py"], "Name a script with --script"),
        (["ab", "main", "--script", "bench"], "a glob such as 'bench/*.py'"),
        (["ab", "main", "--script", "pytest tests"], "--script '-m pytest'"),
        (["ab", "main", "--script", "sums.py"], "there is no script sums.py in /"),
    ],
)
def test_a_comparison_that_names_no_benchmark_says_how_to_name_one(tmp_path, arguments, advice):
    commit(tmp_path, {"bench/sums.py": TIMER})
    assert advice in orchestrator(*arguments, cwd=tmp_path, expect=2).stderr


def test_a_repository_with_no_commit_is_told_to_make_one(tmp_path):
    git(tmp_path, "init")
    assert "commit your files first" in orchestrator("ab", "HEAD", cwd=tmp_path, expect=2).stderr


def test_a_script_that_base_lacks_is_said_to_be_compared_with_nothing(tmp_path):
    commit(tmp_path, {"README.md": ""})
    write(tmp_path, {"sums.py": TIMER})
    command = ("ab", "main", "--script", "sums.py", "--quick", "--threshold", "1000%")
    assert "has no sums.py, so its rows" in orchestrator(*command, cwd=tmp_path).stderr


def test_same_suite_lends_a_script_that_base_lacks_so_a_wrong_result_fails(tmp_path):
    commit(tmp_path, {"lib.py": "SIZE = 100"})
    script = "import lib\n" + TIMER.replace("100", "lib.SIZE")
    write(tmp_path, {"sums.py": script, "lib.py": "SIZE = 99"})
    command = ("ab", "main", "--script", "sums.py", "--quick", "--same-suite")
    rows, done = verdicts(*command, cwd=tmp_path, expect=3)
    assert [row["fails"] for row in rows.values()] == [True]
    assert "has no sums.py" not in done.stderr
    printed = re.search(r"repeat: +python -m orchestrator (.*)", done.stderr)[1]
    orchestrator(*shlex.split(printed), cwd=tmp_path, expect=3)
