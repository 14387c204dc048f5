"""The timers that are recognised with no setting. A new one is a line in one of the two tables."""

import dis
import itertools
import re
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, NamedTuple

from orchestrator.worker.script_timers import timer_internals
from orchestrator.worker.script_timers.outline import Outline, outline_of
from orchestrator.worker.script_timers.stand_ins import (
    do_bench,
    flashinfer,
    inductor,
    kineto,
    pytest_benchmark,
    sglang,
    torch_timer,
    unknown,
)
from orchestrator.worker.script_timers.timer_call import TimerCall

StandIn = Callable[[TimerCall], Any]

_FLASHINFER = (
    "bench_gpu_time",
    "bench_gpu_time_with_cuda_event",
    "bench_gpu_time_with_cudagraph",
    "bench_gpu_time_with_cupti",
)

# By the module that defines them, and their names in it. A version may lack some.
LIBRARY_TIMERS: dict[str, dict[str, StandIn]] = {
    "triton.testing": dict.fromkeys(
        ("do_bench", "do_bench_proton", "do_bench_cudagraph", "do_bench_cudagraph_proton"),
        do_bench.do_bench,
    ),
    "torch.utils.benchmark.utils.timer": dict.fromkeys(
        ("Timer.timeit", "Timer.blocked_autorange", "Timer.adaptive_autorange"),
        torch_timer.measure,
    ),
    timer_internals.INDUCTOR_BENCHMARKING: {
        "Benchmarker.benchmark": inductor.benchmark,
        "Benchmarker.benchmark_cpu": inductor.benchmark_cpu,
        "Benchmarker.benchmark_gpu_with_cuda_graph": inductor.benchmark_gpu_with_cuda_graph,
        "TritonBenchmarker.benchmark_gpu": inductor.benchmark_gpu,
        "InductorBenchmarker.benchmark_gpu": inductor.benchmark_gpu,
        "TorchProfilerBenchmarker.benchmark_gpu": inductor.benchmark_gpu,
        "benchmarker.benchmark_gpu": inductor.benchmark_gpu,  # see shortcuts.warm_compilers
    },
    timer_internals.INDUCTOR_UTILS: {"do_bench_using_profiling": do_bench.do_bench},
    "helion.autotuner.benchmarking": dict.fromkeys(
        ("interleaved_bench", "interleaved_bench_generic"), do_bench.interleaved_bench
    ),
    "flashinfer.testing.utils": dict.fromkeys(_FLASHINFER, flashinfer.bench_gpu_time),
    "pytest_benchmark.fixture": {
        "BenchmarkFixture._raw": pytest_benchmark.call,
        "BenchmarkFixture._raw_pedantic": pytest_benchmark.pedantic,
    },
}


class CopiedTimer(NamedTuple):
    """A timer that projects copy, so that it is known by its looks wherever it is defined."""

    name: str  # a regular expression
    looks_like_it: Callable[[Outline], bool]
    stand_in: StandIn


_CLOCKS = {"elapsed_time", "perf_counter", "perf_counter_ns", "monotonic", "time", "profile"}
_UNIT_IN_A_NAME = re.compile(r"_(s|secs?|seconds|us|usecs?|micros(econds)?|ns)$")
_UNIT_FACTORS = (1e3, 1e-3, 1e6, 1e-6)  # constants that show a conversion from milliseconds


def _times_a_callable(outline: Outline) -> bool:
    """Whether a function takes a callable first and reads a clock itself.

    One that only wraps a timer does not, and is left to convert that timer's answer.
    """
    return outline.parameters[:1] in (("fn",), ("func",)) and not _CLOCKS.isdisjoint(outline.uses)


def _is_tritons(outline: Outline) -> bool:
    """Whether a function is a copy of Triton's `do_bench` that still answers as Triton's does."""
    others = outline.uses - {outline.code.co_name}
    return (
        outline.parameters[:1] == ("fn",)
        and "rep" in outline.parameters
        and "elapsed_time" in outline.uses
        and not outline.passes_arguments_on
        and not any(name.startswith("do_bench") for name in others)
        and not _has_its_own_answer(outline)
    )


def _has_its_own_answer(outline: Outline) -> bool:
    """Whether a copy of `do_bench` shows signs of another unit or form than Triton's."""
    code = outline.code
    if _UNIT_IN_A_NAME.search(code.co_name):
        return True
    if {"quantiles", "return_mode"} & set(outline.parameters):
        return False
    steps = itertools.pairwise(each.opname for each in dis.get_instructions(code))
    returns_several = any(
        made.startswith("BUILD_") or "tuple" in code.co_names
        for made, following in steps
        if following == "RETURN_VALUE"
    )
    return returns_several or any(each in _UNIT_FACTORS for each in code.co_consts)


def _is_sglangs(outline: Outline) -> bool:
    return outline.uses >= sglang.HELPERS and set(outline.parameters) >= sglang.PARAMETERS


def _is_flashinfers(outline: Outline) -> bool:
    takes = set(outline.parameters)
    return _times_a_callable(outline) and takes >= {"fn", "dry_run_iters", "repeat_iters"}


def _is_kineto(outline: Outline) -> bool:
    return outline.parameters[:2] == ("fn", "kernel_names")


# The first line that fits wins.
COPIED_TIMERS = (
    CopiedTimer("do_bench", _is_sglangs, sglang.do_bench),
    CopiedTimer("do_bench.*", _is_tritons, do_bench.do_bench),
    CopiedTimer("|".join(_FLASHINFER), _is_flashinfers, flashinfer.bench_gpu_time),
    CopiedTimer("bench_kineto", _is_kineto, kineto.bench_kineto),
    CopiedTimer("do_bench(_.*)?", _times_a_callable, unknown.timer),
)
COPIED_NAMES = re.compile("|".join(each.name for each in COPIED_TIMERS))


def copies_among(functions: Mapping[str, CodeType]) -> dict[str, StandIn]:
    """Returns the stand-in for each copied timer among one module's functions, by name."""
    found = {}
    for name in filter(COPIED_NAMES.fullmatch, functions):
        outline = outline_of(functions[name], functions)
        for line in COPIED_TIMERS:
            if re.fullmatch(line.name, name) and line.looks_like_it(outline):
                found[name] = line.stand_in
                break
    return found
