"""The set-up that most of this group shares: the sum of two short vectors."""

from typing import Any

import torch

from orchestrator import Context


def vectors_to_add(b: Context, size: int = 4096) -> tuple[Any, Any, Any]:
    """Declares the reference, and returns two inputs and an output."""
    x, y = b.randn(size), b.randn(size)
    b.reference(lambda: x + y)
    return x, y, b.output(torch.empty_like(x))
