"""Moves inputs in place: by a rounding step, to see what rounding explains, or by far more."""

import sys
from collections.abc import Iterable
from typing import Any

from orchestrator.worker import values
from orchestrator.worker.checks.comparing.tolerances import library

_STEP = 0.75  # of an epsilon, which rounds to one step for most values
_SEEDS_OF_A_DRAW = 2**16  # one for each input, and no call has as many


def jitter(inputs: Iterable[Any], draw: int = 0) -> float:
    """Moves each value a rounding step up, down or not at all. Each `draw` chooses anew.

    Returns the coarsest epsilon among the inputs, or 0 if none could be moved.
    """
    coarsest = 0.0
    for number, value in enumerate(_distinct_rounded(inputs)):
        epsilon = float(library(value).finfo(value.dtype).eps)
        _scale(value, draw * _SEEDS_OF_A_DRAW + number, _STEP * epsilon, most_steps=1)
        coarsest = max(coarsest, epsilon)
    return coarsest


def shrink(inputs: Iterable[Any]) -> None:
    """Halves about half of the values, which keeps their signs, their zeros and their range."""
    for number, value in enumerate(_distinct_rounded(inputs)):
        _scale(value, number, 0.5, most_steps=0)


def halve(inputs: Iterable[Any]) -> None:
    """Halves every value, which does the same to an input whatever its layout."""
    for value in _distinct_rounded(inputs):
        whole = value.data if values.is_tensor(value) else value
        whole *= 0.5


def _distinct_rounded(inputs: Iterable[Any]) -> list[Any]:
    found: list[Any] = []
    for value in filter(is_rounded, inputs):
        if not values.overlaps(value, found):
            found.append(value)
    return found


def is_rounded(value: Any) -> bool:
    """Whether an input holds rounded values that can be moved.

    Whole numbers are masks and indices, and 8-bit values are exact codes.
    """
    if not values.is_inexact(value) or value.itemsize < 2 or 0 in value.shape:
        return False
    if not values.is_writable(value):
        return False
    head = next(values.chunks(value.detach() if values.is_tensor(value) else value))[: 2**12].real
    # In bfloat16 every large value is whole, so only small ones tell.
    return bool((head != head.round()).any() or ((abs(head) > 2**8).any() and value.itemsize == 2))


def _scale(value: Any, seed: int, step: float, most_steps: int) -> None:
    """Moves each element by a random number of relative steps, from -1 to `most_steps`."""
    if not values.is_tensor(value):
        generator = sys.modules["numpy"].random.default_rng(seed)
        value[...] = value + value * generator.integers(-1, most_steps + 1, value.shape) * step
        return
    torch = sys.modules["torch"]
    generator = torch.Generator(value.device).manual_seed(seed)
    wide = torch.float64 if value.dtype in (torch.float64, torch.complex128) else torch.float32
    whole = torch.atleast_1d(value.data)
    for part in whole.split(max(1, 2**24 * len(whole) // whole.numel())):
        steps = torch.randint(
            -1, most_steps + 1, part.shape, generator=generator, dtype=wide, device=part.device
        )
        part.data.copy_(part + part * steps.mul_(step))
