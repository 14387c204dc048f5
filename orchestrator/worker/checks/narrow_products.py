"""Has a reference round its products of 16-bit matrices, as a library that stores them must.

A fused loss takes its logits from cuBLAS in bfloat16. On large inputs that rounding is far more
than the rounding of the inputs, and no fault.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "linear", "einsum", "addmm", "baddbmm"}


@contextmanager
def rounded(inputs: list[Any]) -> Iterator[None]:
    """Only products whose factors are all widened copies of values in the inputs' type."""
    torch: Any = sys.modules.get("torch")
    narrow = {torch.bfloat16, torch.float16} if torch else set()
    kinds = {each.dtype for each in inputs if torch and torch.is_tensor(each)} & narrow
    if not torch or len(kinds) != 1:
        yield
        return
    (dtype,) = kinds

    class Rounding(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = function(*args, **kwargs or {})
            if getattr(function, "__name__", "") in _PRODUCTS and result.element_size() > 2:
                factors = filter(torch.is_tensor, args)
                if all(torch.equal(each.to(dtype).to(each.dtype), each) for each in factors):
                    narrowed = result.data.to(dtype)
                    result.data.copy_(narrowed.where(narrowed.isfinite(), result.data))
            return result

    with Rounding():
        yield
