"""What the gates catch beyond a tolerance, and `error` as a tracked figure."""

import re
import shlex
import textwrap

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.repositories import commit, verdicts, write
from helpers.suite_runs import copy_suite

from orchestrator.protocol.hazards import READ_OUT_OF_BOUNDS, WRITE_OUT_OF_BOUNDS
from orchestrator.runner.checks import sanitizer

pytestmark = pytest.mark.xdist_group("accuracy")


class Checked:
    def __init__(self, project, *flags):
        self.project = project
        done = orchestrator("check", *flags, cwd=project, expect=3)
        self.stdout = done.stdout
        self.passed = dict(re.findall(r"^passed: (\S+): (.*)", done.stdout, re.M))
        self.failures = dict(re.findall(r"^FAILED (\S+)\n((?:  .*\n)+)", done.stderr, re.M))


@pytest.fixture(scope="module")
def thorough(tmp_path_factory, device):
    project = copy_suite(tmp_path_factory.mktemp("thorough"), "accuracy")
    return Checked(project, "--device", device, "--thorough")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("kernels/norm/fault=counts_padding/launch", ["bias", "too large", "kernel:   normalize"]),
        ("kernels/norm/fault=no_epsilon/launch", ["accuracy", "small draw", "stress=False"]),
        ("kernels/norm/fault=writes_past_end/launch", ["out of bounds"]),
        ("kernels/wrong_in_a_losing_config/launch", ["double", "BLOCK=64"]),
        ("operations/softmax_with_no_maximum/stress=True/steady", ["NaN", "large draw"]),
        ("operations/mean_loss/shift=1/steady", ["accuracy", "draw"]),
        ("operations/no_tiny_epsilon/steady", ["bias", "small draw"]),
        ("operations/dropout/kept=0.5/steady", ["custom check", "too many were dropped"]),
        ("operations/tied_indices/steady", ["@b.check"]),
        ("operations/one_step_apart/atol=None/steady", ["@b.reference(atol=1)"]),
    ],
)
def test_a_fault_is_refused_with_what_showed_it(thorough, name, words):
    assert name in thorough.failures, thorough.passed.get(name)
    assert [each for each in words if each not in thorough.failures[name]] == []


def test_a_read_past_the_end_is_given_its_line(thorough, device):
    if device == "cuda" and not sanitizer.find():
        assert "compute-sanitizer is not installed" in thorough.stdout
    else:
        assert "kernels.py:17" in thorough.failures["kernels/norm/fault=reads_past_end/launch"]


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("kernels/norm/fault=none/launch", "checked by"),
        ("operations/softmax_with_no_maximum/stress=False/steady", "checked by reference"),
        ("operations/mean_loss/shift=0/steady", "checked by reference"),
        ("operations/logits_in_bfloat16/steady", "checked by reference"),
        ("operations/dropout/kept=0.9/steady", "custom"),
        ("operations/one_step_apart/atol=1/steady", "checked by reference"),
        ("operations/empty_case/steady", "the result is empty"),
    ],
)
def test_right_code_passes(thorough, name, how):
    assert how in thorough.passed.get(name, ""), thorough.failures.get(name)


def test_a_total_that_hides_its_inputs_is_said_to_prove_little(thorough):
    assert re.search("mean_loss/shift=0/steady: the result barely depends on", thorough.stdout)


@pytest.mark.slow
def test_the_printed_command_repeats_a_failure(thorough):
    failure = thorough.failures["operations/softmax_with_no_maximum/stress=True/steady"]
    words = shlex.split(re.search(r"repeat: +python -m orchestrator check (.*)", failure)[1])
    (again,) = Checked(thorough.project, *words).failures.values()
    assert again.splitlines()[:3] == failure.splitlines()[:3]


SUMS = """
    import numpy
    from orchestrator import benchmark

    @benchmark(params={{"how": ["reordered", "narrowed", "excused"]}})
    def sums(b, how):
        x = numpy.random.default_rng(0).normal(size=(256, 64)).astype("float32")
        b.reference(lambda: x.astype("float64").sum(1).astype("float32"), rtol=0.01, atol=0.05)
        ours = x if not {changed} else x[:, ::-1] if how == "reordered" else x.astype("float16")
        ours = ours.astype("float32")
        b.timed(lambda: ours.sum(1))
"""


def test_an_error_that_rises_inside_the_tolerance_is_a_regression(tmp_path):
    suite = textwrap.dedent(SUMS)
    commit(tmp_path, {"benchgroups/g.py": suite.format(changed=False)})
    orchestrator("run", "--quick", "--output", "base.jsonl", cwd=tmp_path)
    write(tmp_path, {"benchgroups/g.py": suite.format(changed=True)})
    flags = ("--threshold", "10000%", "--accept", "*excused*")
    live = ("ab", "HEAD", "--budget", "0.01", "--output", "new.jsonl")
    for command in (live, ("compare", "base.jsonl", "new.jsonl")):
        rows, _ = verdicts(*command, *flags, cwd=tmp_path, expect=1)
        reordered, narrowed, excused = (
            rows[f"g/sums/how={how}/steady"] for how in ("reordered", "narrowed", "excused")
        )
        assert reordered["verdict"] != "regressed"
        assert narrowed["verdict"] == "regressed" and "error" in narrowed["reason"]
        assert excused["accepted"] and not narrowed["accepted"]
    errors = [row["error"] for row in read_rows(tmp_path / "new.jsonl")]
    assert errors[0] < 1e-6 < 1e-4 < errors[1]


def test_the_sanitizers_reports_are_read_in_both_of_its_forms():
    log = """\
========= Invalid __global__ read of size 16 bytes
=========     at softmax+0x1a0 in kernels.py:20
=========     by thread (118,0,0) in block (511,0,0)
=========     Access to 0x7f00 is out of bounds
=========     and is 33 bytes after the nearest allocation at 0x7e00 of size 4,096 bytes
========= Invalid __global__ write of size 4 bytes
=========     at 0x70 in /src/fill.cu:9:fill(float *)
=========     by thread (1,0,0) in block (0,0,0)
"""
    read, written = sanitizer.hazards(log)
    assert read[:4] == (READ_OUT_OF_BOUNDS, "softmax", "kernels.py", 20)
    assert read[4].endswith("33 bytes after the nearest allocation of size 4,096 bytes")
    assert written[:4] == (WRITE_OUT_OF_BOUNDS, "fill(float *)", "/src/fill.cu", 9)
