"""bf16 and fp8 in Triton's interpreter, which keeps their bits and computes on those as integers.

They stay bits here, so that loads, stores, bitcasts, selects and changes of shape are right as
they are. Each operation on numbers decodes its operands, computes in float32 and rounds once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from orchestrator.authoring.context import Skip
from orchestrator.worker.interpreter import float_formats as rounding
from orchestrator.worker.interpreter.patching import Patch, find

_NARROW = {"bf16": rounding.BFLOAT16, "fp8e4nv": rounding.E4M3, "fp8e5": rounding.E5M2}
_NATIVE = {"fp16": rounding.FLOAT16, "fp32": rounding.FLOAT32}


def is_narrow(dtype: Any) -> bool:
    """Whether this is bf16 or an fp8 type, which numpy lacks."""
    name: str = dtype.scalar.name
    return name.startswith(("bf16", "fp8"))


def numbers(handle: Any) -> Any:
    """Returns what a value of any type holds, as an array that numpy can compute on."""
    if is_narrow(handle.dtype):
        return rounding.decode(handle.data, _format(handle.dtype))
    return handle.data


def rounded(values: Any, dtype: Any) -> Any:
    """Rounds an array to `dtype`, and returns it as one of the interpreter's values."""
    if is_narrow(dtype):
        data = rounding.encode(values, _format(dtype))
    else:
        data = values.astype(find("_get_np_dtype")(dtype), copy=False)
    return handle_of(data, dtype)


def handle_of(data: Any, dtype: Any) -> Any:
    """Wraps an array as one of the interpreter's values, without converting it."""
    from triton.runtime.interpreter import TensorHandle

    return TensorHandle(data, dtype.scalar)


def _format(dtype: Any) -> rounding.Format:
    if (name := dtype.scalar.name) not in _NARROW:
        raise Skip(f"Triton's interpreter computes {name} wrongly")
    return _NARROW[name]


def _cast(cast: Any) -> Any:
    def replacement(builder: Any, source: Any, dtype: Any) -> Any:
        if is_narrow(source.dtype) or is_narrow(dtype):
            return rounded(numbers(source), dtype)
        return cast(builder, source, dtype)

    return replacement


def _convert(_builder: Any, source: Any, dtype: Any, mode: Any) -> Any:
    """Converts between float types, with the rounding mode that the kernel asks for."""
    if mode != find("_ir.ROUNDING_MODE.RTZ"):
        return rounded(numbers(source), dtype)
    to = _NATIVE.get(dtype.scalar.name) or _format(dtype)
    bits = rounding.encode(numbers(source), to, toward_zero=True)
    return handle_of(bits.view(find("_get_np_dtype")(dtype)), dtype)


def _bfloat16_constant(builder: Any, value: float) -> Any:
    # The compiler (3.6 to 3.9) passes it through text with six decimals, so 1e-8 is 0 on a GPU.
    printed = f"{np.float32(value):f}"
    return rounded(np.array([float(printed)]), builder.get_bf16_ty())


def _unary(compute: Any) -> Any:
    def replacement(builder: Any, operand: Any, operation: Any) -> Any:
        if is_narrow(operand.dtype):
            return rounded(operation(numbers(operand)), operand.dtype)
        return compute(builder, operand, operation)

    return replacement


def _binary(compute: Any) -> Any:
    def replacement(builder: Any, left: Any, right: Any, operation: Any) -> Any:
        if is_narrow(left.dtype):
            result = operation(numbers(left), numbers(right))
            if result.dtype == bool:
                return handle_of(result, builder.get_int1_ty())
            return rounded(result, left.dtype)
        handle = compute(builder, left, right, operation)
        if handle.data.dtype == bool:  # Triton gives a comparison the type of its operands
            handle.dtype = builder.get_int1_ty()
        return handle

    return replacement


def _ternary(operation: Callable[[Any, Any, Any], Any]) -> Callable[[Any], Any]:
    def replace(compute: Any) -> Any:
        def replacement(builder: Any, x: Any, y: Any, z: Any, *options: Any) -> Any:
            if is_narrow(z.dtype):
                # In float32 a product and a sum would round twice.
                operands = (numbers(each).astype(np.float64) for each in (x, y, z))
                return rounded(operation(*operands), z.dtype)
            return compute(builder, x, y, z, *options)

        return replacement

    return replace


def _dot(compute: Any) -> Any:
    def replacement(builder: Any, left: Any, right: Any, total: Any, *options: Any) -> Any:
        if is_narrow(left.dtype) or is_narrow(right.dtype):
            return rounded(numbers(left) @ numbers(right) + total.data, total.dtype)
        return compute(builder, left, right, total, *options)

    return replacement


def _scaled_dot(compute: Any) -> Any:
    def replacement(builder: Any, *operands: Any) -> Any:
        if any(str(getattr(each, "dtype", "")) == "bf16" for each in operands):
            raise Skip("Triton's interpreter computes dot_scaled of bf16 in float16")
        return compute(builder, *operands)

    return replacement


def _atomic(update: Any) -> Any:
    def replacement(
        builder: Any, operation: Any, pointers: Any, value: Any, mask: Any, *order: Any
    ) -> Any:
        if not is_narrow(value.dtype):
            return update(builder, operation, pointers, value, mask, *order)
        if operation != find("_ir.ATOMIC_OP.FADD"):
            raise Skip(f"Triton's interpreter lacks atomic {operation.name} of {value.dtype}")
        return _add_atomically(pointers.data, value, mask.data)

    return replacement


def _add_atomically(addresses: Any, value: Any, mask: Any) -> Any:
    memory, to = find("_interpreter"), _format(value.dtype)
    addresses, addends = addresses.ravel(), numbers(value).ravel()
    before = np.zeros(addresses.size, value.data.dtype)
    waiting = np.flatnonzero(mask)
    while waiting.size:  # lanes that share an address take turns, and each sum is rounded
        places, first = np.unique(addresses[waiting], return_index=True)
        lanes, every = waiting[first], np.ones(places.size, bool)
        before[lanes] = memory.load(places, every, before[lanes], before.dtype)
        total = rounding.decode(before[lanes], to) + addends[lanes]
        memory.store(places, rounding.encode(total, to), every)
        waiting = np.delete(waiting, first)
    return handle_of(before.reshape(value.data.shape), value.dtype)


def _padded(padding_of: Callable[..., Any]) -> Callable[[Any], Any]:
    """Returns a patch that pads a loaded block with the bits of a NaN, if it asks for NaN.

    Triton would convert NaN to an integer. `padding_of` finds that option among the arguments.
    """

    def replace(load: Any) -> Any:
        def replacement(builder: Any, block: Any, where: Any, *options: Any, **named: Any) -> Any:
            with np.errstate(invalid="ignore"):
                loaded = load(builder, block, where, *options, **named)
            if is_narrow(loaded.dtype) and (
                padding_of(block, *options) == find("_ir.PADDING_OPTION.PAD_NAN")
            ):
                _, inside = block.materialize_pointers(where)
                loaded.data[~np.asarray(inside.data)] = _format(loaded.dtype).nan
            return loaded

        return replacement

    return replace


PATCHES = [
    Patch("InterpreterBuilder.cast_impl", _cast),
    Patch("InterpreterBuilder.create_fp_to_fp", lambda _: _convert),
    Patch("InterpreterBuilder.get_bf16", lambda _: _bfloat16_constant, "new"),
    Patch("InterpreterBuilder.unary_op", _unary),
    Patch("InterpreterBuilder.binary_op", _binary),
    Patch("InterpreterBuilder.create_fma", _ternary(lambda x, y, z: x * y + z)),
    Patch("InterpreterBuilder.create_clampf", _ternary(np.clip)),
    Patch("InterpreterBuilder.create_dot", _dot),
    Patch("InterpreterBuilder.create_dot_scaled", _scaled_dot, "optional"),
    Patch("InterpreterBuilder.create_atomic_rmw", _atomic),
    Patch(
        "InterpreterBuilder.create_descriptor_load",
        _padded(lambda block, *_: getattr(block, "padding", None)),  # Triton 3.4 pads with zeros
    ),
    Patch(
        "InterpreterBuilder.create_tensor_pointer_load",
        _padded(lambda _, padding, *__: padding),
        "optional",  # later versions make plain loads of block pointers
    ),
]
USES = [
    "InterpreterBuilder.get_bf16_ty",
    "InterpreterBuilder.get_int1_ty",
    "TensorDescHandle.materialize_pointers",
    "TensorHandle",
    "_get_np_dtype",
    "_interpreter.load",
    "_interpreter.store",
    "_ir.ATOMIC_OP.FADD",
    "_ir.ROUNDING_MODE.RTZ",
]
