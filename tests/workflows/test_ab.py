"""What `ab` concludes."""

import shlex

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.repositories import (
    BRIEF,
    COARSE,
    ROW,
    SUITE,
    commit,
    library,
    napping_project,
    verdicts,
    write,
)

HEADER = "import time\nfrom orchestrator import benchmark\n"


def napping(name, milliseconds=2, options="", body="pass", result=1):
    return f"""
@benchmark({options})
def {name}(b):
    {body}
    b.timed(lambda: time.sleep({milliseconds / 1000}) or {result})
    b.reference(lambda: 1)
"""


def test_each_row_gets_its_verdict_and_a_regression_prints_a_command_that_repeats_it(tmp_path):
    def suite(**times):
        rival = "b.baseline('rival')(lambda: 1)"
        return HEADER + "".join(napping(name, ms, body=rival) for name, ms in times.items())

    project = tmp_path / "my projé"
    commit(project, {"benchgroups/g.py": suite(slower=2, faster=8, same=2, gone=2)})
    write(project, {"benchgroups/g.py": suite(slower=8, faster=2, same=2, fresh=2)})
    rows, _ = verdicts("ab", "main", *COARSE, "--output", "kept.jsonl", cwd=project, expect=1)

    assert {row["benchmark"]: row["verdict"] for row in rows.values()} == {
        "slower": "regressed",
        "faster": "improved",
        "same": "unchanged",
        "gone": "removed",
        "fresh": "added",
    }
    assert len(rows) == 5, "no baseline was named"
    slower = rows["g/slower/steady"]
    assert 1 < slower["interval"][0] < slower["ratio"] < slower["interval"][1]
    assert "the benchmark's own source changed: g.py" in slower["explanations"]
    kept = read_rows(project / "kept.jsonl")
    assert sorted(row["benchmark"] for row in kept) == ["faster", "fresh", "same", "slower"]
    assert all(row["dirty"] and row["source"]["suite"] == "benchgroups" for row in kept)

    command = shlex.split(slower["command"])[3:]
    again, _ = verdicts(*command, "--accept", "slower", cwd=project)
    assert [(row["verdict"], row["accepted"]) for row in again.values()] == [("regressed", True)]


@pytest.mark.slow
def test_a_baseline_is_measured_when_named_and_never_fails(tmp_path):
    suite = HEADER + napping("nap", body="import library; b.baseline('rival')(library.nap)")
    commit(tmp_path, {"benchgroups/g.py": suite, "library.py": library(2)})
    write(tmp_path, {"library.py": library(8)})
    rows, _ = verdicts("ab", "HEAD", "--filter", "nap@rival", *COARSE, cwd=tmp_path)
    assert {key: row["verdict"] for key, row in rows.items()} == {"g/nap/steady@rival": "regressed"}


def test_a_failure_on_either_side_exits_3_and_the_other_rows_are_still_judged(tmp_path):
    def suite(wrong):
        names = ("mended", "spoilt", "fine")
        return HEADER + "".join(napping(name, result=1 + (name == wrong)) for name in names)

    torn = HEADER + napping("torn")
    commit(tmp_path, {"benchgroups/g.py": suite("mended"), "benchgroups/h.py": torn})
    write(tmp_path, {"benchgroups/g.py": suite("spoilt"), "benchgroups/h.py": "1 / 0"})
    flags = ("--output", "kept.jsonl", "--diagnostics", tmp_path / "logs")
    rows, done = verdicts("ab", "HEAD", *BRIEF, *flags, cwd=tmp_path, expect=3)

    assert rows["g/mended/steady"]["reason"].startswith("failed on base (")
    assert rows["g/spoilt/steady"]["reason"] == "failed on new (the working tree)"
    assert "does not import on new" in rows["h/torn/steady"]["reason"]
    assert [key for key, row in rows.items() if row["ratio"]] == ["g/fine/steady"]
    assert "FAILED g/spoilt/steady on new" in done.stderr
    assert not (tmp_path / "kept.jsonl").exists()
    mending = ("--filter", "g/mended", "--accept", "mended")
    orchestrator("ab", "HEAD", *BRIEF, *flags, *mending, cwd=tmp_path, expect=0)


@pytest.mark.slow
def test_same_suite_lends_a_benchmark_to_a_revision_that_had_none(tmp_path):
    commit(tmp_path, {"library.py": library(2)})
    commit(tmp_path, {"library.py": library(8), "benchgroups/naps.py": SUITE})
    rows, done = verdicts("ab", "HEAD~1", "HEAD", *BRIEF, cwd=tmp_path)
    assert rows[ROW]["verdict"] == "added"
    assert "--same-suite" in done.stderr
    rows, _ = verdicts("ab", "HEAD~1", "HEAD", "--same-suite", *BRIEF, cwd=tmp_path, expect=None)
    assert rows[ROW]["ratio"] > 2


@pytest.mark.slow
def test_a_slow_import_is_named_even_when_the_whole_start_is_no_slower(tmp_path):
    def suite(importing, setting_up):
        body = f"time.sleep({setting_up})"
        start = napping("start", options="measure='cold_start'", body=body)
        return f"{HEADER}time.sleep({importing})\n{start}"

    commit(tmp_path, {"benchgroups/g.py": suite(0.01, 0.5)})
    write(tmp_path, {"benchgroups/g.py": suite(0.5, 0.01)})
    rows, _ = verdicts("ab", "HEAD", "--threshold", "30", "--device", "cpu", cwd=tmp_path, expect=1)
    assert rows["g/start/cold_start"]["reason"].startswith("phase import rose")


@pytest.mark.slow
def test_a_case_too_large_to_hold_twice_is_never_alive_on_both_sides(tmp_path):
    body = (
        "import fcntl; global ballast, lock; ballast = None; ballast = b'x' * 100_000_000\n"
        f"    lock = open({str(tmp_path / 'lock')!r}, 'w')\n"
        "    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    )
    commit(tmp_path / "project", {"benchgroups/g.py": HEADER + napping("big", body=body)})
    rows, _ = verdicts("ab", "HEAD", "--max-memory", "200M", *BRIEF, cwd=tmp_path / "project")
    assert rows["g/big/steady"]["ratio"]
    assert "too large for host memory twice" in rows["g/big/steady"]["reason"]


@pytest.mark.slow
def test_a_row_that_stays_unclear_is_inconclusive_and_does_not_fail(tmp_path):
    # With hash seeds 1 to 4, the new side is by turns much slower and much faster.
    fickle = "import os, time\ndef nap():\n    time.sleep((0.001, 0.016)[{}])\n    return 1"
    commit(tmp_path, {"benchgroups/naps.py": SUITE, "library.py": library(4)})
    write(tmp_path, {"library.py": fickle.format("int(os.environ['PYTHONHASHSEED']) % 2")})
    rows, _ = verdicts("ab", "HEAD", "--quick", *COARSE, cwd=tmp_path)
    assert rows[ROW]["verdict"] == "inconclusive"
    assert rows[ROW]["reason"] == "still unclear after 4 process pairs"


def test_a_selection_that_cannot_run_here_exits_3_and_says_why(tmp_path):
    commit(tmp_path, {"benchgroups/g.py": HEADER + napping("nap", options="needs='gpu'")})
    done = orchestrator("ab", "HEAD", *BRIEF, cwd=tmp_path, expect=3)
    assert "skipped: g/nap/steady: needs a GPU" in done.stderr


def test_ab_with_nothing_to_compare_with_is_bad_usage(tmp_path):
    napping_project(tmp_path)
    assert "such as `ab main`" in orchestrator("ab", cwd=tmp_path, expect=2).stderr


@pytest.mark.slow
def test_a_stall_in_one_call_of_fifty_is_a_regression(tmp_path):
    stalling = (
        "import itertools, time\ncalls = itertools.count()\n"
        "def nap():\n    time.sleep(0.0005 if next(calls) % 50 else 0.1)\n    return 1"
    )
    commit(tmp_path, {"benchgroups/naps.py": SUITE, "library.py": library(0.5)})
    write(tmp_path, {"library.py": stalling})
    rows, _ = verdicts("ab", "HEAD", *COARSE, cwd=tmp_path, expect=1)
    assert rows[ROW]["reason"].startswith("the mean cost of a call rose")


@pytest.mark.parametrize("named", ["n=1", "size=1"])
@pytest.mark.slow
def test_a_renamed_parameter_hides_no_slowdown_whichever_id_is_named(tmp_path, named):
    def suite(name, milliseconds):
        source = napping("nap", milliseconds, f"params={{'{name}': [1]}}")
        return HEADER + source.replace("nap(b)", f"nap(b, {name})")

    commit(tmp_path, {"benchgroups/g.py": suite("n", 2)})
    write(tmp_path, {"benchgroups/g.py": suite("size", 8)})
    flags = ("--filter", f"g/nap/{named}/steady", *COARSE)
    rows, _ = verdicts("ab", "HEAD", *flags, cwd=tmp_path, expect=1)
    assert {key: row["former_id"] for key, row in rows.items()} == {
        "g/nap/size=1/steady": "g/nap/n=1/steady"
    }


def test_deleting_the_reference_and_the_work_fails(tmp_path):
    unchecked = SUITE.replace("    b.reference(lambda: 1)\n", "")
    napping_project(tmp_path)
    commit(tmp_path, {"benchgroups/naps.py": unchecked, "library.py": library(0)})
    rows, _ = verdicts("ab", "HEAD~1", "HEAD", *BRIEF, cwd=tmp_path, expect=1)
    assert "checked on BASE and is not now" in rows[ROW]["reason"]

    required = ("--require-check", "--diagnostics", tmp_path / "logs", "--accept=nap", *BRIEF)
    done = orchestrator("ab", "HEAD", "HEAD", *required, cwd=tmp_path, expect=3)
    assert "gate:     --require-check" in done.stderr
    orchestrator("ab", "HEAD", "HEAD~1", *required, cwd=tmp_path, expect=0)


@pytest.mark.slow
def test_an_allocation_in_every_sixteenth_call_is_the_same_on_both_sides(tmp_path):
    occasional = (
        "import itertools, torch\ncalls = itertools.count()\n"
        "def nap():\n    return 1 if next(calls) % 16 else len(torch.ones(1))"
    )
    commit(tmp_path, {"benchgroups/naps.py": SUITE, "library.py": occasional})
    orchestrator("ab", "HEAD", "HEAD", *BRIEF, "--output", "kept.jsonl", cwd=tmp_path)
    (row,) = read_rows(tmp_path / "kept.jsonl")
    assert (row["least_counts"]["allocations"], row["counts"]["allocations"]) == (0, 1)
