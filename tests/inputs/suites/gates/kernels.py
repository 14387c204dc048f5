"""Triton kernels, right and wrong. With no GPU the interpreter has to tell them apart."""

import itertools
import os

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.libdevice import rsqrt

from orchestrator import benchmark


@triton.jit
def double(x, out, size, BLOCK: tl.constexpr, UNUSED: tl.constexpr = 0):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, 2 * tl.load(x + offsets, offsets < size), offsets < size)


def doubling(b, size, blocks, dtype=torch.float32):
    x = b.randn(size, dtype=dtype)
    out = b.output(torch.empty_like(x))
    b.reference(lambda: x * 2)

    def launch(**options):
        double[(blocks,)](x, out, size, BLOCK=128, **options)
        return out

    return launch


@benchmark(params={"size": [2**20]}, check_params={"size": 300}, measure=["launch", "steady"])
def right(b, size):
    b.timed(allocations=0)(doubling(b, size, triton.cdiv(size, 128)))


@benchmark(measure="launch")
def bfloat16(b):
    b.timed(doubling(b, 256, 2, torch.bfloat16))


@benchmark(measure="launch")
def too_slow_to_interpret(b):
    b.timed(doubling(b, 2**23, 2**16))


@benchmark(measure="launch")
def grid_too_small(b):
    b.timed(doubling(b, 300, 2))


@benchmark(measure="launch")
def recompiles(b):
    launch, calls = doubling(b, 256, 2), itertools.count()
    b.timed(lambda: launch(UNUSED=min(next(calls) // 100, 4)))


def tuned_doubling(b, **options):
    configs = [triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 256})]
    kernel = triton.autotune(configs, key=[], **options)(double)
    x = b.randn(256)
    b.reference(lambda: x * 2)

    @b.timed(mutates=[x])
    def launch():
        kernel[(2,)](x, x, 256)
        return x


@benchmark(measure="launch")
def autotuner_corrupts(b):
    tuned_doubling(b, do_bench=lambda call, quantiles: (call(), [1.0, 1.0, 1.0])[1])


@benchmark(measure="launch")
def autotuner_restores(b):
    tuned_doubling(b, restore_value=["x"])


@benchmark(measure="launch")
def autotunes_again_and_again(b):
    configs = [triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 256})]
    tie = lambda call, quantiles: [1.0, 1.0, 1.0]  # noqa: E731
    kernel = triton.autotune(configs, key=[], do_bench=tie)(double)
    x = b.randn(256)
    out = b.output(torch.empty_like(x))
    b.reference(lambda: x * 2)

    @b.timed
    def launch():
        kernel.cache.clear()
        kernel[(2,)](x, out, 256)
        return out


@benchmark(measure="launch")
def faults_only_once(b):
    """As a GPU does whose fault depends on where the tensors lie."""
    launch = doubling(b, 256, 2)

    @b.timed
    def faulting():
        if launch() is not None and "CUDA_LAUNCH_BLOCKING" not in os.environ:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")


@benchmark(measure="launch")
def after_a_large_product(b):
    """Without bfloat16 instructions, a CPU would take minutes over the calls of this one."""
    x, w = b.randn(2048, 1024, dtype=torch.bfloat16), b.randn(1024, 512, dtype=torch.bfloat16)
    out = b.output(torch.empty(256, dtype=x.dtype, device=b.device))
    b.timed(allocations=1)(lambda: (double[(2,)](x @ w, out, 256, BLOCK=128), out)[1])
    b.reference(lambda: 2 * (x[0].float() @ w.float())[:256].to(x.dtype))


@triton.jit
def with_libdevice(x, out, scale, KIND: tl.constexpr):
    offsets = tl.arange(0, 128)
    values = tl.load(x + offsets)
    if KIND == "rare":
        values = libdevice.j0(values)
    else:
        values = rsqrt(libdevice.pow(values, 2.0) + 1) * scale.to(values.dtype)
    tl.store(out + offsets, libdevice.tanh(values) if KIND == "wrong" else values)


@benchmark(params={"kind": ["right", "wrong", "rare"]}, measure="launch")
def library_functions(b, kind):
    x = b.randn(128)
    out = b.output(torch.empty_like(x))
    b.reference(lambda: torch.special.bessel_j0(x) if kind == "rare" else 3 * (x * x + 1).rsqrt())

    @b.timed
    def launch():
        with_libdevice[(1,)](x, out, 3.0, kind)
        return out


@benchmark(measure=["cold_start", "launch"])
def given_by_a_kernel(b):
    x = b.randn(256)
    b.reference(lambda: x * 2 + 1)

    def doubled():
        out = torch.zeros_like(x)
        double[(2,)](x, out, 256, BLOCK=128)
        return out

    b.timed(given=doubled)(lambda values: values + 1)


@benchmark(measure="launch")
def reads_what_a_kernel_wrote(b):
    x = b.input(torch.ones(128, device=b.device))
    b.reference(lambda: 0.5)

    @b.timed
    def launch():
        out = torch.zeros_like(x)
        double[(1,)](x, out, 128, BLOCK=128)
        return 1 / out[0].item()
