"""Makes a launch in Triton's interpreter take and give what one on a GPU does."""

import functools
import inspect
import operator
from typing import Any

import numpy as np

from orchestrator.authoring.context import Skip
from orchestrator.worker.interpreter.narrow_floats import rounded
from orchestrator.worker.interpreter.patching import Patch, find


class _Float(float):
    """A float argument, with the type that its parameter is annotated with."""

    type_name = "fp32"


def _note_float_types(prepare: Any) -> Any:
    """Marks each float argument whose parameter is annotated with another type than fp32."""

    def replacement(launch: Any, *given: Any) -> Any:
        def typed(name: str, value: Any) -> Any:
            if not isinstance(value, float) or name not in launch.fn.__annotations__:
                return value
            type_name = find("triton.runtime.jit._normalize_ty")(launch.fn.__annotations__[name])
            if type_name in ("fp16", "bf16", "fp64"):
                value = _Float(value)
                value.type_name = type_name
            return value

        arguments, named = prepare(launch, *given)
        # Triton reports surplus arguments.
        arguments[: len(launch.arg_names)] = map(typed, launch.arg_names, arguments)
        return arguments, {name: typed(name, value) for name, value in named.items()}

    return replacement


def _pass_scalars_as_tensors(convert: Any) -> Any:
    """Passes floats and bools as tensors. A Python float would be rounded to its operand's bf16."""

    def replacement(argument: Any) -> Any:
        import triton.language as tl

        if isinstance(argument, bool):  # which fails up to Triton 3.7
            return tl.tensor(rounded(np.array([argument]), tl.int1), tl.int1)
        if not isinstance(argument, float):
            return convert(argument)
        dtype = tl.dtype(getattr(argument, "type_name", "fp32"))
        return tl.tensor(rounded(np.array([argument]), dtype), dtype)

    return replacement


class _Metadata:
    """Stands in for a compiled kernel's metadata."""

    shared = 1024  # bytes, as for a small kernel. Launchers divide by it to size a persistent grid.

    def __getattr__(self, name: str) -> Any:
        raise Skip(f"Triton's interpreter has no compiled kernel to give `metadata.{name}`")


class _CompiledKernel:
    """Stands in for the compiled kernel that a launch or a warmup returns on a GPU."""

    # Launchers size a persistent grid by these. Nothing is compiled, so they are a small kernel's.
    n_regs, n_spills = 32, 0

    def __init__(self, function: Any) -> None:
        self._function = function
        self.metadata = _Metadata()

    def _init_handles(self) -> None:
        """Does nothing, since there is nothing to load."""

    def __getitem__(self, grid: Any) -> Any:
        return lambda *arguments, stream=None: self._function[tuple(grid)](*arguments)

    def __getattr__(self, name: str) -> Any:
        raise Skip(f"Triton's interpreter has no compiled kernel to give `{name}`")


def _resolved_grid(
    grid: Any, kernel: Any, arguments: Any, named: dict[str, Any]
) -> tuple[int, ...]:
    """Returns the grid as a tuple of integers.

    The interpreter would refuse a list, and would give a grid's function pointers for tensors.
    """
    if callable(grid):
        signature = inspect.signature(kernel)
        own = {name: value for name, value in named.items() if name in signature.parameters}
        bound = signature.bind(*arguments, **own)
        bound.apply_defaults()
        grid = grid(dict(bound.arguments))
    return tuple(map(operator.index, grid))


def _return_compiled_kernels(kind: Any) -> Any:
    """Makes a launch and a warmup of an `InterpretedFunction` return a `_CompiledKernel`."""

    def run_and_return(
        function: Any, *arguments: Any, grid: Any, warmup: bool, **named: Any
    ) -> _CompiledKernel:
        if not warmup:
            grid = _resolved_grid(grid, function.fn, arguments, named)
            run(function, *arguments, grid=grid, warmup=False, **named)
        return _CompiledKernel(function)

    def launcher(function: Any, grid: Any) -> Any:
        return functools.partial(run_and_return, function, grid=grid, warmup=False)

    def run_on_instance(function: Any, *arguments: Any, **options: Any) -> None:
        function.run(*arguments, **options)

    run = getattr(kind, "run", run_on_instance)
    if run is run_on_instance:  # Triton 3.4, which has no warmup either
        kind.__getitem__ = launcher
        kind.warmup = lambda function, *_, **__: _CompiledKernel(function)
    else:
        kind.run = run_and_return
    return kind


def _refuse_gluon(run: Any) -> Any:
    def replacement(function: Any, *arguments: Any, **options: Any) -> Any:
        if type(function).__name__ == "GluonJITFunction":
            raise Skip(
                f"{function.__name__} is a Gluon kernel, which Triton's interpreter cannot run"
            )
        return run(function, *arguments, **options)

    return replacement


def _try_distinct_configs(try_config: Any) -> Any:
    """Tries only one of the configs that differ just in warps or stages, which are alike here."""

    def replacement(tuner: Any, *arguments: Any, config: Any, **named: Any) -> Any:
        if getattr(tuner, "tried_for", None) is not tuner.nargs:  # which each launch makes anew
            tuner.tried_for, tuner.tried = tuner.nargs, {}
        options = config.all_kwargs()
        seen = repr([options.get(name) for name in tuner.arg_names]), config.pre_hook
        if seen not in tuner.tried:
            tuner.tried[seen] = try_config(tuner, *arguments, config=config, **named)
        return tuner.tried[seen]

    return replacement


PATCHES = [
    Patch("triton.runtime.Autotuner._bench", _try_distinct_configs),
    Patch("GridExecutor._init_args_hst", _note_float_types),
    Patch("_implicit_cvt", _pass_scalars_as_tensors),
    Patch("InterpretedFunction", _return_compiled_kernels),
    Patch("triton.runtime.jit.JITFunction.run", _refuse_gluon),
]
USES = ["triton.runtime.jit._normalize_ty"]
