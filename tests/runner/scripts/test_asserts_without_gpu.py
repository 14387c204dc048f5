"""A script's own asserts, where its kernels are compiled and not run."""

import pytest
from helpers.harness import orchestrator
from helpers.repositories import commit, write

HELPER = """
def assert_close(found, expected):
    error = (found - expected).abs().max().item()
    assert error < 1e-3, error
"""
SCRIPT = """
import torch, triton, triton.language as tl
import helper

@triton.jit
def fill(out):
    tl.store(out, 1.0)

def ones():
    out = torch.zeros(1, device="cuda")
    fill[(1,)](out)
    return out

assert (ones() == 1).all()
helper.assert_close(ones(), torch.ones(1, device="cuda"))
assert ones().shape == ({length},), "another shape"
{timing}
"""
TIMER = "triton.testing.do_bench(ones)"


def run_script(tmp_path, length, timing, expect):
    """Compares a script with one whose kernel stores another value, and expects this length."""
    script = SCRIPT.format(length=1, timing=timing)
    commit(tmp_path, {"bench.py": script, "helper.py": HELPER})
    write(tmp_path, {"bench.py": SCRIPT.format(length=length, timing=timing).replace("1.0", "2.0")})
    flags = ("--script", "bench.py", "--device", "cpu", "--measure", "steady", "--format", "json")
    return orchestrator("ab", "HEAD", *flags, cwd=tmp_path, expect=expect)


@pytest.mark.slow
def test_an_assert_on_values_that_no_kernel_wrote_is_waived_and_the_row_says_so(tmp_path):
    write(tmp_path, {"bench.py": SCRIPT.format(length=1, timing=TIMER), "helper.py": HELPER})
    orchestrator("run", "--script", "bench.py", "--device", "cpu", cwd=tmp_path)
    assert "own comparisons were waived" in (tmp_path / "results.jsonl").read_text()


@pytest.mark.slow
def test_it_is_waived_in_a_program_that_is_timed_in_place(tmp_path):
    done = run_script(tmp_path, 1, "for _ in range(20):\n    ones()", expect=0)
    assert "changed, but not timed" in done.stdout


@pytest.mark.slow
def test_an_assert_on_a_shape_still_fails(tmp_path):
    assert "another shape" in run_script(tmp_path, 2, TIMER, expect=3).stderr
