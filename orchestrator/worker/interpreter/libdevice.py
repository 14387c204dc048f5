"""libdevice's functions of floats, which Triton's interpreter lacks, as torch computes them."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.worker.interpreter.narrow_floats import numbers, rounded

_SAME_NAME = (
    "abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 "
    "expm1 floor fmod hypot isinf isnan lgamma log log10 log1p log2 nextafter pow rsqrt signbit "
    "sin sinh sqrt tan tanh trunc"
)
_TORCH_NAMES = (
    {name: name for name in _SAME_NAME.split()}
    | {f"fast_{name}f": name for name in ("cos", "exp", "log", "log2", "pow", "sin", "tan", "tanh")}
    | {f"{name}_rn": name for name in ("add", "div", "mul", "rsqrt", "sqrt", "sub")}
    | {"fast_dividef": "div", "rcp_rn": "reciprocal", "finitef": "isfinite"}
    | {"rint": "round", "nearbyint": "round"}
)
_FORMULAS: dict[str, Callable[..., Any]] = {
    "round": lambda x: x.trunc() + x.sign() * (x.frac().abs() >= 0.5),  # ties go away from zero
    "llrint": lambda x: x.round().long(),
    "fma": lambda x, y, z: x.double() * y + z,
    "saturatef": lambda x: x.nan_to_num(0.0).clamp(0, 1),
}


def fill() -> None:
    """Replaces libdevice's functions. Call it before a kernel's module imports names from there."""
    from triton.language.extra import cuda, hip, libdevice

    for module in (libdevice, cuda.libdevice, hip.libdevice):
        for name, value in list(vars(module).items()):
            if isinstance(value, FunctionType):  # only the compiler can call it
                setattr(module, name, _computed_by_torch(name))


def _computed_by_torch(name: str) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        import torch
        import triton.language as tl

        if name not in _TORCH_NAMES and name not in _FORMULAS:
            raise Skip(f"Triton's interpreter lacks libdevice.{name}")
        function = _FORMULAS.get(name) or getattr(torch, _TORCH_NAMES[name])
        tensors = [x if isinstance(x, tl.tensor) else tl.cast(x, tl.float32) for x in operands]
        result = function(*(torch.tensor(numbers(each.handle)) for each in tensors))
        dtype = {torch.bool: tl.int1, torch.int64: tl.int64}.get(result.dtype, tensors[0].dtype)
        is_block = any(each.type.is_block() for each in tensors)
        kind = tl.block_type(dtype, list(result.shape)) if is_block else dtype
        return tl.tensor(rounded(result.numpy(), dtype), kind)

    return compute
