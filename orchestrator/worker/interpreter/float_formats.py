"""The float formats that numpy lacks or cannot round toward zero, as arrays of their bits."""

import functools
from typing import Any, NamedTuple

import numpy as np


class Format(NamedTuple):
    """The layout of a binary floating-point format."""

    exponent_bits: int
    fraction_bits: int
    saturates: bool = False  # a GPU converts to fp8 with `satfinite`, so even infinity is clamped
    has_infinity: bool = True

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def least_exponent(self) -> int:
        return 2 - (1 << (self.exponent_bits - 1))

    @property
    def nan(self) -> int:
        """The bits of a NaN: all ones but for the sign."""
        return (1 << (self.bits - 1)) - 1

    @property
    def largest(self) -> int:
        """The bits of the largest finite number. The next are those of infinity, if it has one."""
        return self.nan - (1 << self.fraction_bits if self.has_infinity else 1)


FLOAT32, FLOAT16, BFLOAT16 = Format(8, 23), Format(5, 10), Format(8, 7)
E5M2 = Format(5, 2, saturates=True)
E4M3 = Format(4, 3, saturates=True, has_infinity=False)


def encode(numbers: Any, to: Format, toward_zero: bool = False) -> Any:
    """Returns the bits of the numbers in a format. It rounds to nearest even, or `toward_zero`."""
    with np.errstate(all="ignore"):
        exact = np.asarray(numbers, np.float64)
        magnitude = np.abs(exact)
        exponent = np.frexp(np.maximum(magnitude, 2.0**to.least_exponent))[1] - 1
        steps = np.ldexp(magnitude, to.fraction_bits - exponent)
        steps = np.floor(steps) if toward_zero else np.rint(steps)
        # The leading one is among the steps, so a fraction that rounds up carries by itself.
        bits = (exponent - to.least_exponent) * 2.0**to.fraction_bits + steps
        overflows = not to.saturates and (np.isinf(exact) if toward_zero else True)
        bits = np.minimum(bits, np.add(to.largest, overflows))
        bits = np.where(np.isnan(exact), to.nan, bits + np.signbit(exact) * 2.0 ** (to.bits - 1))
    return bits.astype(f"uint{to.bits}")


def decode(bits: Any, source: Format) -> Any:
    """Returns the numbers as float32, which holds every one of a format of 16 bits or fewer."""
    return _every_number(source)[bits]


@functools.cache
def _every_number(source: Format) -> Any:
    """Returns a table of the format's numbers, indexed by their bits."""
    bits = np.arange(source.nan + 1)
    exponent, fraction = np.divmod(bits, 1 << source.fraction_bits)
    steps = fraction + (exponent > 0) * 2.0**source.fraction_bits
    scale = np.maximum(exponent - 1, 0) + source.least_exponent - source.fraction_bits
    positive = np.where(bits > source.largest, np.nan, np.ldexp(steps, scale))
    if source.has_infinity:
        positive[source.largest + 1] = np.inf
    return np.concatenate([positive, -positive]).astype(np.float32)
