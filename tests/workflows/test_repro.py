"""`repro` measures a stored row again, or says why it cannot."""

import json

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.repositories import commit, write

SUITE = """\
import os, random
from orchestrator import benchmark


@benchmark(params={"size": [1, 2], "name": ["a b"]})
def count(b, size, name):
    with open(os.environ["WITNESS"], "a") as witness:
        print(size, name, random.random(), file=witness)
    b.timed(lambda: size)
    b.baseline("rival")(lambda: size)
"""
ROW = "g/count/size=7/name=a%20b/steady"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("WITNESS", str(tmp_path / "witness"))
    folder = tmp_path / "project"
    commit(folder, {"elsewhere/g.py": SUITE})
    flags = ("--suite", "elsewhere", "--param", "size=7", "--seed", "11", "--device", "cpu")
    orchestrator("run", "--quick", *flags, cwd=folder)
    return folder


def test_repro_uses_the_rows_suite_parameters_and_seed_and_lists_what_differs(project):
    witness = project.parent / "witness"
    stored_inputs = set(witness.read_text().splitlines())
    witness.unlink()
    rows = read_rows(project / "results.jsonl")
    for row in rows:
        row["environment"] |= {"host": "elsewhere", "versions": {"python": "2.7"}}
    write(project, {"results.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})
    later = commit(project, {})

    output = orchestrator("repro", "results.jsonl", ROW, "--quick", cwd=project).stdout
    assert set(witness.read_text().splitlines()) == stored_inputs
    assert "fresh against stored: " in output
    assert f"commit: {rows[0]['commit'][:10]} -> {later[:10]}" in output
    assert "host: elsewhere -> " in output and "versions.python: 2.7 -> 3." in output
    assert "seed" not in output

    rival = orchestrator("repro", "results.jsonl", f"{ROW}@rival", "--quick", cwd=project).stdout
    assert rival.startswith(f"{ROW}@rival\n")


def test_repro_says_why_a_row_cannot_be_found_or_run(project):
    done = orchestrator("repro", "results.jsonl", ROW[:-1], cwd=project, expect=2)
    assert f"Did you mean {ROW}?" in done.stderr
    done = orchestrator("repro", "results.jsonl", ROW, "--run", "zz", cwd=project, expect=2)
    assert "holds no whole run zz" in done.stderr
    done = orchestrator("repro", project / "results.jsonl", ROW, cwd=project.parent, expect=2)
    assert "--suite" in done.stderr
    write(project, {"elsewhere/g.py": SUITE.replace("lambda: size", "lambda: 1 / 0")})
    flags = ("--diagnostics", project / "logs")
    done = orchestrator("repro", "results.jsonl", ROW, *flags, cwd=project, expect=3)
    assert "ZeroDivisionError" in done.stderr and not done.stdout
