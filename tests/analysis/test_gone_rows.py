"""Why a stored run lacks a row, and whether `compare` blames the change for it."""

import pytest
from helpers.harness import orchestrator
from helpers.repositories import commit, verdicts
from helpers.sample_rows import make_run

from orchestrator.analysis.history import gone_rows

SUITE = """\
import os
import library
from orchestrator import benchmark

@benchmark(params={"size": library.SIZES})
def work(b, size):
    if size in library.UNSUPPORTED or str(size) == os.environ.get("TOO_LARGE"):
        b.skip("not supported")
    b.timed(lambda: size)
"""
LIBRARY = "SIZES, UNSUPPORTED = {}, {}\n"
GONE = "g/work/size=2/steady"


def record(folder, *flags, **options):
    output = f"--output={folder}/history.jsonl"
    orchestrator("run", "--quick", output, *flags, cwd=folder, **options)
    return "compare", folder / "history.jsonl", folder / "history.jsonl", "--advisory=all"


@pytest.fixture
def project(tmp_path):
    files = {"library.py": LIBRARY.format([1, 2], []), "benchgroups/g.py": SUITE}
    commit(tmp_path, files | {"benchgroups/_helper.py": "", ".gitignore": "*.jsonl"})
    record(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("edit", "flags", "code", "reason"),
    [
        ({}, [], "vanished", "only BASE has it, though"),
        ({"library.py": LIBRARY.format([1, 2], [2])}, [], "vanished", "skipped: not supported,"),
        ({"benchgroups/_helper.py": "# edited"}, [], "removed", "source was edited"),
        ({}, ["--filter=work"], "removed", "selected other rows"),
    ],
)
def test_the_verdict_says_why_a_row_is_gone(project, edit, flags, code, reason):
    commit(project, {"library.py": LIBRARY.format([1], [])} | edit)
    rows, _ = verdicts(*record(project, *flags), cwd=project, expect=3 if code == "vanished" else 0)
    assert rows[GONE]["code"] == code and reason in rows[GONE]["reason"]


@pytest.mark.parametrize(("sizes", "exit_code"), [([1], 3), ([1, 2], 0)])
def test_confirming_clears_a_row_that_the_change_did_not_drop(project, sizes, exit_code):
    commit(project, {"library.py": LIBRARY.format(sizes, [0])})
    command = record(project, env={"TOO_LARGE": "2"})
    verdicts(*command, cwd=project, expect=3)
    rows, _ = verdicts(*command, "--confirm", "--budget=0.01", cwd=project, expect=exit_code)
    assert rows[GONE]["code"] == ("vanished" if exit_code else "removed")


def stored(*names, scope=None, **fields):
    source = {"suite": None, "file": "g.py", "line": 1, "digest": ""}
    run = make_run(*({"benchmark": name} for name in names), source=source, **fields)
    usual = {"selection": "", "shards": 1, "rows": len(run), "skipped": {}, "unavailable": {}}
    run[0]["run_scope"] = usual | {"sources": {"g.py": "", "s.py": ""}} | (scope or {})
    return run


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ({}, {}, None),
        ({"script": "s.py"}, {"script": "s.py"}, None),
        ({}, {"commit": "a"}, "same code"),
        ({}, {"commit": "a", "dirty": True}, None),
        ({}, {"scope": {"shards": 2}}, "only a part"),
        ({}, {"scope": {"rows": 2}}, "only a part"),
        ({}, {"scope": {"sources": {}}}, "no row from its file"),
        ({}, {"run_failures": 1}, "failed"),
        ({}, {"environment": {"cpu": "other"}}, "other hardware"),
        (*({"environment": {"versions": {"torch": each}}} for each in "12"), "versions of torch"),
        ({"script": "s.py", "measure": "compile"}, {}, "differ from run to run"),
        ({"script": "s.py", "params": {"free": 1}}, {"script": "s.py"}, "differ from run to run"),
    ],
)
def test_only_the_code_under_test_is_blamed(before, after, reason):
    last = stored("kept", "gone", commit="a", **before)
    (found,) = gone_rows.findings(last[1:], last, stored("kept", **{"commit": "b"} | after))
    assert found.gap == ("removed" if reason else "vanished")
    assert (reason or "source is the same") in found.remarks[0]


def test_a_row_that_needs_what_the_machine_lacks_is_not_blamed():
    last = stored("kept", "gone", commit="a")
    run = stored("kept", commit="b", scope={"unavailable": {last[1]["id"]: "needs a GPU"}})
    (found,) = gone_rows.findings(last[1:], last, run)
    assert (found.gap, found.remarks) == ("removed", ("skipped: needs a GPU",))
