"""Pooling of channels-last images over 3 x 3 windows, with stride 2 and padding 1."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from orchestrator import Context, benchmark

from ._baselines import against_formula

PIXELS = 16  # of the result, that one block computes
IMAGES: dict[str, Any] = {
    "params": {"batch": [128], "edge": [112], "channels": [64], "dtype": [torch.float16]},
    "cpu_params": {"batch": 1},
    "check_params": {"batch": 2, "edge": 9, "channels": 5},
}


@triton.jit
def pool_kernel(
    x,
    out,
    pixels,
    EDGE: tl.constexpr,
    CHANNELS: tl.constexpr,
    MAXIMUM: tl.constexpr,
    PIXELS: tl.constexpr,
    WIDTH: tl.constexpr,
):
    POOLED: tl.constexpr = (EDGE + 1) // 2
    PADDING: tl.constexpr = -float("inf") if MAXIMUM else 0.0
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)[:, None]
    channel = tl.arange(0, WIDTH)[None, :]
    inside = (pixel < pixels) & (channel < CHANNELS)
    image = x + (pixel // (POOLED * POOLED)).to(tl.int64) * (EDGE * EDGE * CHANNELS) + channel
    result = tl.full((PIXELS, WIDTH), PADDING, tl.float32)
    for tap in tl.static_range(9):
        row = pixel // POOLED % POOLED * 2 + (tap // 3 - 1)
        column = pixel % POOLED * 2 + (tap % 3 - 1)
        present = inside & (row >= 0) & (row < EDGE) & (column >= 0) & (column < EDGE)
        value = tl.load(image + (row * EDGE + column) * CHANNELS, present, other=PADDING)
        result = tl.maximum(result, value) if MAXIMUM else result + value
    if not MAXIMUM:
        result *= 1 / 9
    tl.store(out + pixel.to(tl.int64) * CHANNELS + channel, result, inside)


def pool(b: Context, x: torch.Tensor, *, maximum: bool) -> None:
    batch, edge, _, channels = x.shape
    pooled = (edge + 1) // 2
    pixels = batch * pooled**2
    out = b.output(x.new_empty(batch, pooled, pooled, channels))
    grid = (triton.cdiv(pixels, PIXELS),)
    width = triton.next_power_of_2(channels)
    b.work(bytes=x.nbytes + out.nbytes, elements=out.numel())

    @b.timed(allocations=0)
    def kernel():
        pool_kernel[grid](x, out, pixels, edge, channels, maximum, PIXELS, width)
        return out

    def formula():
        padded = F.pad(x, (0, 0, 1, 1, 1, 1), value=-torch.inf if maximum else 0.0)
        starts = [slice(start, start + edge, 2) for start in range(3)]
        taps = [padded[:, rows, columns] for rows in starts for columns in starts]
        if maximum:
            return functools.reduce(torch.maximum, taps)
        return (functools.reduce(torch.add, [tap.float() for tap in taps]) / 9).to(x.dtype)

    against_formula(b, formula)

    @b.baseline("torch-native")
    def native():
        operator = F.max_pool2d if maximum else F.avg_pool2d
        return operator(x.permute(0, 3, 1, 2), 3, stride=2, padding=1).permute(0, 2, 3, 1)


@benchmark(**IMAGES)
def average_pool(b: Context, batch: int, edge: int, channels: int, dtype: torch.dtype) -> None:
    """Overlapping windows that are summed, with the cache left to serve the overlap."""
    pool(b, b.randn(batch, edge, edge, channels, dtype=dtype), maximum=False)


@benchmark(**IMAGES)
def max_pool(b: Context, batch: int, edge: int, channels: int, dtype: torch.dtype) -> None:
    """The maximum of each window, without the indices that a backward pass would need."""
    pool(b, b.randn(batch, edge, edge, channels, dtype=dtype), maximum=True)
