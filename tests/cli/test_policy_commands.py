"""The policy through the real commands: blame, settings, and the output for programs."""

import json
import signal
import subprocess

import pytest
from helpers.harness import COMMAND, environment, orchestrator
from helpers.repositories import BRIEF, COARSE, commit, write
from helpers.sample_rows import make_run, write_runs
from helpers.suite_runs import Run, copy_suite, write_suite

import orchestrator as api

SWEEP = """
import library
from orchestrator import benchmark

@benchmark(params={"n": library.SIZES})
def f(b, n):
    if n in library.SKIPPED:
        b.skip("not supported")
    b.timed(lambda: library.call(n))
"""


def library(sizes=(1, 2), skipped=(), errors=None):
    return (
        f"SIZES, SKIPPED, ERRORS = {list(sizes)}, {skipped}, {errors or {}}\n"
        "def call(n):\n    if n in ERRORS:\n        raise ValueError(ERRORS[n])\n"
    )


def compared(folder, base, new, expect):
    commit(folder, {"benchgroups/g.py": SWEEP} | base)
    write(folder, new)
    flags = ("--threshold=900", "--format=json", "--diagnostics", folder / "logs")
    done = orchestrator("ab", "HEAD", *BRIEF, *flags, cwd=folder, expect=expect)
    document = json.loads(done.stdout)
    assert document["exit_code"] == expect
    return document


def codes(document):
    return {row["id"].split("/")[2]: (row["code"], row["fails"]) for row in document["rows"]}


def test_a_change_is_not_blamed_for_what_it_mends_or_was_broken_before(tmp_path):
    base, new = (library((1, 2, 3), errors=each) for each in ({2: "odd", 3: "at 1"}, {3: "at 2"}))
    found = compared(tmp_path, {"library.py": base}, {"library.py": new}, expect=0)
    assert codes(found)["n=2"] == ("mended", False)
    assert codes(found)["n=3"] == ("broken_on_both", False)
    assert {(each["side"], each["fails"]) for each in found["failures"]} == {
        ("base", False),
        ("new", False),
    }


def test_a_row_that_breaks_or_that_the_library_loses_fails(tmp_path):
    new = library((1, 2, 3), skipped=(3,), errors={2: "too long"})
    found = compared(tmp_path, {"library.py": library(range(1, 5))}, {"library.py": new}, expect=3)
    assert [codes(found)[f"n={n}"] for n in (2, 3, 4)] == [
        ("broke", True),
        ("vanished", True),
        ("vanished", True),
    ]
    (failure,) = found["failures"]
    assert (failure["id"], failure["side"], failure["gate"]) == ("g/f/n=2/steady", "new", None)
    assert "ValueError: too long" in failure["message"]


def test_a_row_that_the_suite_s_own_helper_drops_is_only_removed(tmp_path):
    base = {
        "benchgroups/g.py": SWEEP.replace("import library", "from . import _sizes as library"),
        "benchgroups/_sizes.py": library(),
    }
    found = compared(tmp_path, base, {"benchgroups/_sizes.py": library([1])}, expect=0)
    assert codes(found)["n=2"] == ("removed", False)


def test_a_row_that_both_sides_skip_is_counted_in_the_headline(tmp_path):
    found = compared(tmp_path, {"library.py": library(skipped=(2,))}, {}, expect=0)
    assert found["skips"] == {"g/f/n=2/steady": "not supported"}
    done = orchestrator("ab", "HEAD", *BRIEF, "--threshold=900", cwd=tmp_path)
    assert done.stdout.splitlines()[1].endswith("; 1 skipped; 1 not checked")


def test_a_file_that_imports_on_new_only_is_mended(tmp_path):
    found = compared(tmp_path, {"library.py": "1 / 0"}, {"library.py": library([1])}, expect=0)
    assert codes(found) == {"n=1": ("mended", False)}


def test_a_stopped_comparison_prints_the_verdicts_that_it_has_settled(tmp_path):
    source = "import time\n@benchmark\ndef f(b):\n    {}\n    b.timed(lambda: time.sleep(0.002))\n"
    write_suite(tmp_path, a=source.format("pass"), b=source.format("time.sleep(600)"))
    commit(tmp_path, {})
    with subprocess.Popen(
        [*COMMAND, "ab", "HEAD", *COARSE, "--format=json", "--diagnostics", tmp_path / "logs"],
        cwd=tmp_path,
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        next(line for line in process.stderr if "b/f/steady" in line)
        process.send_signal(signal.SIGTERM)
        document = json.loads(process.communicate()[0])
    assert document["exit_code"] == process.returncode == 128 + signal.SIGTERM
    assert [(row["id"], row["code"]) for row in document["rows"]] == [("a/f/steady", "unchanged")]


@pytest.fixture
def stored(tmp_path):
    """Compares two runs, in which one row is 30% slower and another has one more kernel."""

    def run(seconds, kernels):
        slow = {"benchmark": "slow", "seconds": seconds, "timer": "cupti"}
        return make_run(slow, {"benchmark": "busy", "counts": {"kernels": kernels}})

    write_runs(tmp_path / "r.jsonl", run(1.0, 1), run(1.3, 2))
    (tmp_path / "below").mkdir()

    def compare(settings, *flags, expect):
        (tmp_path / "pyproject.toml").write_text(f"[tool.orchestrator]\n{settings}\n")
        words = ("compare", "../r.jsonl", "../r.jsonl", *flags)
        return orchestrator(*words, cwd=tmp_path / "below", expect=expect)

    return compare


@pytest.mark.parametrize(
    ("settings", "flags", "expect"),
    [
        ("", "--advisory kernels", 1),
        ("", "--advisory all", 0),
        ('threshold = 50\nadvisory = ["kernels"]\nbuild = "make"', "", 0),
        ('threshold = "50%"\naccept = "busy"', "", 0),
        ('threshold = 50\nadvisory = ["kernels"]', "--threshold 1", 1),
        ('advisory = ["all"]', "--advisory host", 1),
    ],
)
def test_a_setting_stands_in_for_its_flag_and_a_flag_wins(stored, settings, flags, expect):
    stored(settings, *flags.split(), expect=expect)


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ("", "--advisory kernel", "The choices are: allocations, compilations,"),
        ('advisory = ["time"]', "", "syncs, host, all."),
        ("advisory = true", "", "syncs, host, all."),
        ("treshold = 2", "", "Did you mean threshold? The choices are: accept, advisory,"),
        ("threshold = true", "", "expected a percentage"),
        ("threshold = -1", "", "expected a percentage"),
        ("accept = [1]", "", "accept under [tool.orchestrator] must be a list"),
        ('build = ["make"]', "", "must be a shell command in quotes"),
        ('cache = "r.jsonl"', "", "r.jsonl' is not a folder"),
    ],
)
def test_a_bad_setting_or_name_exits_2_and_says_what_is_allowed(stored, settings, flags, message):
    assert message in stored(settings, *flags.split(), expect=2).stderr


def test_the_api_follows_the_same_settings_and_policy(stored, tmp_path, monkeypatch):
    stored('accept = ["slow"]', expect=1)
    monkeypatch.chdir(tmp_path)
    found = api.compare("r.jsonl", "r.jsonl")
    assert (found.exit_code, [row["code"] for row in found.regressions]) == (1, ["count_rose"])
    assert api.compare("r.jsonl", "r.jsonl", advisory="kernels").passed


def test_the_build_and_the_cache_can_be_settings(tmp_path):
    settings = '[tool.orchestrator]\nbuild = "cp source.txt library.py"\ncache = "kept"\n'
    files = {"pyproject.toml": settings, "source.txt": library([1])}
    assert compared(tmp_path, files, {}, expect=0)["rows"][0]["ratio"]
    assert (tmp_path / "kept").is_dir()


def test_stored_work_that_left_the_gpu_fails(tmp_path):
    path = write_runs(tmp_path / "r.jsonl", make_run(timer="cupti"), make_run(timer="wall"))
    done = orchestrator("compare", path, path, cwd=tmp_path, expect=1)
    assert "no longer does any work on the GPU" in done.stdout


def test_a_gain_of_an_earlier_commit_does_not_pay_for_this_one_s_count(tmp_path):
    def run(number, seconds, kernels=1):
        return make_run(commit=f"c{number}", seconds=seconds, counts={"kernels": kernels})

    past = [run(number, 1.0) for number in range(8)]
    for last, expect in ((1.0, 0), (0.5, 1)):
        path = write_runs(tmp_path / "r.jsonl", *past, run(8, last), run(9, 0.5, kernels=2))
        orchestrator("compare", path, path, cwd=tmp_path, expect=expect)


CANDIDATES = """
import time

@benchmark
def f(b):
    b.timed(lambda: time.sleep(0.02) or 1)
    b.reference(lambda: 1)
    b.baseline("quick")(lambda: time.sleep(0.002) or 1)
    b.baseline("wrong")(lambda: 2)
"""


@pytest.mark.parametrize("command", [("run", "--quick"), ("check",)])
def test_run_and_check_give_their_rows_and_failures_as_json(tmp_path, command):
    flags = ("--format=json", "--device=cpu", "--diagnostics", tmp_path / "logs")
    done = orchestrator(*command, *flags, cwd=write_suite(tmp_path, g=CANDIDATES), expect=3)
    document = json.loads(done.stdout)
    assert [(row["baseline"], row["checked"]) for row in document["rows"]] == [
        (None, "reference"),
        ("quick", "reference"),
    ]
    assert all(("seconds" in row) == (command[0] == "run") for row in document["rows"])
    (failure,) = document["failures"]
    assert (failure["id"], failure["gate"]) == ("g/f/steady@wrong", "result")
    assert document["exit_code"] == 3


def test_a_sweep_marks_the_fastest_implementation_that_passed(tmp_path):
    flags = ("--quick", "--sweep", "--device=cpu", "--diagnostics", tmp_path / "logs")
    done = orchestrator(*flags, cwd=write_suite(tmp_path, g=CANDIDATES), expect=3)
    assert [line.split()[-1] for line in done.stdout.splitlines()[1:3]] == ["fastest", "quick"]


def test_one_long_error_is_printed_once_however_many_rows_it_breaks(tmp_path):
    errors = dict.fromkeys((1, 2, 3), "does not compile\nat this line")
    commit(tmp_path, {"benchgroups/g.py": SWEEP, "library.py": library((1, 2, 3))})
    write(tmp_path, {"library.py": library((1, 2, 3), errors=errors)})
    flags = ("--diagnostics", tmp_path / "logs")
    done = orchestrator("ab", "HEAD", *BRIEF, *flags, cwd=tmp_path, expect=3)
    assert done.stdout.count("at this line") == done.stderr.count("at this line") == 1
    assert done.stderr.count("FAILED g/f/n=") == 3


@pytest.mark.slow
def test_a_row_that_fails_the_thorough_checks_gets_no_time(tmp_path):
    flags = ("--quick", "--filter", "softmax_with_no_maximum")
    project, wrong = copy_suite(tmp_path, "accuracy"), "stress=True/steady"
    assert any(name.endswith(wrong) for name in Run(project, *flags).rows)
    run = Run(project, *flags, "--thorough", "--keep-passing", expect=3)
    assert [name.endswith(wrong) for name in (*run.failures, *run.rows)] == [True, False]
