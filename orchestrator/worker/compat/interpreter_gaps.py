"""Gives Triton's interpreter what compiled kernels have, and that libraries rely on."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from orchestrator.authoring.context import Skip
from orchestrator.worker.compat.interpreter_floats import handle_of, numbers, rounded
from orchestrator.worker.compat.interpreter_names import Patch, find

# libdevice's functions of floats, by the name that torch has for each.
_SAME_NAME = (
    "abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 "
    "expm1 floor fmod hypot lgamma log log10 log1p log2 pow rsqrt sin sinh sqrt tan tanh trunc"
)
_TORCH_NAMES = (
    {name: name for name in _SAME_NAME.split()}
    | {f"fast_{name}f": name for name in ("cos", "exp", "log", "log2", "pow", "sin", "tanh")}
    | {"div_rn": "div", "fast_dividef": "div", "rint": "round", "sqrt_rn": "sqrt"}
)


def fill_libdevice() -> None:
    """Must come before a kernel's module imports names from libdevice."""
    from triton.language.extra import libdevice

    for name, value in list(vars(libdevice).items()):
        if isinstance(value, FunctionType):  # an empty one, which the compiler would replace
            setattr(libdevice, name, _computed_by_torch(name))


def _computed_by_torch(name: str) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        import torch
        import triton.language as tl

        if name not in _TORCH_NAMES:
            raise Skip(f"Triton's interpreter lacks libdevice.{name}")
        tensors = [x if isinstance(x, tl.tensor) else tl.cast(x, tl.float32) for x in operands]
        if len(tensors) == 2:
            tensors = tl.broadcast(*tensors)
        first = tensors[0]
        function = getattr(torch, _TORCH_NAMES[name])
        result = function(*(torch.tensor(numbers(each.handle)) for each in tensors)).numpy()
        return tl.tensor(rounded(result, first.dtype), first.type)

    return compute


class _Float(float):
    """A float argument, with the type that its parameter is annotated with."""

    type_name = "fp32"


def _note_float_types(prepare: Any) -> Any:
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


def _pass_floats_as_tensors(convert: Any) -> Any:
    """As a Python float, a scale would be rounded to the bf16 that it multiplies."""

    def replacement(argument: Any) -> Any:
        import triton.language as tl

        if not isinstance(argument, float):
            return convert(argument)
        dtype = tl.dtype(getattr(argument, "type_name", "fp32"))
        return tl.tensor(rounded(np.array([argument]), dtype), dtype)

    return replacement


def _allow_run_time_ranges(patch_tensor: Any) -> Any:
    def replacement(tensor: Any, *scope: Any) -> None:
        patch_tensor(tensor, *scope)
        # Triton 3.6 takes int() of the array, which numpy 2.4 refuses.
        tensor.__index__ = lambda scalar: int(scalar.handle.data.item())

    return replacement


def _ignoring_nan(operation: Any) -> Callable[[Any], Any]:
    return lambda _: lambda builder, left, right: builder.binary_op(left, right, operation)


def _reduce_into_descriptor(builder: Any, kind: Any, block: Any, value: Any, offsets: Any) -> None:
    name, dtype = kind.name, value.dtype.scalar
    if name == "ADD" and dtype.is_floating():
        name = "FADD"
    elif name in ("MIN", "MAX") and dtype.is_int_unsigned():
        name = f"U{name}"
    pointers, inside = block.materialize_pointers(offsets)
    mask = handle_of(np.asarray(inside.data), builder.get_int1_ty())
    order = find("_ir.MEM_SEMANTIC.RELAXED"), find("_ir.MEM_SYNC_SCOPE.GPU")
    builder.create_atomic_rmw(find(f"_ir.ATOMIC_OP.{name}"), pointers, value, mask, *order)


class _CompiledKernel:
    """What a launch or a warmup gives on a GPU, to be launched again."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __getitem__(self, grid: Any) -> Any:
        return lambda *arguments, stream=None: self._function[tuple(grid)](*arguments)

    def __getattr__(self, name: str) -> Any:
        raise Skip(f"Triton's interpreter has no compiled kernel to give `{name}`")


def _return_compiled_kernels(kind: Any) -> Any:
    def run_and_return(function: Any, *arguments: Any, **options: Any) -> _CompiledKernel:
        run(function, *arguments, **options)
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


PATCHES = [
    Patch("GridExecutor._init_args_hst", _note_float_types),
    Patch("_implicit_cvt", _pass_floats_as_tensors),
    Patch("_patch_lang_tensor", _allow_run_time_ranges),
    Patch("InterpreterBuilder.create_minnumf", _ignoring_nan(np.fmin)),
    Patch("InterpreterBuilder.create_maxnumf", _ignoring_nan(np.fmax)),
    Patch(
        "InterpreterBuilder.create_descriptor_reduce",
        lambda _: _reduce_into_descriptor,
        "new",
    ),
    Patch("InterpretedFunction", _return_compiled_kernels),
]
USES = ["triton.runtime.jit._normalize_ty"]
