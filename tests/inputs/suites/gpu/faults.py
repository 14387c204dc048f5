"""Faults that only a GPU has. A sound benchmark follows each."""

import torch
import triton
import triton.language as tl

from orchestrator import benchmark


@triton.jit
def stray_write(out, offset):
    tl.store(out + offset, 1.0)


def doubles(b):
    x = b.randn(256)
    b.timed(lambda: x + x)
    b.reference(lambda: x * 2)


@benchmark
def illegal_access(b):
    x = b.randn(16)
    b.timed(lambda: stray_write[(1,)](x, 2**42) and None)


@benchmark
def after_illegal_access(b):
    doubles(b)


@benchmark
def out_of_memory(b):
    b.timed(lambda: torch.empty(2**40, device=b.device))


@benchmark
def wrong_index(b):
    b.timed(lambda: torch.ones(1, device="cuda:7"))


@benchmark
def after_the_rest(b):
    doubles(b)
