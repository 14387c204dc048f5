"""Gives Triton's interpreter what compiled kernels have, and that libraries rely on."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from orchestrator.worker.interpreter.narrow_floats import handle_of
from orchestrator.worker.interpreter.patching import Patch, find

# Triton undoes a launch's patches through a scope. Before 3.6 it never does, and this stands in.
_PERMANENT_SCOPE = SimpleNamespace(set_attr=setattr)


def _allow_run_time_ranges(patch_tensor: Any) -> Any:
    """Lets a scalar tensor be the bound of a `range`."""

    def replacement(tensor: Any, *scope: Any) -> None:
        patch_tensor(tensor, *scope)
        # Triton 3.6 takes int() of the array, which numpy 2.4 refuses.
        tensor.__index__ = lambda scalar: int(scalar.handle.data.item())

    return replacement


def _ignoring_nan(operation: Any) -> Callable[[Any], Any]:
    """Returns a patch that computes a minimum or maximum with `operation`, which ignores NaN."""
    return lambda _: lambda builder, left, right: builder.binary_op(left, right, operation)


def _reduce_into_descriptor(builder: Any, kind: Any, block: Any, value: Any, offsets: Any) -> None:
    """Does a tensor descriptor's atomic update, through pointers."""
    name, dtype = kind.name, value.dtype.scalar
    if name == "ADD" and dtype.is_floating():
        name = "FADD"
    elif name in ("MIN", "MAX") and dtype.is_int_unsigned():
        name = f"U{name}"
    pointers, inside = block.materialize_pointers(offsets)
    mask = handle_of(np.asarray(inside.data), builder.get_int1_ty())
    order = find("_ir.MEM_SEMANTIC.RELAXED"), find("_ir.MEM_SYNC_SCOPE.GPU")
    builder.create_atomic_rmw(find(f"_ir.ATOMIC_OP.{name}"), pointers, value, mask, *order)


def _strides_in_bytes(validate: Any) -> Any:
    """Accepts strides that are multiples of 16 bytes, where Triton 3.4 asks for 16 elements."""

    def replacement(descriptor: Any) -> None:
        width = descriptor.base.dtype.element_ty.primitive_bitwidth // 8
        try:
            validate(descriptor)
        except AssertionError as error:
            *outer, last = (stride.data.item() for stride in descriptor.strides)
            is_aligned = last == 1 and not any(stride * width % 16 for stride in outer)
            if not (str(error).startswith("stride") and is_aligned):
                raise

    return replacement


def _strides_as_a_list(make: Any) -> Any:
    """Passes a descriptor's strides as a list, since Triton 3.4 assigns to them."""
    return lambda semantic, base, shape, strides, *rest, **named: make(
        semantic, base, shape, list(strides), *rest, **named
    )


def _no_operation(_: Any) -> Any:
    return lambda _builder: None


def _as_compiled_options(options: Any) -> Any:
    # With no `debug`, the tests for overflow are computed and then ignored.
    return dataclasses.replace(
        options,
        sanitize_overflow=options.debug,
        allowed_dot_input_precisions=(*options.allowed_dot_input_precisions, "bf16x3", "bf16x6"),
    )


def _patch_language_once(patch_language: Any) -> Any:
    """Patches `tl` once for a launch, where Triton does so for each call of a jit function."""
    scope: Any = None  # while a launch runs
    modules: set[str] = set()

    def replacement(function: Any) -> Any:
        nonlocal scope
        import triton.language as tl

        if scope is None:
            scope = patch_language(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
            if scope is None:
                scope = _PERMANENT_SCOPE
            else:
                scope.restore = functools.partial(end_launch, scope.restore)
            _patch_aliases(tl.extra.cuda, scope)
        if function.__module__ not in modules and function.__module__ in sys.modules:
            modules.add(function.__module__)
            if not function.__module__.startswith("triton.language."):
                _patch_aliases(sys.modules[function.__module__], scope)
        return scope

    def end_launch(restore: Callable[[], None]) -> None:
        nonlocal scope
        scope = None
        modules.clear()
        restore()

    return replacement


def _patch_aliases(module: Any, scope: Any) -> None:
    """Patches names such as the `exp` of `from triton.language import exp`, which Triton misses."""
    import triton.language as tl

    for name, value in list(vars(module).items()):
        if _is_builtin(value):
            if value.__module__ in ("triton.language.core", "triton.language.math"):
                patched = getattr(tl, value.__name__, value)
                if patched is not value:
                    scope.set_attr(module, name, patched)
                    continue
            undoing = () if scope is _PERMANENT_SCOPE else (scope,)
            find("_patch_attr")(module, name, value, find("interpreter_builder"), *undoing)


def _is_builtin(value: Any) -> bool:
    if type(value) is type:
        return (value.__module__, value.__name__) == ("triton.language.core", "static_range")
    return type(value) is FunctionType and bool(find("tl.core.is_builtin")(value))


PATCHES = [
    Patch("interpreter_builder.options", _as_compiled_options),
    Patch("_patch_lang", _patch_language_once),
    Patch("_patch_lang_tensor", _allow_run_time_ranges),
    Patch("InterpreterBuilder.create_minnumf", _ignoring_nan(np.fmin)),
    Patch("InterpreterBuilder.create_maxnumf", _ignoring_nan(np.fmax)),
    Patch("InterpreterBuilder.create_descriptor_reduce", lambda _: _reduce_into_descriptor, "new"),
    Patch("TensorDescHandle.validate", _strides_in_bytes),
    Patch("TritonSemantic.make_tensor_descriptor", _strides_as_a_list, "optional"),
    # Launches run one after another here, so none has to wait for the one before.
    Patch("InterpreterBuilder.create_grid_dependency_wait", _no_operation, "new"),
    Patch("InterpreterBuilder.create_grid_dependency_launch_dependents", _no_operation, "new"),
]
USES = [
    "_patch_attr",
    "interpreter_builder.options.allowed_dot_input_precisions",
    "interpreter_builder.options.sanitize_overflow",
    "tl.core.is_builtin",
]
