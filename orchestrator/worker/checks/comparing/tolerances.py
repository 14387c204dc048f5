"""Works out how far a result may be from its reference, by its dtype and its own scale."""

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


# Each pair is the relative tolerance of an element, and that of the error's norm. The norm catches
# a small error in every element.
FLOAT64 = 1e-9, 1e-10
# Rounding to float16 costs about 2e-4 of the norm; a million float32 additions in a row, 2e-5.
FLOAT32 = 1e-4, 5e-5
_EPSILONS_16_BIT = 8, 4  # room for a few roundings on the way; the yardstick judges more closely
_EPSILONS_8_BIT = 1, 1  # one step of such a type is already 12% or more
_FEWEST_FOR_A_NORM = 64  # elements; fewer do not average their errors out
_SMALLEST_FILLER = 1000  # masks use values such as -1e4 and -1e9, far above ordinary results


def for_result(expected: Any, stated: Stated) -> Tolerance:
    """Returns the tolerance for this reference. What the author stated replaces the defaults."""
    sizes = _sampled_magnitudes(expected)
    filler = _filler(sizes)
    scale = _typical([size for size in sizes if size != filler])
    rtol = overall = step = 0.0
    if values.is_inexact(expected):
        limits = library(expected).finfo(expected.dtype)
        step = float(limits.tiny) * float(limits.eps)  # between subnormal numbers
        rtol, overall = _by_dtype(limits.bits, float(limits.eps))
    is_nearly_subnormal = scale < 64 * step  # where rounding alone is a large relative error
    if stated.is_given or math.prod(expected.shape) < _FEWEST_FOR_A_NORM or is_nearly_subnormal:
        overall = math.inf
    rtol = rtol if stated.rtol is None else stated.rtol
    atol = max(rtol * scale, step if scale else 0.0) if stated.atol is None else stated.atol
    return Tolerance(rtol, atol, overall, scale, filler, stated.is_given, step)


def _by_dtype(bits: int, epsilon: float) -> tuple[float, float]:
    if bits >= 64:
        return FLOAT64
    if bits == 32:
        return FLOAT32
    if epsilon >= 1:  # float8_e8m0 is all exponent, so its next value is twice as large
        return 0.0, 0.0
    of_element, of_norm = _EPSILONS_16_BIT if bits == 16 else _EPSILONS_8_BIT
    return of_element * epsilon, of_norm * epsilon


def _sampled_magnitudes(expected: Any) -> list[float]:
    """Returns some 4,000 magnitudes of the finite values other than zero, in rising order."""
    sample: list[float] = []
    step = math.prod(expected.shape) // 2**12 | 1  # odd, to avoid reading down one column
    for chunk in values.chunks(expected):
        sizes = magnitudes(widened(chunk))
        sample += sizes[sizes > 0][::step].tolist()
    return sorted(sample)


def _filler(sizes: list[float]) -> float:
    """Returns the magnitude of a mask's fill value, such as -1e9, or 0 if there is none."""
    largest = sizes[-1] if sizes else 0.0
    is_common = max(len(sizes) / 10, 8) < sizes.count(largest) < len(sizes)
    return largest if is_common and largest >= _SMALLEST_FILLER else 0.0


def _typical(sizes: list[float]) -> float:
    """Returns the root mean square, capped so that a few huge values do not loosen all the rest."""
    if not sizes:
        return 0.0
    return min(math.hypot(*sizes) / math.sqrt(len(sizes)), 8 * sizes[len(sizes) // 4])


def library(value: Any) -> Any:
    """Returns the module, torch or numpy, that a value belongs to."""
    return sys.modules["torch" if values.is_tensor(value) else "numpy"]


def widened(chunk: Any) -> Any:
    """Returns a chunk in a type that holds its values and has every operation."""
    is_inexact = values.is_inexact(chunk)
    if is_inexact and chunk.itemsize >= 4:
        return chunk
    wide = library(chunk).float32 if is_inexact else library(chunk).float64
    return chunk.to(wide) if values.is_tensor(chunk) else chunk.astype(wide)


def magnitudes(chunk: Any) -> Any:
    """Returns absolute values, with zero for infinities and NaN."""
    return library(chunk).nan_to_num(abs(chunk), nan=0.0, posinf=0.0)
