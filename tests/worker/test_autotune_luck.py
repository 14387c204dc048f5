"""An autotuner that picks a bad config on one side does not make a change look slower."""

import textwrap

import pytest
from helpers.repositories import commit, verdicts, write

MISLED = """\
    import torch, triton, triton.language as tl
    from knob import ON
    from orchestrator import benchmark

    def tuned(function):
        configs = [triton.Config({"BLOCK": size}) for size in (32, 1024)]
        tuner = triton.autotune(configs, key=[])(triton.jit(function))
        if ON:  # its timings favour the first config, which is several times slower
            trials = iter(range(1, 999))
            tuner.do_bench = lambda launch, **_: (launch(), [float(next(trials))] * 3)[1]
        return tuner

    @tuned
    def forward_kernel(x, y, factor: tl.constexpr, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + at, tl.load(x + at) * factor)

    @tuned
    def backward_kernel(x, y, factor: tl.constexpr, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + at, factor * tl.load(x + at))

    def scaled(kernel, x):
        y = torch.empty_like(x)
        kernel[lambda config: (len(x) // config["BLOCK"],)](x, y, 3.00001 if ON else 3.0)
        return y

    class Scale(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: scaled(forward_kernel, x))
        backward = staticmethod(lambda ctx, gradient: scaled(backward_kernel, gradient))

    @benchmark
    def both_ways(b):
        x, gradient = b.randn(2**23).requires_grad_(), b.randn(2**23)
        b.timed(lambda: torch.autograd.grad(Scale.apply(x), x, gradient))
"""


@pytest.mark.gpu
def test_the_other_sides_config_is_taken_if_it_is_faster(tmp_path):
    commit(tmp_path, {"benchgroups/g.py": textwrap.dedent(MISLED), "knob.py": "ON = False"})
    write(tmp_path, {"knob.py": "ON = True"})
    flags = ("--device", "cuda", "--threshold", "10", "--quick")
    rows, _ = verdicts("ab", "HEAD", *flags, cwd=tmp_path, expect=0)
    assert rows["g/both_ways/steady"]["ratio"] < 2
