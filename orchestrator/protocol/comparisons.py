"""The records of how a result differs from its reference."""

import math
from typing import Any, Literal, NamedTuple

Moment = Literal["sample", "first call", "second call", "new inputs", "many calls", "graph replay"]
MismatchKind = Literal[
    "no reference", "no result", "structure", "incomparable", "shape", "dtype", "alias", "value"
]


class Mismatch(NamedTuple):
    """A difference that no tolerance bears on."""

    place: str  # such as "result[1]"
    kind: MismatchKind
    found: str
    expected: str

    def agrees(self) -> bool:
        return False


class ScalarDeviation(NamedTuple):
    """Of a Python float or complex number."""

    place: str
    found: Any
    expected: Any
    allowed: float

    def agrees(self) -> bool:
        both_nan = self.found != self.found and self.expected != self.expected
        is_near = abs(self.found - self.expected) <= self.allowed < math.inf
        return bool(self.found == self.expected or both_nan or is_near)


class Tolerance(NamedTuple):
    rtol: float
    atol: float
    overall: float  # of the error's norm over the reference's
    scale: float
    filler: float  # the size of a mask's value, such as -1e9, or 0. It has no say in scale or norm.
    is_stated: bool


class Example(NamedTuple):
    position: list[int]
    found: Any
    expected: Any


class Deviation(NamedTuple):
    """Of a tensor or an array."""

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

    def agrees(self) -> bool:
        return not self.wrong and (self.tolerance is None or self.error <= self.tolerance.overall)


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

    def agrees(self) -> bool:
        """If not, a worker gathers nothing more. The gates can refuse a check that agrees."""
        is_clean = not (self.changed_inputs or self.lazy_type)
        return is_clean and all(each.agrees() for each in self.comparisons)
