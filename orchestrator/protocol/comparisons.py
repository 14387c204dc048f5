"""The records of how a result differs from its reference."""

import math
from typing import Any, Literal, NamedTuple

Moment = Literal[
    "sample",
    "first call",
    "second call",
    "new inputs",
    "many calls",
    "graph replay",
    "other draw",
    "other config",
    "repeated call",
    "against base",
]
MismatchKind = Literal[
    "custom",
    "no reference",
    "no result",
    "structure",
    "incomparable",
    "shape",
    "dtype",
    "alias",
    "value",
]

_FLOAT32_EPSILON = 2.0**-23
MOST_ERROR_OF_A_NARROW_STEP = 1e-2  # in relative norm; just over bfloat16's epsilon
_WHOLE_NUMBER_FLOOR = 0.01  # they differ only within a stated tolerance, and then by whole steps


class Mismatch(NamedTuple):
    """A difference that no tolerance bears on."""

    place: str  # such as "result[1]"
    kind: MismatchKind
    found: str
    expected: str

    def agrees(self) -> bool:
        return False


class ScalarDeviation(NamedTuple):
    """How a Python float or complex number differs from its reference."""

    place: str
    found: Any
    expected: Any
    allowed: float
    is_noise: bool = False  # BASE's number is zero but for rounding

    def agrees(self) -> bool:
        both_nan = self.found != self.found and self.expected != self.expected
        is_near = abs(self.found - self.expected) <= self.allowed < math.inf
        return bool(self.found == self.expected or both_nan or is_near)


class Tolerance(NamedTuple):
    """How far a tensor may be from its reference."""

    rtol: float
    atol: float
    overall: float  # of the error's norm over the reference's
    scale: float
    filler: float  # the size of a mask's value, such as -1e9, or 0. It has no say in scale or norm.
    is_stated: bool
    smallest_step: float  # between the dtype's subnormal numbers


class Example(NamedTuple):
    """One wrong element."""

    position: list[int]
    found: Any
    expected: Any


class Yardstick(NamedTuple):
    """How far the reference moves when each of its inputs moves by a rounding step, or stays."""

    movement: float  # in relative norm
    moved: int  # elements
    input_epsilon: float  # of the coarsest input
    unexplained: int  # of the result's wrong elements, those far beyond the movement around them


class Deviation(NamedTuple):
    """How a tensor or an array differs from its reference."""

    place: str
    dtype: str
    size: int
    tolerance: Tolerance | None  # None if it must be exact
    wrong: int  # elements beyond the tolerance
    poisoned: int  # those of them that hold what the memory was filled with
    example: Example | None
    error: float  # the norm of the difference over the reference's
    reference_is_nan: bool = False
    hidden_share: float = 0.0  # of the reference, that a stated tolerance cannot tell from zero
    is_in_place: bool = False
    idle_error: float | None = None  # of doing nothing in place, if each element would then pass
    narrower_type: str | None = None  # that holds all of a float32 result's values
    epsilon: float = 0.0  # of its dtype, or 0 for whole numbers
    bias: float = 0.0  # the slope of the error along the reference
    is_one_step_off: bool = False  # no wrong whole number is further off than 1
    nears_overflow: bool = False  # or has a NaN, in the reference
    wrongly_non_finite: int = 0  # elements of the result
    longest_sum: int = 1  # how many terms one element may be the sum of, going by the inputs
    yardstick: Yardstick | None = None
    narrow_step: str | None = None  # a type under 32 bits that the call was seen to use, and where
    is_noise: bool = False  # BASE's values are zero but for rounding

    def could_be_from_a_narrow_step(self) -> bool:
        """Whether a step in a type under 32 bits could explain a float32 result's error.

        Such a step moves nearly every element, and each by a little.
        """
        is_spread = self.wrong * 100 > self.size or not self.wrong
        return (
            self.dtype == "float32" and 0 < self.error < MOST_ERROR_OF_A_NARROW_STEP and is_spread
        )

    def agrees(self) -> bool:
        """Whether it is within its tolerance, or within what the yardstick explains."""
        if not (tolerance := self.tolerance):
            return not self.wrong
        if not self.wrong and self.error <= tolerance.overall:
            return True
        if not (yardstick := self.yardstick) or tolerance.is_stated or yardstick.unexplained:
            return False
        # Where the operation jumps, as a top-k does, the movement says nothing of rounding.
        most = max(4 * yardstick.input_epsilon, 4 * self.epsilon, 1e-3)
        return self.error <= min(max(tolerance.overall, yardstick.movement), most)

    def error_floor(self) -> float:
        """Returns the error that another order of summation could give."""
        if not self.epsilon:
            return _WHOLE_NUMBER_FLOOR
        floor = min(self.epsilon, _FLOAT32_EPSILON) * min(max(16, self.longest_sum**0.5 / 2), 256)
        if self.yardstick:  # cancellation makes every rounding count for more
            floor *= max(1, self.yardstick.movement / (0.6 * self.yardstick.input_epsilon))
        if self.epsilon <= _FLOAT32_EPSILON:
            return float(floor)
        # A narrower result shows that as a few elements which round the other way.
        return max(math.sqrt(floor * self.epsilon), 3 * self.epsilon / math.sqrt(self.size or 1))


Comparison = Mismatch | ScalarDeviation | Deviation


class Check(NamedTuple):
    """One call, with its inputs guarded and its result compared."""

    moment: Moment
    compared: bool
    comparisons: tuple[Comparison, ...] = ()  # up to the first that disagrees
    changed_inputs: tuple[str, ...] = ()  # the file and line of each
    lazy_type: str | None = None  # of a result that computes when it is looked at
    is_old_answer: bool = False
    autotuned: bool = False
    calls: int = 0  # that came before it
    is_custom: bool = False  # only @b.check looked at it
    is_empty: bool = False  # so there was nothing to compare
    is_against_first_call: bool = False  # with no reference, where BASE's result does repeat
    kernels: tuple[str, ...] = ()  # each Triton kernel that it launched, with its place and config

    def agrees(self) -> bool:
        """Whether all is well as far as the worker can tell.

        If not, it gathers nothing more. The gates can still refuse a check that agrees.
        """
        is_clean = not (self.changed_inputs or self.lazy_type)
        return is_clean and all(each.agrees() for each in self.comparisons)
