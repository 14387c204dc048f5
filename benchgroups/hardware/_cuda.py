"""Compiles CUDA C++ at run time and launches it on torch's stream. No CUDA toolkit is needed."""

import ctypes
import functools
from typing import Any

import torch

NEEDS = ("gpu", "cuda.bindings")  # the CUDA builds of torch install it


class Kernel:
    """An `extern "C"` kernel whose arguments are pointers and ints. Macros are passed by name."""

    def __init__(self, source: str, name: str, **macros: int) -> None:
        from cuda.bindings import driver

        self._driver = driver
        self._function = _load(source, name, tuple(macros.items()))

    def __call__(self, blocks: int, threads: int, *arguments: torch.Tensor | int) -> None:
        values = tuple(each if isinstance(each, int) else each.data_ptr() for each in arguments)
        types = tuple(
            ctypes.c_int if isinstance(each, int) else ctypes.c_void_p for each in arguments
        )
        shape = (blocks, 1, 1, threads, 1, 1)
        stream = self._driver.CUstream(torch.cuda.current_stream().cuda_stream)
        _checked(self._driver.cuLaunchKernel(self._function, *shape, 0, stream, (values, types), 0))


def compile_to_cubin(source: str, target: str, macros: dict[str, int]) -> bytes:
    from cuda.bindings import nvrtc

    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    options = [f"--gpu-architecture={target}", *(f"-D{name}={macros[name]}" for name in macros)]
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [*map(str.encode, options)])
        if int(status):
            log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            _checked(nvrtc.nvrtcGetProgramLog(program, log))
            raise RuntimeError(f"NVRTC failed with {status!r}:\n{log[:-1].decode()}")
        cubin = bytes(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, cubin))
        return cubin
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@functools.cache
def _load(source: str, name: str, macros: tuple[tuple[str, int], ...]) -> Any:
    from cuda.bindings import driver

    torch.cuda.synchronize()  # makes torch's context the current one
    target = "sm_{}{}".format(*torch.cuda.get_device_capability())
    module = _checked(driver.cuModuleLoadData(compile_to_cubin(source, target, dict(macros))))
    return _checked(driver.cuModuleGetFunction(module, name.encode()))


def _checked(outcome: tuple[Any, ...]) -> Any:
    """Takes the status and result that a binding returns, and returns the result or raises."""
    if int(outcome[0]):
        raise RuntimeError(f"a CUDA call failed with {outcome[0]!r}")
    return outcome[-1]
