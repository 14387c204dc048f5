"""`compare` through the real command, on histories written for the purpose."""

import json
import random
import shlex

import pytest
from helpers.harness import orchestrator
from helpers.sample_rows import as_lines, make_run, write_runs

ADD = "operators/add/steady"


def history(*series, **fields):
    """One run for each time, each at its own commit."""
    return [make_run({"seconds": s} | fields, commit=f"c{n}") for n, s in enumerate(series)]


def noisy(count, deviation, level=1.0, seed=0):
    draw = random.Random(seed)
    return [level * draw.lognormvariate(0, deviation) for _ in range(count)]


def named(**rows):
    return [{"benchmark": name} | fields for name, fields in rows.items()]


@pytest.fixture
def compare(tmp_path):
    """Returns the rows of the JSON by benchmark, or the output in another format."""

    def run(base_runs, new_run, *flags, expect, form="json"):
        write_runs(tmp_path / "base.jsonl", *base_runs)
        write_runs(tmp_path / "new run.jsonl", new_run)
        arguments = ["compare", "base.jsonl", "new run.jsonl", "--format", form, *flags]
        done = orchestrator(*arguments, cwd=tmp_path, expect=expect)
        return by_benchmark(done) if form == "json" else done.stdout

    return run


def by_benchmark(done):
    return {row["benchmark"]: row for row in json.loads(done.stdout)["rows"]}


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items()}


def test_each_row_is_judged_by_its_own_noise(compare):
    def run(quiet, loud, same, faster):
        times = {"quiet": quiet, "loud": loud, "same": same, "faster": faster}
        return make_run(*({"benchmark": name, "seconds": s} for name, s in times.items()))

    calm = noisy(20, 0.003)
    base = [run(a, b, a, a) for a, b in zip(calm, [0.9, 1.0, 1.1, 1.0] * 5, strict=True)]
    rows = compare(base, run(1.08, 1.08, 1.0, 0.9), expect=1)

    assert verdicts(rows) == {
        "quiet": "regressed",
        "loud": "inconclusive",
        "same": "unchanged",
        "faster": "improved",
    }
    assert [row["suspect"] for row in rows.values()] == [True, True, False, False]
    assert rows["quiet"]["ratio"] == pytest.approx(1.08, abs=0.01)
    assert rows["quiet"]["detectable"] < 0.04 < 0.2 < rows["loud"]["detectable"]


def test_a_step_becomes_the_new_level_and_the_next_one_is_caught(compare):
    base = history(*noisy(20, 0.004), *noisy(3, 0.004, level=1.5))
    assert verdicts(compare(base, make_run({"seconds": 1.5}), expect=0)) == {"add": "unchanged"}
    assert compare(base, make_run({"seconds": 1.62}), expect=1)["add"]["ratio"] < 1.1


def test_the_commit_after_a_slow_one_is_not_blamed_but_a_retry_of_it_is(compare):
    base = history(*noisy(10, 0.003), 1.3)
    following = compare(base, make_run({"seconds": 1.3}, commit="next"), expect=0)["add"]
    assert (following["verdict"], following["suspect"]) == ("inconclusive", True)
    retry = compare(base, make_run({"seconds": 1.3}, commit="c10"), expect=1)["add"]
    assert retry["command"] == f"python -m orchestrator ab c9 c10 --filter {ADD}"


def test_running_uncommitted_work_again_does_not_clear_its_regression(compare):
    first, second, third = (make_run({"seconds": 1.3}, commit="c9", dirty=True) for _ in range(3))
    base = [*history(*noisy(10, 0.003)), first, second]
    assert compare(base, third, expect=1)["add"]["verdict"] == "regressed"


@pytest.mark.parametrize(
    "command",
    ["compare base.jsonl parts.jsonl", "compare parts.jsonl parts.jsonl", "report parts.jsonl"],
)
def test_the_last_of_several_shards_does_not_pass_for_the_run(tmp_path, command):
    write_runs(tmp_path / "base.jsonl", *history(1.0))
    parts = (make_run({"benchmark": f"b{n}"}, shard=f"{n}/2") for n in (1, 2))
    write_runs(tmp_path / "parts.jsonl", *parts)
    assert "merge command" in orchestrator(*command.split(), cwd=tmp_path, expect=2).stderr


def test_slow_creep_is_caught_and_reproduced_from_its_anchor(compare):
    *earlier, latest = (s * 1.004**n for n, s in enumerate(noisy(40, 0.004)))
    row = compare(history(*earlier), make_run({"seconds": latest}, commit="new"), expect=1)["add"]
    assert "crept" in row["reason"]
    assert row["ratio"] > 1.12
    assert int(shlex.split(row["command"])[4].removeprefix("c")) < 10


def test_one_base_run_fails_a_doubling_and_no_drift_between_runs(compare):
    def rough(seconds):
        samples = [[seconds * p * s for s in (0.96, 1, 1.05)] for p in (0.87, 1, 1.15)]
        return {"seconds": seconds, "samples": samples}

    def quick(seconds):
        return {"seconds": seconds, "samples": [[seconds] * 3]}

    def run(drifted, doubled):
        rows = named(drifted=rough(drifted), doubled=rough(doubled), same={})
        return make_run(*rows, *named(quick_drifted=quick(drifted), quick_doubled=quick(doubled)))

    assert verdicts(compare([run(1, 1)], run(1.5, 2), expect=1)) == {
        "drifted": "inconclusive",
        "doubled": "regressed",
        "same": "unchanged",
        "quick_drifted": "inconclusive",
        "quick_doubled": "regressed",
    }


def test_with_one_base_run_the_fastest_sample_sees_past_a_busy_neighbour(compare):
    def timed(cost, neighbour):
        seconds = cost * neighbour
        return {"seconds": seconds, "samples": [[cost, seconds, seconds, 1.1 * seconds]] * 3}

    base = make_run(*named(hindered=timed(1, 1), doubled=timed(1, 1.7)))
    rows = compare([base], make_run(*named(hindered=timed(1, 1.9), doubled=timed(2, 1))), expect=1)
    assert verdicts(rows) == {"hindered": "inconclusive", "doubled": "regressed"}
    assert rows["doubled"]["explanations"] == ["the fastest sample moved +100.0%"]


def test_one_base_run_shows_less_on_the_host_than_on_a_device(compare):
    def run(seconds):
        return make_run(*named(host={}, device={"timer": "cupti"}), seconds=seconds)

    rows = compare([run(1)], run(1.15), expect=1)
    assert verdicts(rows) == {"host": "inconclusive", "device": "regressed"}


def cold_start(importing, rest, setup=0.001):
    phases = {"import": importing, "import.torch": importing - 0.2, "setup": setup}
    seconds = importing + setup + rest
    return make_run({"seconds": seconds, "phases": phases | {"first_call": rest}})


def test_a_phase_regresses_inside_a_total_that_hides_it(compare):
    base = [
        cold_start(*times)
        for times in zip(noisy(12, 0.003, 2), noisy(12, 0.05, 2, seed=1), strict=True)
    ]
    row = compare(base, cold_start(2.1, 2), expect=1)["add"]
    assert row["ratio"] < 1 + row["detectable"]
    assert "phase import.torch rose" in row["reason"]


def test_a_long_history_keeps_a_phase_that_some_runs_lack_in_step(compare):
    def run(n, seconds):
        phases = {"import": seconds} if n % 4 else {}
        return make_run({"seconds": 4.0, "phases": phases}, commit=f"c{n}")

    base = [run(n, 2.0 if n < 385 else 1.0) for n in range(394)]
    row = compare([*base, run(394, 1.1)], run(394, 1.1), expect=1)["add"]
    assert row["reason"].startswith("phase import rose 10.0%")
    assert " ab c393 c394 " in row["command"]


def test_a_phase_too_small_to_matter_does_not_fail(compare):
    base = [cold_start(2, 2) for _ in range(6)]
    assert verdicts(compare(base, cold_start(2, 2, setup=0.01), expect=0)) == {"add": "unchanged"}


def test_any_rise_in_a_judged_count_regresses_and_an_absent_count_is_not_zero(compare):
    judged = ("allocations", "kernels", "compilations", "spill_bytes")

    def run(count, **others):
        counts = {name: {name: count} for name in (*judged, "python_calls")} | others
        return make_run(*({"benchmark": name, "counts": c} for name, c in counts.items()))

    base = run(0, absent={}, fewer={"kernels": 3})
    rows = compare([base], run(1, absent={"allocations": 5}, fewer={"kernels": 2}), expect=1)
    assert verdicts(rows) == dict.fromkeys(judged, "regressed") | {
        "python_calls": "unchanged",
        "absent": "unchanged",
        "fewer": "improved",
    }
    assert rows["allocations"]["reason"] == "allocations rose from 0 to 1"
    assert not rows["allocations"]["suspect"]


def test_added_and_vanished_rows_are_reported_once(compare):
    base = [make_run(*named(kept={}, long_gone={})), make_run(*named(kept={}, gone={}))]
    rows = compare(base, make_run(*named(kept={}, fresh={})), expect=0)
    assert verdicts(rows) == {"kept": "unchanged", "fresh": "added", "gone": "removed"}


def test_a_changed_row_is_explained_by_what_else_moved(compare):
    def run(n):
        return make_run(
            {
                "seconds": n,
                "phases": {"ptxas": n / 2},
                "counts": {"registers": 32 * n, "python_calls": 70 + n, "modules": 5},
                "autotune": {"norm": f"BLOCK={64 * n}"},
                "kernel_names": ["copy", "gemm1" if n == 1 else "gemm2" * 99],
                "source": {"suite": None, "file": "add.py", "line": 1, "digest": str(n)},
                "environment": {"versions": {"triton": f"3.{n}", "torch": "2"}},
            }
        )

    every = compare([run(1)], run(2), "--causes", "20", expect=1)["add"]["explanations"]
    assert compare([run(1)], run(2), expect=1)["add"]["explanations"] == every[:3]
    assert every == [
        "phase ptxas: 500 ms -> 1000 ms",
        "version of triton: 3.1 -> 3.2",
        "autotune choice of norm: BLOCK=64 -> BLOCK=128",
        "python_calls: 71 -> 72",
        "registers: 32 -> 64",
        f"kernels added: {'gemm2' * 24}...",
        "kernels gone: gemm1",
        "the benchmark's own source changed: add.py",
    ]


def test_rows_from_other_hardware_targets_timers_or_caches_are_not_compared(compare):
    def run(value, seconds):
        rows = {name: {"environment": {name: value}} for name in ("cpu", "gpu", "target", "cache")}
        return make_run(*named(**rows, timer={"timer": value}), seconds=seconds)

    rows = compare([run("a", 1)], run("b", 5), expect=0)
    assert len(rows) == 5
    for name, row in rows.items():
        assert (row["verdict"], row["ratio"]) == ("inconclusive", None)
        assert row["reason"] == f"not compared: {name} differs (a -> b)"


def test_a_history_of_two_machines_is_judged_by_the_same_machine(compare):
    other = make_run(*named(add={}, theirs={}), seconds=9, environment={"cpu": "Other"})
    rows = compare([*history(*noisy(8, 0.002)), other], make_run({"seconds": 1.1}), expect=1)
    assert verdicts(rows) == {"add": "regressed"}


def test_a_baseline_or_an_accepted_row_regresses_without_failing(compare):
    def run(seconds):
        return make_run(*named(add={}, theirs={"baseline": "torch"}), seconds=seconds)

    rows = compare([run(1)], run(3), "--accept", "operators/a*", expect=0)
    assert set(verdicts(rows).values()) == {"regressed"}
    assert (rows["add"]["accepted"], rows["theirs"]["accepted"]) == (True, False)
    assert not any(row["suspect"] for row in rows.values())
    compare([run(1)], run(3), "--accept", "theirs", expect=1)


@pytest.mark.parametrize(
    ("glob", "exit_code"),
    [("operators", 0), ("operators/add/", 0), ("add/steady", 0), ("ad", 1), ("add@*", 1), ("", 1)],
)
def test_accept_names_rows_as_filter_does(compare, glob, exit_code):
    base, new = (make_run(*named(add={}), seconds=seconds) for seconds in (1, 3))
    rows = compare([base], new, "--accept", glob, expect=exit_code)
    assert rows["add"]["accepted"] == (exit_code == 0)


@pytest.mark.parametrize(("threshold", "exit_code"), [("9%", 0), ("9", 0), ("7.5%", 1)])
def test_the_threshold_is_a_percentage(compare, threshold, exit_code):
    new = make_run({"seconds": 1.08})
    rows = compare(history(*[1.0] * 6), new, "--threshold", threshold, expect=exit_code)
    assert rows["add"]["verdict"] == ("regressed" if exit_code else "unchanged")


def test_flags_that_look_mistaken_are_pointed_out(tmp_path):
    path = write_runs(tmp_path / "r.jsonl", *history(1, 1))
    done = orchestrator("compare", path, path, "--threshold=0.05", "--accept=ad", cwd=tmp_path)
    assert "read as 0.05%. If it is a fraction, write 5%" in done.stderr
    assert "--accept ad matches no row. Did you mean add?" in done.stderr
    for bad in ("nan", "-1", "fast"):
        done = orchestrator("compare", path, path, f"--threshold={bad}", cwd=tmp_path, expect=2)
        assert "expected a percentage" in done.stderr


def test_a_run_inside_the_base_is_judged_against_the_runs_before_it(compare, tmp_path):
    runs = history(*noisy(8, 0.002), 1.2, 1.2, 1.2)
    assert verdicts(compare(runs, runs[8], expect=1)) == {"add": "regressed"}
    assert "no run before" in compare(runs, runs[0], expect=0)["add"]["reason"]

    path = write_runs(tmp_path / "all.jsonl", *runs[:9])
    done = orchestrator("compare", path, "all.jsonl", "--format=json", cwd=tmp_path, expect=1)
    assert by_benchmark(done)["add"]["ratio"] == pytest.approx(1.2, abs=0.01)


def test_with_one_commit_the_command_is_a_repro_that_a_shell_reads_back(compare):
    odd = "g/it's $(odd) `é`/steady"
    new = make_run({"id": odd, "seconds": 1})
    words = shlex.split(compare([make_run({"id": odd})], new, expect=1)["add"]["command"])
    assert words[3:] == ["repro", f"--run={new[0]['run']}", "new run.jsonl", odd]


@pytest.mark.parametrize(
    ("base", "new", "expected"),
    [
        ("c1", "c2+", "ab c1 --filter"),
        ("c1", "c1+", "ab c1 --filter"),
        ("c1+", "c2", "repro --run="),
        ("c1+", "c1+", "repro --run="),
    ],
)
def test_a_command_never_names_a_commit_for_uncommitted_changes(compare, base, new, expected):
    def run(revision, seconds):
        return make_run(seconds=seconds, commit=revision.rstrip("+"), dirty="+" in revision)

    row = compare([run(base, 1.0)], run(new, 3.0), expect=1)["add"]
    assert row["command"].startswith(f"python -m orchestrator {expected}")


def test_a_time_of_zero_is_judged_without_a_ratio(compare):
    row = compare(history(*[0.0] * 9), make_run({"seconds": 1.0}), expect=1)["add"]
    assert (row["ratio"], row["verdict"]) == (None, "regressed")


def test_a_stored_sample_or_phase_below_zero_is_still_judged(compare):
    odd = {"samples": [[1.0], [1.0], [-1.0]], "phases": {"import": -0.001}}
    new = make_run(odd | {"seconds": 1.0, "phases": {"import": 0.001}})
    assert compare(history(*[1.0] * 9, **odd), new, expect=0)["add"]["verdict"] == "unchanged"


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_text_puts_a_regression_first_with_its_reason_and_command(compare, form):
    base = make_run(*named(calm={}, add={"counts": {"kernels": 1}}), commit="old")
    new = make_run(*named(calm={}, add={"counts": {"kernels": 2}}), commit="new")
    text = compare([base], new, expect=1, form=form)
    parts = [ADD, "kernels rose from 1 to 2", f"ab old new --filter {ADD}", "operators/calm"]
    assert sorted(parts, key=text.index) == parts
    assert "1 regressed, 1 unchanged" in text


def test_a_history_saved_on_windows_gives_the_same_verdict(tmp_path):
    text = as_lines(*history(*noisy(8, 0.002), 1.2)).replace(b"\n", b"\r\n\r\n")
    (tmp_path / "résultats.jsonl").write_bytes(b"\xef\xbb\xbf" + text)
    orchestrator("compare", "résultats.jsonl", "résultats.jsonl", cwd=tmp_path, expect=1)


@pytest.mark.parametrize("base", ["base.jsonl", "torn.jsonl"])
def test_the_run_before_a_torn_one_is_not_judged_in_its_place(tmp_path, base):
    runs = history(*noisy(8, 0.002), 4.0)
    write_runs(tmp_path / "base.jsonl", *runs[:6])
    (tmp_path / "torn.jsonl").write_bytes(as_lines(*runs)[:-50])
    done = orchestrator("compare", base, "torn.jsonl", cwd=tmp_path, expect=2)
    assert "That is the newest run" in done.stderr


def test_a_run_that_kept_only_its_passing_rows_fails(compare):
    rows = compare(history(1, 1), make_run({"seconds": 1, "run_failures": 2}), expect=3)
    assert verdicts(rows) == {"add": "unchanged"}


def test_a_row_that_lost_its_check_fails_however_fast_it_is(compare):
    unchecked = {"seconds": 0.1, "checked": "none", "unchecked_reason": "no reference"}
    rows = compare(history(1, 1), make_run(unchecked), expect=1)
    assert "checked on BASE and is not now: no reference" in rows["add"]["reason"]
    compare(history(1, 1), make_run(unchecked), "--accept", "add", expect=0)
    compare([make_run(unchecked)], make_run(unchecked), expect=0)
    compare([make_run(unchecked)], make_run(unchecked), "--require-check", expect=3)


@pytest.mark.parametrize("params", [{"rows": 4, "n": 8}, {"n": 8, "m": 4}], ids=str)
def test_a_row_whose_parameters_were_renamed_or_reordered_is_compared(compare, params):
    base = history(*noisy(8, 0.002), params={"m": 4, "n": 8})
    row = compare(base, make_run({"seconds": 3.5, "params": params}), expect=1)["add"]
    assert row["former_id"] == "operators/add/m=4/n=8/steady"
    assert row["ratio"] == pytest.approx(3.5, rel=0.01)


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_rows_that_cannot_be_paired_are_said_not_to_be_compared(compare, form):
    new = make_run({"seconds": 3.5, "params": {"shape": "4x8"}})
    text = compare(history(1, 1, params={"m": 4, "n": 8}), new, expect=0, form=form)
    assert "NOT COMPARED" in text


def test_a_stall_fails_though_the_median_is_the_same(compare):
    def run(mean):
        return make_run({"seconds": 1, "mean_seconds": mean, "process_means": [mean] * 3})

    base = [run(mean) for mean in noisy(8, 0.002)]
    assert "mean cost of a call" in compare(base, run(4), expect=1)["add"]["reason"]
    assert 0 < compare(base, run(1), expect=0)["add"]["rules_out"] < 0.1


@pytest.mark.parametrize(
    ("past", "now", "expected"),
    [
        ([511, 512, 511], 512, 0),
        ([40, 41, 40, 41, 40], 41, 0),
        ([511, 512, 511], 600, 1),
        ([511, 511, 511], 512, 1),
        ([0, 0, 0], 1, 1),
    ],
)
def test_a_count_has_noise_only_if_it_has_varied(compare, past, now, expected):
    *base, new = (make_run({"counts": {"allocations": count}}) for count in (*past, now))
    compare(base, new, expect=expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot read bad"), (b"", "bad holds no whole run"), (b"name,time\n", "bad:1:")],
)
def test_a_base_that_is_not_results_is_a_usage_error(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    new = write_runs(tmp_path / "new.jsonl", make_run())
    assert message in orchestrator("compare", "bad", new, cwd=tmp_path, expect=2).stderr


def test_the_output_is_utf_8_in_any_locale(tmp_path):
    write_runs(tmp_path / "base.jsonl", make_run(*named(größe={})))
    write_runs(tmp_path / "new.jsonl", make_run(*named(größe={})))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    arguments = ("compare", "base.jsonl", "new.jsonl", "--format", "json")
    assert "größe" in by_benchmark(orchestrator(*arguments, cwd=tmp_path, env=ascii_only))
