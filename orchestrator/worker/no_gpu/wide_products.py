"""Multiplies large 16-bit matrices in float32, where the CPU only stands in for a GPU.

On a CPU without bfloat16 instructions, torch takes a minute for a product that takes half a second
this way. A GPU sums in float32 too.
"""

import contextlib
import functools
import math
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from orchestrator.worker.compat.private import lookup

_OPERATORS = ("mm", "addmm", "bmm", "baddbmm")
_FEWEST_MULTIPLICATIONS = 2**24  # a smaller product is quick enough as torch does it

products = 0  # how many were done in float32
_libraries: list[Any] = []


@contextlib.contextmanager
def standing_in() -> Iterator[None]:
    """Does large 16-bit products in float32 inside the block.

    It slows every product's dispatch, so no call that a row's time rests on may be inside.
    """
    if _libraries or "torch" not in sys.modules:
        yield
        return
    install(sys.modules["torch"])
    try:
        yield
    finally:
        lookup(_libraries.pop(), "_destroy")()


def install(torch: Any) -> None:
    """Overrides the CPU's kernels for matrix products until the process ends."""
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    if not hasattr(torch.library, "get_kernel"):  # torch 2.8, whose products stay slow
        return
    with warnings.catch_warnings(action="ignore"):  # that a kernel is overridden
        for name in _OPERATORS:
            usual = torch.library.get_kernel(f"aten::{name}", "CPU")
            product = functools.partial(_product, torch, name, usual)
            library.impl(name, product, "CPU", with_keyset=True)


def _product(torch: Any, name: str, usual: Any, keys: Any, *tensors: Any, **scales: Any) -> Any:
    global products
    *_, left, right = tensors
    is_narrow = {each.dtype for each in tensors} in ({torch.bfloat16}, {torch.float16})
    if not (is_narrow and right.dim() and left.numel() * right.shape[-1] > _FEWEST_MULTIPLICATIONS):
        return usual.call_boxed(keys, *tensors, **scales)
    products += 1
    shape = (*left.shape[:-1], right.shape[-1])
    widened = (_scratch(torch, each.shape).copy_(each.detach()) for each in tensors)
    result = getattr(torch, name)(*widened, **scales, out=_scratch(torch, shape))
    return left.new_empty(shape).copy_(result)


def _scratch(torch: Any, shape: Any) -> Any:
    """Returns a float32 tensor that torch's allocator does not count among the call's own."""
    return torch.frombuffer(bytearray(4 * math.prod(shape)), dtype=torch.float32).view(shape)
