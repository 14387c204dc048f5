"""What a run writes, prints and exits with."""

import re
import subprocess
from pathlib import Path

import pytest
from helpers.harness import COMMAND, environment, orchestrator, read_rows
from helpers.suite_runs import Run, write_suite

RIGHT = "@benchmark\ndef right(b):\n    b.timed(int)\n    b.reference(int)\n"
WRONG = "@benchmark\ndef wrong(b):\n    b.timed(lambda: 41)\n    b.reference(lambda: 42)\n"


def test_each_run_appends_rows_that_stand_alone(tmp_path):
    write_suite(tmp_path, g=RIGHT)
    for _ in range(2):
        done = orchestrator("--quick", "--device", "cpu", cwd=tmp_path)
    first, second = read_rows(tmp_path / "results.jsonl")
    assert first["run"] != second["run"]
    assert (first["format"], first["run_rows"], first["shard"]) == (1, 1, None)
    assert len(first["samples"]) == 1
    assert first["seconds"] == first["stats"]["p50"] > 0
    assert re.match(r"id +median +p99 +spread .*\ng/right/steady +[\d.]+ [nµu]s ", done.stdout)
    assert "1 row(s) appended" in done.stderr
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize("bad", [WRONG, "import no_such_module", "def broken(:"])
def test_one_failure_writes_nothing_unless_passing_rows_are_kept(tmp_path, bad):
    write_suite(tmp_path, good=RIGHT, bad=bad)
    assert not Run(tmp_path, "--quick", expect=3).output.exists()
    kept = Run(tmp_path, "--quick", "--keep-passing", expect=3).rows
    assert {name: row["run_rows"] for name, row in kept.items()} == {"good/right/steady": 1}


@pytest.mark.parametrize("source", ["@benchmark(needs='gpu')\ndef f(b): pass", "no_benchmark = 1"])
def test_a_run_in_which_nothing_could_run_exits_3(tmp_path, source):
    assert "nothing" in Run(write_suite(tmp_path, g=source), expect=3).stderr


def test_compile_fails_if_nothing_compiled(tmp_path):
    write_suite(tmp_path, g=RIGHT.replace("@benchmark", "@benchmark(measure='compile')"))
    assert "nothing compiled" in Run(tmp_path, "--quick", expect=3).failures["g/right/compile"]


def test_a_timeout_of_ages_is_as_good_as_none(tmp_path):
    assert Run(write_suite(tmp_path, g=RIGHT), "--quick", "--timeout", "9" * 12).rows


@pytest.mark.slow
def test_samples_that_drift_or_have_two_humps_are_flagged(tmp_path):
    source = """
        import itertools, time

        def sleeps(b, seconds):
            calls = itertools.count()
            b.before_each(int)
            b.timed(lambda: time.sleep(seconds(next(calls))))

        @benchmark(samples=60, processes=1, warmup=0)
        def drifts(b): sleeps(b, lambda call: 0.0002 * call)

        @benchmark(samples=40, processes=1, warmup=0)
        def humps(b): sleeps(b, lambda call: 0.04 if call % 3 == 0 else 0.001)
    """
    run = Run(write_suite(tmp_path, g=source))
    assert "note: g/drifts/steady: samples drift by +" in run.stdout
    assert any("bimodal" in note for note in run.rows["g/humps/steady"]["notes"])


def test_output_that_cannot_be_written_is_a_failure_and_not_a_regression():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [*COMMAND, "doctor"], env=environment(), stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 3
    assert done.stderr == "error: cannot write the output: No space left on device\n"


def test_a_note_that_many_rows_share_is_printed_once(tmp_path):
    source = '@benchmark(params={"n": range(8)}, cache="cold")\ndef f(b, n):\n    b.timed(int)\n'
    run = Run(write_suite(tmp_path, g=source), "--quick")
    assert run.stdout.count('cache="cold" is for a GPU') == 1
    assert "note: g/f/n=0/steady and 7 more: " in run.stdout
    assert run.stdout.count("not checked") == 1
