"""Counts and times what NVRTC, CuTe DSL, TileLang and the builders of extensions compile."""

import os
from _thread import get_ident

from orchestrator.light_typing import Any, Callable
from orchestrator.worker import clock, spans
from orchestrator.worker.loading import imports

# By module: the phase that its compiling adds to, and the functions that compile on a cache's miss.
_COMPILERS = {
    "torch.cuda._utils": ("nvrtc", ["_nvrtc_compile"]),
    "cuda.bindings.nvrtc": ("nvrtc", ["nvrtcCompileProgram"]),
    "cupy.cuda.compiler": (
        "cupy",
        ["compile_using_nvrtc", "_compile_using_nvrtc_no_warning", "compile_using_nvcc"],
    ),
    "cutlass.base_dsl.compiler": ("cute_dsl", ["Compiler.compile"]),
    "tilelang.jit.kernel": ("tilelang", ["JITKernel._compile_and_create_adapter"]),
    "torch.utils.cpp_extension": ("ninja", ["_run_ninja_build"]),
    "flashinfer.jit.cpp_ext": ("ninja", ["run_ninja"]),
    "tvm_ffi.cpp.extension": ("ninja", ["build_ninja"]),
}

compilations = 0
_compiling: set[int] = set()  # the threads that are in a compiler, which may call another


def watch() -> None:
    for name in _COMPILERS:
        imports.after(name, _watch_module)


def _watch_module(module: Any) -> None:
    """Wraps a module's compiling functions. One that its release lacks goes uncounted."""
    phase, paths = _COMPILERS[module.__name__]
    for path in paths:
        kind, _, name = path.rpartition(".")
        owner = getattr(module, kind, None) if kind else module
        if function := getattr(owner, name, None):
            setattr(owner, name, _counted(function, phase))


def _counted(function: Callable[..., Any], phase: str) -> Callable[..., Any]:
    import functools

    @functools.wraps(function)
    def counted(*arguments: Any, **options: Any) -> Any:
        global compilations
        if get_ident() in _compiling:
            return function(*arguments, **options)
        folder = [*arguments, *options.values()][0] if phase == "ninja" else None
        _compiling.add(get_ident())
        log_bytes, start = _bytes_of_ninjas_log(folder), clock.monotonic()
        try:
            return function(*arguments, **options)
        finally:
            _compiling.remove(get_ident())
            spans.add(phase, clock.monotonic() - start)
            if folder is None or _bytes_of_ninjas_log(folder) != log_bytes:
                compilations += 1

    return counted


def _bytes_of_ninjas_log(folder: Any) -> int:
    """Returns the size of ninja's log, which grows only if a run of ninja builds something."""
    log = os.path.join(folder, ".ninja_log") if folder else ""
    return os.path.getsize(log) if os.path.isfile(log) else 0
