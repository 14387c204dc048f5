"""--cache, and the modes of --autotune."""

import os
import textwrap

import pytest
from helpers.harness import read_rows
from helpers.repositories import commit, verdicts, write
from helpers.suite_runs import Run, write_suite

pytestmark = pytest.mark.slow

SCALING = """
    import os, torch, triton, triton.language as tl
    import _constants

    @triton.jit
    def scale(x, out):
        at = tl.arange(0, 128)
        tl.store(out + at, tl.load(x + at) + _constants.STEP)

    def note(*_, cache_hit, **__):
        with open(os.environ["COMPILE_LOG"], "a") as log:
            print("kept" if cache_hit else "compiled", file=log)

    triton.knobs.compilation.listener = note

    @benchmark(measure="launch")
    def scaling(b):
        x = b.randn(128)
        out = b.output(torch.empty_like(x))
        b.timed(lambda: (scale[(1,)](x, out), out)[1])
"""


def test_kept_kernels_serve_unless_they_are_damaged_or_stale(tmp_path, device):
    def run(step):
        write(tmp_path, {"log": "", "benchgroups/_constants.py": constant.format(step)})
        flags = ("--quick", "--cache", "kept")
        done = Run(tmp_path, *flags, device=device, env={"COMPILE_LOG": tmp_path / "log"})
        (row,) = done.rows.values()
        assert row["kept_kernels"]
        return (tmp_path / "log").read_text().split()[0], row["kernel_details"][0]["digest"]

    constant = "import triton.language\nSTEP = triton.language.constexpr({})\n"
    write_suite(tmp_path, g=SCALING)
    how, digest = run(step=3)
    assert how == "compiled"
    assert run(step=3) == ("kept", digest)
    for archive in (tmp_path / "kept").rglob("*.zip"):
        os.truncate(archive, archive.stat().st_size // 2)
    assert run(step=3) == ("compiled", digest)
    how, other = run(step=4)
    assert how == "compiled" and other != digest


TUNED = """
    import torch, triton, triton.language as tl
    from orchestrator import benchmark

    @triton.autotune([triton.Config({{"BLOCK": n}}) for n in {blocks}], key=[])
    @triton.jit
    def double(x, out, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at) * 2)

    @benchmark(measure="launch")
    def doubling(b):
        x = b.randn(1024)
        out = b.output(torch.empty_like(x))
        b.timed(lambda: (double[lambda meta: (1024 // meta["BLOCK"],)](x, out), out)[1])
        b.reference(lambda: x * 2)
"""


@pytest.fixture
def tuned(tmp_path):
    commit(tmp_path, {"benchgroups/g.py": textwrap.dedent(TUNED).format(blocks=(128, 256))})
    return tmp_path


def test_each_config_can_be_a_row(tuned, device):
    rows = Run(tuned, "--quick", "--autotune", "each", device=device).rows.values()
    assert [row["params"]["config"].split(",")[0] for row in rows] == ["BLOCK-128", "BLOCK-256"]
    assert len({row["kernel_details"][0]["digest"] for row in rows}) == 2
    assert "none" not in {row["checked"] for row in rows}


def test_the_choice_of_base_can_be_held_on_both_sides(tuned, device):
    write(tuned, {"benchgroups/g.py": textwrap.dedent(TUNED).format(blocks=(512, 1024))})
    flags = ("--autotune", "base", "--budget", "0.01", "--device", device, "--output", "new.jsonl")
    verdicts("ab", "HEAD", *flags, cwd=tuned, expect=None)
    (row,) = read_rows(tuned / "new.jsonl")
    assert any(f"BLOCK: {n}," in row["autotune"]["double"] for n in (128, 256))
