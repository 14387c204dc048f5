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
    """Within this context, wide matrix products are rounded to the inputs' 16-bit type.

    That holds only for products whose factors are all widened copies of values of that type.
    """
    torch: Any = sys.modules.get("torch")
    kinds = set()
    if torch:
        kinds = {each.dtype for each in inputs if torch.is_tensor(each)}
        kinds &= {torch.bfloat16, torch.float16}
    if len(kinds) != 1:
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
