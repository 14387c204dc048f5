"""--affected cuts a suite of tests, and any other program, to what a change reaches."""

import json

import pytest
from helpers.harness import orchestrator
from helpers.repositories import COARSE, commit, library, write

LIBRARY = """\
import functools

SCALE = 2

def double(x):
    return x * SCALE

def square(x):
    return x * x

def size():
    return 8

def name():
    return "library"

@functools.cache
def offset():
    return 1

def raised(x):
    return x + offset()

def lowered(x):
    return x - offset()

def spare():
    return 0
"""
TESTS = """\
import pytest, torch, library

@pytest.fixture(scope="module")
def x():
    return torch.ones(library.size())

def test_name():
    assert library.name() == "library"
""" + "".join(
    f"\ndef test_{name}(x):\n    assert library.{name}(x).shape == x.shape\n"
    for name in ("double", "square", "raised", "lowered")
)
ALL = ["double", "square", "raised", "lowered"]


def affected(project, script, expect=0):
    words = ("ab", "HEAD", "--script", script, "--affected", "--cache=../kept", "--device=cpu")
    done = orchestrator(*words, *COARSE, "--format=json", cwd=project, expect=expect)
    return json.loads(done.stdout), "running" in done.stderr.replace("running on", "")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = tmp_path_factory.mktemp("recorded") / "project"
    commit(project, {"library.py": LIBRARY, "test_it.py": TESTS, ".gitignore": "*.jsonl"})
    words = ("--script", "-m pytest", "--cache=../kept", "--device=cpu", "--quick")
    orchestrator("run", *words, cwd=project)
    return project


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "measured", "exit_code"),
    [
        ("return 0", "return 1", None, 0),
        ("SCALE = 2", "SCALE = 3", ["double"], 0),
        ("return 1", "return 2", ["raised", "lowered"], 0),  # which only the first of them ran
        ("return 8", "return 9", ALL, 0),
        ('return "library"', 'return "other"', ["name"], 3),  # which had no row
        ("def test_name", "def test_new():\n    assert 0\ndef test_name", ["new"], 3),
        ("def test_name", "def setup_function():\n    pass\ndef test_name", ALL, 0),
    ],
)
def test_only_the_tests_that_a_change_reaches_are_run(recorded, old, new, measured, exit_code):
    files = {"library.py": LIBRARY, "test_it.py": TESTS}
    write(recorded, {name: text.replace(old, new) for name, text in files.items()})
    found, is_started = affected(recorded, "-m pytest", exit_code)
    assert [row["benchmark"].removeprefix("test_") for row in found["rows"]] == (measured or [])
    assert is_started == bool(measured)
    assert ("library.py::spare" in found["unreached"]) == (not measured)


def test_a_program_is_started_only_if_the_change_reaches_it(tmp_path):
    bench = "import library, time\nfor _ in range(4):\n"
    bench += "    t = time.time()\n    library.nap()\n    time.time() - t\n"
    project, spare = tmp_path / "project", "\ndef spare():\n    return {}\n"
    commit(project, {"bench.py": bench, "library.py": library(2) + spare.format(0)})
    words = ("--script", "bench.py", "--cache=../kept", "--device=cpu", "--quick")
    orchestrator("run", *words, "--output", tmp_path / "rows.jsonl", cwd=project)

    write(project, {"library.py": library(2) + spare.format(1)})
    found, is_started = affected(project, "bench.py")
    assert (found["unaffected"], is_started) == (["bench/nap/steady"], False)

    write(project, {"library.py": library(20) + spare.format(0)})
    assert affected(project, "bench.py", expect=1)[0]["rows"][0]["code"] == "slower"
