"""Finds what a program does beside its steady work: compiling, tuning, capturing and loading."""

import functools
from _thread import get_ident
from collections.abc import Callable
from typing import Any, Protocol

from orchestrator.worker.compat import uncompiled
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.loading import imports

COMPILATIONS, TUNINGS = "compilations", "autotunings"

# A module, a function in it, and the count that each call adds to.
_FUNCTIONS = (
    ("torch._dynamo.convert_frame", "_compile", COMPILATIONS),
    ("torch._inductor.compile_fx", "_compile_fx_inner", COMPILATIONS),  # a backward's comes late
    ("torch._inductor.runtime.triton_heuristics", "CachingAutotuner.bench", ""),
    ("torch._inductor.runtime.triton_heuristics", "CachingAutotuner.precompile", ""),
    (
        "torch._inductor.runtime.triton_heuristics",
        "CachingAutotuner.autotune_to_one_config",
        TUNINGS,
    ),
    ("torch.utils.cpp_extension", "_jit_compile", COMPILATIONS),
    ("torch.utils.data.dataloader", "DataLoader.__iter__", ""),
    ("torch.utils.data.dataloader", "_BaseDataLoaderIter.__next__", ""),
)


class Omitter(Protocol):
    def begin_leaving_out(self, count: str = "") -> None: ...
    def end_leaving_out(self) -> None: ...


def leave_out(omitter: Omitter) -> None:
    for module, path, count in _FUNCTIONS:
        imports.after(module, functools.partial(_wrap, omitter, path, count))
    imports.after("triton", functools.partial(_leave_out_of_triton, omitter))
    imports.after("torch", functools.partial(_leave_out_captures, omitter))


def stop_during_waits(torch: Any, stopwatch: Any) -> None:
    """For a call's host time, which has no wait for the device."""
    for name in ("_cuda_synchronize", "_accelerator_synchronizeDevice"):
        stop_during(lookup(torch, "_C"), name, stopwatch)
    for kind in (torch.cuda.Event, torch.cuda.Stream):
        stop_during(kind, "synchronize", stopwatch)


def stop_during(owner: Any, name: str, stopwatch: Any) -> None:
    wait, thread = lookup(owner, name), get_ident()

    @uncompiled.hook
    def wait_off_the_clock(*arguments: Any) -> Any:
        if get_ident() != thread:
            return wait(*arguments)
        with stopwatch:
            return wait(*arguments)

    setattr(owner, name, wait_off_the_clock)


def left_out(omitter: Omitter, function: Callable[..., Any], count: str = "") -> Callable[..., Any]:
    @functools.wraps(function)
    @uncompiled.wrapper
    def call(*arguments: Any, **named: Any) -> Any:
        omitter.begin_leaving_out(count)
        try:
            return function(*arguments, **named)
        finally:
            omitter.end_leaving_out()

    return call


def _wrap(omitter: Omitter, path: str, count: str, module: Any) -> None:
    inner, _, name = path.rpartition(".")
    owner = lookup(module, inner) if inner else module
    setattr(owner, name, left_out(omitter, lookup(owner, name), count))


def _leave_out_of_triton(omitter: Omitter, triton: Any) -> None:
    from orchestrator.worker.compilers import autotuner

    if hasattr(triton.runtime.JITFunction, "_do_compile"):  # since 3.5
        _wrap(omitter, "runtime.JITFunction._do_compile", COMPILATIONS, triton)
    else:
        _wrap(omitter, "compiler.compile", COMPILATIONS, triton)
    _wrap(omitter, "runtime.JITFunction.create_binder", "", triton)  # which starts the driver
    kernel = lookup(triton, "compiler.CompiledKernel")
    load = left_out(omitter, lookup(kernel, "_init_handles"))  # up to 3.6, that builds a launcher
    kernel._init_handles = uncompiled.hook(lambda each: each.module is None and load(each))
    autotuner.wrap_choosers(lambda choose: left_out(omitter, choose, TUNINGS))


def _leave_out_captures(omitter: Omitter, torch: Any) -> None:
    """What is launched into a CUDA graph does not run until the graph is replayed."""
    graph = torch.cuda.CUDAGraph
    begin, end = graph.capture_begin, graph.capture_end

    def capture_begin(*arguments: Any, **named: Any) -> None:
        omitter.begin_leaving_out()
        try:
            begin(*arguments, **named)
        except BaseException:
            omitter.end_leaving_out()
            raise

    def capture_end(*arguments: Any) -> None:
        try:
            end(*arguments)
        finally:
            omitter.end_leaving_out()

    graph.capture_begin, graph.capture_end = capture_begin, capture_end
