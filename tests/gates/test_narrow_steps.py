"""A small error in float32 is put down to a narrower step only if the call has one."""

import pytest
from helpers.suite_runs import Run, write_suite

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("narrow_steps")]

BENCHMARKS = """\
    import torch, triton, triton.language as tl

    @benchmark
    def off_by_one(b):
        x = b.randn(64, 512)
        b.timed(lambda: x.sum(1) / 511)
        b.reference(lambda: x.mean(1))

    @benchmark
    def one_count_off(b):
        counts = b.input(torch.full((64,), 200.0))
        b.timed(lambda: counts + 1)
        b.reference(lambda: counts.clone())

    @benchmark
    def through_bfloat16(b):
        x = b.randn(64, 512)
        b.timed(lambda: x.bfloat16().float() * 1.1)
        b.reference(lambda: x * 1.1)

    @triton.jit
    def scale(x, out, NARROW: tl.constexpr):
        values = tl.load(x + tl.arange(0, 256))
        if NARROW:
            values = values.to(tl.float16).to(tl.float32) / 1.001
        tl.store(out + tl.arange(0, 256), values * 1.001)

    @benchmark(params={"narrow": [False, True]})
    def kernel(b, narrow):
        x = b.randn(256)
        out = b.output(torch.empty_like(x))
        b.timed(lambda: (scale[(1,)](x, out, narrow), out + x)[1])
        b.reference(lambda: x + x)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, device):
    project = tmp_path_factory.mktemp("narrow_steps")
    write_suite(project, g=BENCHMARKS)
    return Run(project, "--quick", "--keep-passing", device=device, expect=3)


@pytest.mark.parametrize("name", ["off_by_one", "one_count_off", "kernel/narrow=False"])
def test_pure_float32_gets_no_hint(run, name):
    said = run.failures[f"g/{name}/steady"]
    assert "elements wrong" in said
    assert "float16" not in said and "rtol=..." not in said


@pytest.mark.parametrize(
    ("name", "step"),
    [("through_bfloat16", "bfloat16 at benchgroups/g.py:19"), ("kernel/narrow=True", "in float16")],
)
def test_the_hint_names_the_step(run, name, step):
    said = run.failures[f"g/{name}/steady"]
    assert step in said and "rtol=..." in said
