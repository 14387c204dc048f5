"""Keeps what a program does beside its steady work out of its rows.

That is compiling, autotuning, capturing CUDA graphs, loading data and waiting for the device.
"""

import functools
from _thread import get_ident
from collections.abc import Callable
from typing import Any, Protocol

from orchestrator.worker.compat import uncompiled
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.loading import imports

COMPILATIONS = "compilations"
TUNINGS = "autotunings"

_INDUCTORS_TUNER = "torch._inductor.runtime.triton_heuristics"

# A module, a function in it, and the count that each call adds to, if any.
_FUNCTIONS = (
    ("torch._dynamo.convert_frame", "_compile", COMPILATIONS),
    ("torch._inductor.compile_fx", "_compile_fx_inner", COMPILATIONS),  # a backward's comes late
    (_INDUCTORS_TUNER, "CachingAutotuner.bench", ""),
    (_INDUCTORS_TUNER, "CachingAutotuner.precompile", ""),
    (_INDUCTORS_TUNER, "CachingAutotuner.autotune_to_one_config", TUNINGS),
    ("torch.utils.cpp_extension", "_jit_compile", COMPILATIONS),
    ("torch.utils.data.dataloader", "DataLoader.__iter__", ""),
    ("torch.utils.data.dataloader", "_BaseDataLoaderIter.__next__", ""),
)


class Pausable(Protocol):
    """A record of a program's work that can be paused, as `in_place.timeline.Timeline` can."""

    def begin_leaving_out(self, count: str = "") -> None: ...
    def end_leaving_out(self) -> None: ...


def leave_out(timeline: Pausable) -> None:
    """Pauses the timeline whenever the program compiles, tunes, captures or loads data."""
    for module, path, count in _FUNCTIONS:
        imports.after(module, functools.partial(_wrap, timeline, path, count))
    imports.after("triton", functools.partial(_leave_out_of_triton, timeline))
    imports.after("torch", functools.partial(_leave_out_captures, timeline))


def stop_during_waits(torch: Any, stopwatch: Any) -> None:
    """Stops the stopwatch while the program waits for the device, so it reads host time."""
    for name in ("_cuda_synchronize", "_accelerator_synchronizeDevice"):
        stop_during(lookup(torch, "_C"), name, stopwatch)
    for kind in (torch.cuda.Event, torch.cuda.Stream):
        stop_during(kind, "synchronize", stopwatch)


def stop_during(owner: Any, name: str, stopwatch: Any) -> None:
    """Stops the stopwatch while this thread is in the function `owner.name`."""
    wait, thread = lookup(owner, name), get_ident()

    @uncompiled.hook
    def wait_off_the_clock(*arguments: Any) -> Any:
        if get_ident() != thread:
            return wait(*arguments)
        with stopwatch:
            return wait(*arguments)

    setattr(owner, name, wait_off_the_clock)


def left_out(
    timeline: Pausable, function: Callable[..., Any], count: str = ""
) -> Callable[..., Any]:
    """Returns a wrapper that pauses the timeline for each call, and adds one to `count`."""

    @functools.wraps(function)
    @uncompiled.wrapper
    def call(*arguments: Any, **named: Any) -> Any:
        timeline.begin_leaving_out(count)
        try:
            return function(*arguments, **named)
        finally:
            timeline.end_leaving_out()

    return call


def _wrap(timeline: Pausable, path: str, count: str, module: Any) -> None:
    inner, _, name = path.rpartition(".")
    owner = lookup(module, inner) if inner else module
    setattr(owner, name, left_out(timeline, lookup(owner, name), count))


def _leave_out_of_triton(timeline: Pausable, triton: Any) -> None:
    from orchestrator.worker.compilers import autotuner

    if hasattr(triton.runtime.JITFunction, "_do_compile"):  # since 3.5
        _wrap(timeline, "runtime.JITFunction._do_compile", COMPILATIONS, triton)
    else:
        _wrap(timeline, "compiler.compile", COMPILATIONS, triton)
    _wrap(timeline, "runtime.JITFunction.create_binder", "", triton)  # which starts the driver
    kernel = lookup(triton, "compiler.CompiledKernel")
    load = left_out(timeline, lookup(kernel, "_init_handles"))  # up to 3.6, that builds a launcher
    kernel._init_handles = uncompiled.hook(lambda each: each.module is None and load(each))
    autotuner.wrap_choosers(lambda choose: left_out(timeline, choose, TUNINGS))


def _leave_out_captures(timeline: Pausable, torch: Any) -> None:
    """Leaves out the capture of a CUDA graph, whose launches run only when it is replayed."""
    graph = torch.cuda.CUDAGraph
    begin, end = graph.capture_begin, graph.capture_end

    def capture_begin(*arguments: Any, **named: Any) -> None:
        timeline.begin_leaving_out()
        try:
            begin(*arguments, **named)
        except BaseException:
            timeline.end_leaving_out()
            raise

    def capture_end(*arguments: Any) -> None:
        try:
            end(*arguments)
        finally:
            timeline.end_leaving_out()

    graph.capture_begin, graph.capture_end = capture_begin, capture_end
