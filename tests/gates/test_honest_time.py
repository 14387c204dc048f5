"""Clocks that were replaced, calls that stall, and cold samples that a cache could serve."""

from statistics import median

import pytest
from helpers.suite_runs import Run, write_suite

SLOW_COMPILER = """
    import os, time
    from pathlib import Path

    def build():
        built = Path({place}, "slow-compiler", "kernel")
        if not built.exists():
            time.sleep(0.6)
            built.parent.mkdir(parents=True, exist_ok=True)
            built.touch()
        return 1

    @benchmark(measure="cold_start", processes=2)
    def start(b):
        b.timed(build)
"""


def test_a_library_that_replaces_the_clocks_changes_no_reading(tmp_path):
    source = """
        import time

        for name in ("perf_counter", "monotonic", "time"):
            setattr(time, name, lambda clock=getattr(time, name): clock() / 50)

        @benchmark(measure=["cold_start", "launch", "steady"])
        def nap(b):
            b.timed(lambda: time.sleep(0.002))
    """
    rows = Run(write_suite(tmp_path, g=source), "--quick").rows
    assert [row["seconds"] >= 0.002 for row in rows.values()] == [True] * 3


def test_calls_that_stall_lose_to_an_evenly_faster_baseline(tmp_path):
    source = """
        import itertools, time

        @benchmark(processes=2)
        def batched(b):
            calls = itertools.count()
            b.timed(lambda: time.sleep(0.0001 if next(calls) % 15 else 0.06))
            b.baseline("even")(lambda: time.sleep(0.001))
    """
    run = Run(write_suite(tmp_path, g=source))
    row = run.rows["g/batched/steady"]
    assert row["mean_seconds"] > 0.003
    assert row["seconds"] == median(map(median, row["samples"]))
    assert "losing to even" in run.stdout and "some calls stall" in run.stdout


@pytest.mark.parametrize(
    "place",
    [
        "Path.home() / '.cache'",
        "Path.home() / '.compiler'",
        "os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache'",
        "os.environ['TILELANG_CACHE_DIR']",
    ],
)
def test_a_cold_start_is_not_served_from_the_home_folder(tmp_path, place):
    home = tmp_path / "home"
    for cache in (".cache", ".compiler"):
        (home / cache / "slow-compiler").mkdir(parents=True)
        (home / cache / "slow-compiler/kernel").touch()
    project = write_suite(tmp_path / "project", g=SLOW_COMPILER.format(place=place))
    run = Run(project, env={"HOME": home, "TILELANG_CACHE_DIR": home / ".cache"})
    assert run.rows["g/start/cold_start"]["stats"]["min"] > 0.6


def test_a_cache_in_an_unknown_place_is_noticed(tmp_path):
    source = SLOW_COMPILER.format(place=repr(str(tmp_path))).replace("0.6", "2")
    failure = Run(write_suite(tmp_path, g=source), expect=3).failures["g/start/cold_start"]
    assert "gate:     cold cache" in failure and "first_call took 2" in failure


def test_a_library_that_another_measure_built_makes_no_cold_start(tmp_path):
    source = f"""
        import ctypes, os, subprocess

        @benchmark(measure=["cold_start", "steady"])
        def start(b):
            if not os.path.exists(built := {str(tmp_path / "built.so")!r}):
                command = ["cc", "-shared", "-xc", "-", "-o", built]
                subprocess.run(command, input=b"int one() {{ return 1; }}", check=True)
            b.timed(lambda one=ctypes.CDLL(built).one: one())
    """
    run = Run(write_suite(tmp_path, g=source), "--quick", expect=3)
    assert "built.so" in run.failures["g/start/cold_start"]


def test_a_start_that_needs_the_real_home_gets_it_and_says_so(tmp_path):
    source = """
        from pathlib import Path

        @benchmark(measure="cold_start")
        def start(b):
            b.timed((Path.home() / ".vendor/licence").read_text)
    """
    (tmp_path / ".vendor").mkdir()
    (tmp_path / ".vendor/licence").touch()
    run = Run(write_suite(tmp_path / "project", g=source), "--quick", env={"HOME": tmp_path})
    assert "private home" in run.rows["g/start/cold_start"]["notes"][0]


def test_require_check_refuses_only_the_rows_that_were_not_checked(tmp_path):
    source = """
        @benchmark(measure=["cold_start", "steady"], params={"has_reference": [False, True]})
        def one(b, has_reference):
            b.timed(lambda: 1)
            if has_reference:
                b.reference(lambda: 1)
    """
    flags = ("--quick", "--require-check", "--keep-passing")
    run = Run(write_suite(tmp_path, g=source), *flags, expect=3)
    assert [row["checked"] for row in run.rows.values()] == ["reference"] * 2
    assert ["has no reference" in text for text in run.failures.values()] == [True] * 2
