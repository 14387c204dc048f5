"""How far a result may be from its reference, by its dtype and its own scale."""

import math
import sys
from typing import Any, NamedTuple

from orchestrator.protocol.comparisons import Tolerance
from orchestrator.worker import values


class Stated(NamedTuple):
    """What the author passed to @b.reference."""

    rtol: float | None
    atol: float | None

    @property
    def is_given(self) -> bool:
        return self != (None, None)


# Each element, and the norm of the error. The norm catches a small error in every element.
# Rounding to float16 costs about 2e-4 of the norm; a million float32 additions in a row, 2e-5.
FLOAT64, FLOAT32 = (1e-9, 1e-10), (1e-4, 5e-5)
_EPSILONS_16_BIT, _EPSILONS_8_BIT = (8, 4), (1, 1)
_FEWEST_FOR_A_NORM = 64
_SMALLEST_FILLER = 1000


def for_result(expected: Any, stated: Stated) -> Tolerance:
    sizes = _sampled_magnitudes(expected)
    filler = _filler(sizes)
    scale = _typical([size for size in sizes if size != filler])
    (rtol, overall), step = (0.0, 0.0), 0.0
    if values.is_inexact(expected):
        limits = library(expected).finfo(expected.dtype)
        epsilon = float(limits.eps)
        step = float(limits.tiny) * epsilon  # between subnormal numbers
        multiples = _EPSILONS_16_BIT if limits.bits == 16 else _EPSILONS_8_BIT
        if epsilon >= 1:  # float8_e8m0 is all exponent, so its next value is twice as large
            multiples = (0, 0)
        usual = (multiples[0] * epsilon, multiples[1] * epsilon)
        rtol, overall = FLOAT64 if limits.bits >= 64 else FLOAT32 if limits.bits == 32 else usual
    if stated.is_given or math.prod(expected.shape) < _FEWEST_FOR_A_NORM or scale < 64 * step:
        overall = math.inf
    rtol = rtol if stated.rtol is None else stated.rtol
    atol = max(rtol * scale, step if scale else 0.0) if stated.atol is None else stated.atol
    return Tolerance(rtol, atol, overall, scale, filler, stated.is_given, step)


def _sampled_magnitudes(expected: Any) -> list[float]:
    """Of the values that are finite and not zero, in rising order."""
    sample: list[float] = []
    step = math.prod(expected.shape) // 2**12 | 1  # odd, to avoid reading down one column
    for chunk in values.chunks(expected):
        sizes = magnitudes(widened(chunk))
        sample += sizes[sizes > 0][::step].tolist()
    return sorted(sample)


def _filler(sizes: list[float]) -> float:
    largest = sizes[-1] if sizes else 0.0
    is_common = max(len(sizes) / 10, 8) < sizes.count(largest) < len(sizes)
    return largest if is_common and largest >= _SMALLEST_FILLER else 0.0


def _typical(sizes: list[float]) -> float:
    """A few huge ones do not loosen all the rest."""
    if not sizes:
        return 0.0
    return min(math.hypot(*sizes) / math.sqrt(len(sizes)), 8 * sizes[len(sizes) // 4])


def library(value: Any) -> Any:
    return sys.modules["torch" if values.is_tensor(value) else "numpy"]


def widened(chunk: Any) -> Any:
    """In a type that holds its values, and has every operation."""
    wide = "float64" if not values.is_inexact(chunk) else "float32"
    if values.is_inexact(chunk) and chunk.itemsize >= 4:
        return chunk
    return getattr(chunk, "to" if values.is_tensor(chunk) else "astype")(
        getattr(library(chunk), wide)
    )


def magnitudes(chunk: Any) -> Any:
    """Absolute values, with zero for infinities and NaN."""
    return library(chunk).nan_to_num(abs(chunk), nan=0.0, posinf=0.0)
