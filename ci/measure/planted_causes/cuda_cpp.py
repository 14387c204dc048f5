"""Regressions in CUDA C++, from a ctypes library, NVRTC and load_inline."""

import ctypes
from pathlib import Path

import torch
from _variant import AFTER

from orchestrator import benchmark


def timed_launch(b, function, x):
    y = torch.empty_like(x, dtype=torch.float32)

    @b.timed
    def call():
        stream = torch.cuda.current_stream().cuda_stream
        pointers = [ctypes.c_void_p(each.data_ptr()) for each in (x, y)]
        function(*pointers, x.numel(), ctypes.c_void_p(stream))
        return y


def library():
    return ctypes.CDLL(str(Path(__file__).with_name("libkernels.so")))


@benchmark(needs="gpu")
def cuda_spills(b):
    r"""kernel smooth \(.*kernels.cu:\d+\) .*it now spills"""
    timed_launch(b, library().launch_smooth, b.randn(48, 2**17))


@benchmark(needs="gpu")
def cuda_narrow_loads(b):
    """kernel copy_bytes .*loads: 1 of 16 bytes -> 16 of 1 bytes"""
    timed_launch(b, library().launch_copy, b.randn(2**23))


@benchmark(needs="gpu")
def cuda_no_tensor_cores(b):
    """kernel square .*tensor core instructions [0-9]+ -> 0"""
    timed_launch(b, library().launch_square, b.randn(1024, 1024, dtype=torch.float16))


@benchmark(needs="gpu")
def cuda_hidden_wait(b):
    """syncs 0 -> 1: .*cuda_cpp.py:[0-9]+|the code of launch_and_wait differs"""
    timed_launch(b, library().launch_and_wait, b.randn(2**20))


_WAVE = """
extern "C" __global__ void wave(const float* x, float* y) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    float value = x[at];
    for (int i = 0; i < 64; i++) value = value * 0.999%s + 0.001f;
    y[at] = value;
}
"""


@benchmark(needs=["gpu", "cupy"])
def nvrtc_float64_literal(b):
    """kernel wave .*float64 instructions 0 -> [0-9]+"""
    import cupy

    kernel, x = cupy.RawKernel(_WAVE % ("" if AFTER else "f"), "wave"), b.randn(2**22)
    y = torch.empty_like(x)
    b.timed(lambda: (kernel((2**14,), (256,), (x.data_ptr(), y.data_ptr())), y)[1])
    b.reference(lambda: x * 0.999**64 + (1 - 0.999**64))


_NEGATE = """
#include <cuda_runtime.h>
__global__ void negate(const float* x, float* y) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    y[at] = -x[at];
}
extern "C" void launch(const float* x, float* y, int size, cudaStream_t stream) {
    const int block = %d;
    negate<<<size / block, block, 0, stream>>>(x, y);
}
"""


@benchmark(needs="gpu")
def inline_small_blocks(b):
    """kernel negate .*block 256 -> 32"""
    from torch.utils.cpp_extension import load_inline

    source = _NEGATE % (32 if AFTER else 256)
    file = load_inline("negate", "", source, is_python_module=False, no_implicit_headers=True)
    timed_launch(b, ctypes.CDLL(file).launch, b.randn(2**22))
