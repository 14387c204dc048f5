"""A regression in a kernel of CuTe DSL."""

import cutlass
import torch
from _variant import AFTER
from cutlass import cute
from cutlass.cute.runtime import from_dlpack

from orchestrator import benchmark

SIZE, BLOCK = 2**22, 256
Wide = cutlass.Float64 if AFTER else cutlass.Float32


@cute.kernel
def decay(x: cute.Tensor, y: cute.Tensor):
    at = cute.arch.block_idx()[0] * BLOCK + cute.arch.thread_idx()[0]
    value = x[at]
    for _ in cutlass.range_constexpr(64):
        value = (value.to(Wide) * Wide(0.999) + Wide(0.001)).to(cutlass.Float32)
    y[at] = value


@cute.jit
def launch(x: cute.Tensor, y: cute.Tensor):
    decay(x, y).launch(grid=(SIZE // BLOCK, 1, 1), block=(BLOCK, 1, 1))


@benchmark(needs="gpu")
def cute_float64(b):
    """kernel kernel_cutlass_decay.*float64 instructions 0 -> [0-9]+"""
    x = b.randn(SIZE)
    y = torch.empty_like(x)
    tensors = from_dlpack(x), from_dlpack(y)
    compiled = cute.compile(launch, *tensors)
    b.timed(lambda: (compiled(*tensors), y)[1])
    b.reference(lambda: x * 0.999**64 + (1 - 0.999**64))
