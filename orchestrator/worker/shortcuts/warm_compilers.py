"""Sets the compilers up for speed, in a worker that times nothing cold."""

import functools
from typing import Any

from orchestrator.protocol.cases import Setup
from orchestrator.worker import device_lock
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.loading import imports


def watch(setup: Setup) -> None:
    """Hooks the autotuners and caches of Triton and inductor, once those are imported."""
    imports.after("triton", functools.partial(_set_up_triton, setup))
    imports.after("torch._inductor.runtime.benchmarking", _tune_inductor_alone)


def _set_up_triton(setup: Setup, triton: Any) -> None:
    from orchestrator.worker.compilers import autotune_choices, autotuner
    from orchestrator.worker.shortcuts import kept_kernels

    autotuner.choose_with(triton, functools.partial(autotune_choices.choose, setup))
    kept_kernels.key_on_constants(triton)
    if setup.kept_kernels:
        kept_kernels.keep_in(setup.kept_kernels, triton)


def _tune_inductor_alone(benchmarking: Any) -> None:
    """Has inductor take the device lock while it times its candidates."""
    benchmarker = lookup(benchmarking, "benchmarker")
    benchmark = lookup(benchmarker, "benchmark_gpu")

    @functools.wraps(benchmark)
    def benchmark_alone(*arguments: Any, **named: Any) -> Any:
        with device_lock.changed_to(device_lock.ALONE):
            return benchmark(*arguments, **named)

    benchmarker.benchmark_gpu = benchmark_alone
