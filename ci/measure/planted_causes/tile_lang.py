"""A regression in a kernel of TileLang."""

import tilelang
import tilelang.language as T
import torch
from _variant import AFTER

from orchestrator import benchmark

SIZE, TILE = 2**24, 128 if AFTER else 512


@T.prim_func
def doubled(x: T.Tensor((SIZE,), "float32"), y: T.Tensor((SIZE,), "float32")):  # type: ignore[valid-type]
    with T.Kernel(SIZE // TILE, threads=128) as block:
        for i in T.Parallel(TILE):
            y[block * TILE + i] = x[block * TILE + i] * 2


@benchmark(needs="gpu")
def tilelang_small_tiles(b):
    """kernel doubled_kernel .*loads: 1 of 16 bytes -> 1 of 4 bytes"""
    x, kernel = b.randn(SIZE), tilelang.compile(doubled)
    y = torch.empty_like(x)
    b.timed(lambda: (kernel(x, y), y)[1])
    b.reference(lambda: x * 2)
