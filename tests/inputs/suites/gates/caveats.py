"""Honest calls. Some rows must say what limits them, and the others must say nothing."""

from concurrent.futures import ThreadPoolExecutor

import torch

from orchestrator import benchmark


def square(b, x):
    b.timed(lambda: x @ x)
    b.reference(lambda: x @ x)


@benchmark
def derived_input(b):
    square(b, (b.randn(64, 64) * 0.1).double())


@benchmark
def packed_weight(b):
    x, weight = b.randn(64, 64), b.input(b.randn(64, 64))
    packed = weight.t().contiguous()
    b.timed(lambda: x @ packed.t())
    b.reference(lambda: x @ weight)


@benchmark
def waits_for_its_pool(b):
    x, pool = b.randn(64, 64), ThreadPoolExecutor(1)
    b.timed(lambda: pool.submit(torch.neg, x).result())
    b.reference(lambda: -x)


@benchmark
def constant_input(b):
    square(b, torch.eye(64, device=b.device))


@benchmark
def zeros(b):
    x, nothing = b.randn(64, 64), torch.zeros(64, 64, device=b.device)
    b.timed(lambda: x + x @ nothing)
    b.reference(lambda: x.clone())


def halve(x):
    return x / 2


halve_everywhere = torch.compile(halve, backend="eager", dynamic=False)


@benchmark(params={"size": list(range(2, 12))})
def one_shape_a_row(b, size):
    x = b.randn(size)
    b.timed(lambda: halve_everywhere(x))
    b.reference(lambda: x / 2)


@benchmark
def ten_shapes_a_call(b):
    inputs = [b.randn(size) for size in range(2, 12)]
    b.timed(lambda: [halve_everywhere(x) for x in inputs])
    b.reference(lambda: [x / 2 for x in inputs])
