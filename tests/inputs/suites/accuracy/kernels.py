"""Faults that a tolerance alone lets through, each beside the right kernel."""

import torch
import triton
import triton.language as tl

from orchestrator import benchmark

ROWS, WIDTH = 8, 1000


@triton.jit
def normalize(x, out, n, WIDTH: tl.constexpr, FAULT: tl.constexpr):
    column = tl.arange(0, WIDTH)
    at, inside = tl.program_id(0) * n + column, column < n
    if FAULT == "reads_past_end":
        values = tl.where(inside, tl.load(x + at), 0).to(tl.float32)
    else:
        values = tl.load(x + at, inside, other=0).to(tl.float32)
    count = WIDTH if FAULT == "counts_padding" else n
    squares = tl.sum(values * values) / count + (0.0 if FAULT == "no_epsilon" else 1e-5)
    tl.store(out + at, values * tl.rsqrt(squares), inside)
    if FAULT == "writes_past_end":
        tl.store(out + tl.num_programs(0) * n, 0.0)


FAULTS = ["none", "counts_padding", "no_epsilon", "reads_past_end", "writes_past_end"]


@benchmark(params={"fault": FAULTS}, measure="launch")
def norm(b, fault):
    x = b.randn(ROWS, WIDTH, dtype=torch.bfloat16)
    out = b.output(torch.empty_like(x))
    b.timed(lambda: (normalize[(ROWS,)](x, out, WIDTH, 1024, fault), out)[1])
    b.reference(lambda: torch.rms_norm(x.float(), (WIDTH,), eps=1e-5).to(x.dtype))


def by_order(call, quantiles, times=iter(range(1, 10**6))):  # noqa: B008
    return [next(times)] * 3


@triton.autotune([triton.Config({"BLOCK": n}) for n in (128, 64)], key=[], do_bench=by_order)
@triton.jit
def double(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * 128 + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) * 2)


@benchmark(measure="launch")
def wrong_in_a_losing_config(b):
    x = b.randn(256)
    out = b.output(torch.empty_like(x))
    b.timed(lambda: (double[(2,)](x, out), out)[1])
    b.reference(lambda: x * 2)
