"""Softmax over the last dimension."""

import torch
import triton
import triton.language as tl

from orchestrator import Context, benchmark

from ._baselines import against_formula


@triton.jit
def softmax_kernel(x, out, columns, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)
    offsets = tl.program_id(0).to(tl.int64) * columns + column
    inside = column < columns
    scores = tl.load(x + offsets, inside, other=-float("inf")).to(tl.float32)
    weights = tl.exp(scores - tl.max(scores))
    tl.store(out + offsets, weights * (1 / tl.sum(weights)), inside)


@benchmark(
    params={"rows": [16384], "columns": [4096], "dtype": [torch.bfloat16]},
    cpu_params={"rows": 64},
    check_params={"rows": 5, "columns": 300},
)
def softmax(b: Context, rows: int, columns: int, dtype: torch.dtype) -> None:
    """Two dependent reductions over a row that is read from memory once."""
    x = b.randn(rows, columns, dtype=dtype)
    out = b.output(torch.empty_like(x))
    width = triton.next_power_of_2(columns)
    warps = min(max(width // 1024, 1), 16)
    b.work(bytes=2 * x.nbytes, flops=5 * x.numel())

    @b.timed(allocations=0)
    def kernel():
        softmax_kernel[(rows,)](x, out, columns, WIDTH=width, num_warps=warps)
        return out

    def formula():
        scores = x.float()
        weights = (scores - scores.amax(-1, keepdim=True)).exp()
        return (weights / weights.sum(-1, keepdim=True)).to(dtype)

    against_formula(b, formula)

    @b.baseline("torch-native")
    def native():
        return x.softmax(-1)
