"""Gives Triton's interpreter what compiled kernels have, and that libraries rely on."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from orchestrator.authoring.context import Skip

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


def fill() -> None:
    """Must come before a kernel's module imports names from libdevice."""
    from triton.language.extra import libdevice
    from triton.runtime import interpreter

    for name, value in list(vars(libdevice).items()):
        if isinstance(value, FunctionType):  # an empty one, which the compiler would replace
            setattr(libdevice, name, _computed_by_torch(name))

    convert = interpreter._implicit_cvt
    interpreter._implicit_cvt = lambda each: _Float(each) if type(each) is float else convert(each)

    patch_tensor = interpreter._patch_lang_tensor

    def patch_with_index(tensor: Any, *scope: Any) -> None:
        patch_tensor(tensor, *scope)
        # For range(). Triton 3.6 takes int() of the array, which numpy 2.4 refuses.
        tensor.__index__ = lambda scalar: int(scalar.handle.data.item())

    interpreter._patch_lang_tensor = patch_with_index


class _Float(float):
    """A compiled kernel gets a float argument as a tensor, and may convert it."""

    def to(self, dtype: Any) -> Any:
        import triton.language as tl

        return tl.full((), float(self), dtype)

    cast = to


def _computed_by_torch(name: str) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        import torch
        import triton.language as tl
        from triton.runtime.interpreter import TensorHandle

        if name not in _TORCH_NAMES:
            raise Skip(f"Triton's interpreter lacks libdevice.{name}")
        tensors = [x if isinstance(x, tl.tensor) else tl.cast(x, tl.float32) for x in operands]
        if len(tensors) == 2:
            tensors = tl.broadcast(*tensors)
        first = tensors[0]
        function = getattr(torch, _TORCH_NAMES[name])
        result = function(*(torch.tensor(each.handle.data) for each in tensors)).numpy()
        handle = TensorHandle(result.astype(first.handle.data.dtype), first.dtype)
        return tl.tensor(handle, first.type)

    return compute
