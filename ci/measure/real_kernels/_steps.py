"""Declares a real kernel's forward and backward pass, against the same in float32."""

from collections.abc import Callable
from typing import Any

import torch

from orchestrator import Context

BF16 = torch.bfloat16


def both_passes(
    b: Context, kernel: Callable[..., Any], formula: Callable[..., Any], *inputs: Any
) -> None:
    """No tolerance is stated. Copies go in, since some of these kernels work in place."""
    with torch.no_grad():
        shape = formula(*(each.float() for each in inputs)).shape
    upstream = b.randn(*shape, dtype=inputs[0].dtype) if shape else None

    def step(function: Callable[..., Any], dtype: torch.dtype) -> list[torch.Tensor]:
        leaves = [each.to(dtype, copy=True).requires_grad_() for each in inputs]
        result = function(*(each * 1 for each in leaves))
        kept = result.detach().to(inputs[0].dtype, copy=True)
        seed = None if upstream is None else upstream.to(result.dtype, copy=True)
        return [
            kept,
            *(each.to(inputs[0].dtype) for each in torch.autograd.grad(result, leaves, seed)),
        ]

    b.timed(lambda: step(kernel, inputs[0].dtype))
    b.reference(lambda: step(formula, torch.float32))
