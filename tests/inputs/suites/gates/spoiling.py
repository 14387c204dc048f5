"""Each of these must be refused, and must leave no mark on the benchmark that comes last."""

import itertools

import torch

from orchestrator import benchmark


@benchmark
def leaks(b):
    x, kept = b.randn(1024), []

    @b.timed
    def run():
        kept.append(x * 2)
        return kept[-1].clone()

    b.reference(lambda: x * 2)


@benchmark
def recompiles(b):
    x, calls = b.randn(16), itertools.count()
    torch._dynamo.config.recompile_limit = 10**6
    compiled = torch.compile(lambda x, label: x * 2 + 0 * len(label), backend="eager")
    b.timed(lambda: compiled(x, str(next(calls) // 8)))
    b.reference(lambda: x * 2)


@benchmark
def changes_threads(b):
    torch.set_num_threads(2)
    b.timed(lambda: 1)


@benchmark
def changes_precision(b):
    b.timed(lambda: torch.set_float32_matmul_precision("high"))


@benchmark
def changes_default_dtype(b):
    torch.set_default_dtype(torch.float64)
    b.timed(lambda: 1)


@benchmark
def comes_last(b):
    @b.timed
    def settings():
        precision = torch.get_float32_matmul_precision()
        return torch.get_num_threads(), precision, str(torch.get_default_dtype())

    b.reference(lambda: (1, "highest", "torch.float32"))
