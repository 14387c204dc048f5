"""Moves inputs by a rounding step, to see how much of an error their rounding could explain."""

import sys
from collections.abc import Iterable
from typing import Any

from orchestrator.worker import values
from orchestrator.worker.checks.tolerances import library

_STEP = 0.75  # of an epsilon, which rounds to one step for most values


def jitter(inputs: Iterable[Any], may_grow: bool = True) -> float:
    """Each value grows, shrinks or stays. Returns the coarsest epsilon, or 0 if none moved."""
    coarsest = 0.0
    seen: list[Any] = []
    for number, value in enumerate(filter(is_rounded, inputs)):
        if not values.overlaps(value, seen):
            seen.append(value)
            epsilon = float(library(value).finfo(value.dtype).eps)
            move = _jitter_tensor if values.is_tensor(value) else _jitter_array
            move(value, epsilon, number, may_grow)
            coarsest = max(coarsest, epsilon)
    return coarsest


def is_rounded(value: Any) -> bool:
    """Whole numbers are masks and indices, and 8-bit values are exact codes."""
    if not values.is_inexact(value) or value.itemsize < 2 or 0 in value.shape:
        return False
    if not (all(value.stride()) if values.is_tensor(value) else value.flags.writeable):
        return False
    head = next(values.chunks(value.detach() if values.is_tensor(value) else value))[: 2**12].real
    # In bfloat16 every large value is whole, so only small ones tell.
    return bool((head != head.round()).any() or ((abs(head) > 2**8).any() and value.itemsize == 2))


def _jitter_tensor(tensor: Any, epsilon: float, seed: int, may_grow: bool) -> None:
    torch = sys.modules["torch"]
    generator = torch.Generator(tensor.device).manual_seed(seed)
    wide = torch.float64 if epsilon < 1e-10 else torch.float32
    whole = torch.atleast_1d(tensor.data)
    for part in whole.split(max(1, 2**24 * len(whole) // whole.numel())):
        steps = torch.randint(
            -1, 1 + may_grow, part.shape, generator=generator, dtype=wide, device=part.device
        )
        part.data.copy_(part + part * steps.mul_(_STEP * epsilon))


def _jitter_array(array: Any, epsilon: float, seed: int, may_grow: bool) -> None:
    steps = sys.modules["numpy"].random.default_rng(seed).integers(-1, 1 + may_grow, array.shape)
    array[...] = array + array * steps * (_STEP * epsilon)
