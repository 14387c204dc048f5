"""Explicit time steps of the heat equation on a cube, with zero beyond its faces."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from orchestrator import Context, benchmark

RATE = 0.1  # the scheme is stable up to 1/6
LINES = 4  # of the cube, that one block updates


@triton.jit
def step_kernel(field, out, rate, edge, LINES: tl.constexpr, WIDTH: tl.constexpr):
    i = tl.arange(0, WIDTH)[None, :]
    j = tl.program_id(0) * LINES + tl.arange(0, LINES)[:, None]
    k = tl.program_id(1).to(tl.int64)
    inside = (i < edge) & (j < edge)
    offsets = (k * edge + j) * edge + i
    cell = field + offsets
    around = (
        tl.load(cell - 1, inside & (i > 0), other=0.0)
        + tl.load(cell + 1, inside & (i < edge - 1), other=0.0)
        + tl.load(cell - edge, inside & (j > 0), other=0.0)
        + tl.load(cell + edge, inside & (j < edge - 1), other=0.0)
        + tl.load(cell - edge * edge, inside & (k > 0), other=0.0)
        + tl.load(cell + edge * edge, inside & (k < edge - 1), other=0.0)
    )
    centre = tl.load(cell, inside)
    tl.store(out + offsets, centre + rate * (around - 6 * centre), inside)


@benchmark(
    params={"edge": [128], "steps": [50]},
    cpu_params={"edge": 32, "steps": 10},
    check_params={"edge": 6, "steps": 3},
    cpu_threads=[1, "cores"],
    timer="wall",
    cache="warm",
)
def stencil_time_loop(b: Context, edge: int, steps: int) -> None:
    """Launch gaps: a loop of short 7-point stencil kernels, timed by the wall clock."""
    initial = b.randn(edge, edge, edge)
    buffers = [b.output(torch.empty_like(initial)) for _ in range(2)]
    grid = (triton.cdiv(edge, LINES), edge)
    width = triton.next_power_of_2(edge)
    updates = steps * initial.numel()
    b.work(bytes=2 * steps * initial.nbytes, flops=9 * updates, elements=updates)

    @b.timed(allocations=0)
    def loop():
        field = initial
        for step in range(steps):
            out = buffers[step % 2]
            step_kernel[grid](field, out, RATE, edge, LINES=LINES, WIDTH=width)
            field = out
        return field

    @b.reference
    @b.baseline("torch-ref")
    def plain():
        field = initial
        for _ in range(steps):
            padded = F.pad(field, [1] * 6)
            around = padded[1:-1, 1:-1, :-2] + padded[1:-1, 1:-1, 2:]
            around += padded[1:-1, :-2, 1:-1] + padded[1:-1, 2:, 1:-1]
            around += padded[:-2, 1:-1, 1:-1] + padded[2:, 1:-1, 1:-1]
            field = field + RATE * (around - 6 * field)
        return field
