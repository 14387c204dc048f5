"""A result must be right on large, small and shifted inputs too.

Such inputs can make an operation ill-conditioned, so single elements prove nothing. The norm of the
error is set beside what rounding explains on that same draw.
"""

import math
from collections.abc import Iterator, Sequence

from orchestrator.gates import deviations, results, rounding
from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.protocol.comparisons import (
    Check,
    Deviation,
    Mismatch,
    ScalarDeviation,
)
from orchestrator.protocol.draws import DESCRIPTIONS, HEAVY_ROW, SMALL, USUAL
from orchestrator.protocol.findings import DrawCheck

# The error may be this many times what rounding explains. It is looser than
# rounding.USUAL_MULTIPLE, since these inputs are harder.
_MULTIPLE = 5.0
_MOST_BIAS = 0.55  # of epsilon; rounding to the nearest value moves none by more than a half
_MOST_BIAS_WHEN_SMALL = 1.5  # of epsilon; results that are all alike round alike
_MULTIPLE_OF_WIDE_TYPES = 64  # the order of a float32 sum matters more than its inputs' rounding
_MULTIPLE_OF_USUAL = 8  # for a result that was allowed more than rounding to begin with
_MULTIPLE_FOR_NUMBERS = 1000  # of its tolerance, for a Python float, which has no yardstick
_WIDE_EPSILON = 1e-6  # lies between float32's and float16's
_FLOAT8_EPSILON = 0.1  # lies between bfloat16's and float8's
_ADVICE = "If the kernel is not meant for such values of an input, draw it with stress=False."


def judge(draws: Sequence[DrawCheck], expected: Expected) -> Judgement:
    if not draws:
        yield "no other draws were checked, since no input comes from b.randn"
        return
    usual = next(each.checks for each in draws if each.draw == USUAL)
    for fault in rounding.faults(usual, rounding.USUAL_MULTIPLE, _MOST_BIAS):
        yield results.located(fault, f"on {DESCRIPTIONS[USUAL]}", usual[0].kernels)
        return
    for draw, checks, error, why_not in (each for each in draws if each.draw != USUAL):
        when = f"on the {draw} draw: {DESCRIPTIONS[draw]}"
        if expected.is_interpreted:
            when += ", in the interpreter"
        if draw == HEAVY_ROW:
            checks = tuple(map(_only_totals, checks))
        if error:
            yield results.located(Fault("other draw", "a result", error, _ADVICE), when, ())
            return
        if why_not or any(map(_overflows, checks)):
            yield f"the {draw} draw was skipped: {why_not or 'the reference overflows on it'}"
        elif found := _fault_of_both(checks, usual) or _bias_when_small(draw, checks):
            fault = found._replace(advice=f"{found.advice}\n{_ADVICE}".strip())
            yield results.located(fault, when, checks[0].kernels)
            return


def _fault_of_both(checks: Sequence[Check], usual: Sequence[Check]) -> Fault | None:
    """Returns a fault only if every check of a draw has one.

    Where the operation jumps, one of the two can be unlucky.
    """
    faults = [next(_faults(check, usual), None) for check in checks]
    return faults[0] if all(faults) else None


def _bias_when_small(draw: str, checks: Sequence[Check]) -> Fault | None:
    """Returns a fault for a bias on the small draw, such as a missing epsilon gives.

    On the other draws, right code can be biased too.
    """
    if draw != SMALL:
        return None
    return next(rounding.faults(checks, math.inf, _MOST_BIAS_WHEN_SMALL), None)


def _only_totals(check: Check) -> Check:
    """Keeps only the comparisons of single finite numbers, such as a loss.

    The heavy row's values are far from any real input, and may overflow inside right code.
    """
    seen = (each for each in check.comparisons if isinstance(each, Deviation))
    totals = (each for each in seen if each.size == 1 and not each.wrongly_non_finite)
    return check._replace(comparisons=tuple(totals))


def _overflows(check: Check) -> bool:
    """Whether the reference itself cannot cope with this draw."""
    seen = (each for each in check.comparisons if isinstance(each, Deviation))
    return any(
        each.reference_is_nan or (each.nears_overflow and _has_overflowed(each)) for each in seen
    )


def _has_overflowed(seen: Deviation) -> bool:
    saturates = seen.epsilon > _FLOAT8_EPSILON  # where other types become infinite
    return bool(seen.wrongly_non_finite) or saturates


def _faults(check: Check, usual: Sequence[Check]) -> Iterator[Fault]:
    for seen in check.comparisons:
        if isinstance(seen, Deviation):
            same = (d for c in usual for d in c.comparisons if d.place == seen.place)
            yield from _of_tensor(seen, [each for each in same if isinstance(each, Deviation)])
        elif not seen.agrees() and _is_beyond_doubt(seen) and (fault := deviations.fault_of(seen)):
            yield fault


def _is_beyond_doubt(seen: Mismatch | ScalarDeviation) -> bool:
    """Whether a difference that is not in a tensor is too large to be put down to the draw.

    A Python number has no yardstick: an int may be a tie, and a float ill-conditioned.
    """
    if isinstance(seen, Mismatch):
        return seen.kind != "value"
    return not abs(seen.found - seen.expected) <= _MULTIPLE_FOR_NUMBERS * seen.allowed


def _of_tensor(seen: Deviation, usual: Sequence[Deviation]) -> Iterator[Fault]:
    tolerance = seen.tolerance
    if seen.wrongly_non_finite:
        found = f"{seen.wrongly_non_finite:,} of {seen.size:,} elements NaN or infinite"
        yield Fault("result", f"numbers in {seen.place}", found, "Look for an overflow, or 0 / 0.")
    elif not seen.epsilon or not tolerance:
        possible_ties = seen.yardstick.moved if seen.yardstick else 0
        if seen.wrong > possible_ties and (fault := deviations.fault_of(seen)):
            yield fault
    elif seen.error > (allowed := _allowed(seen, usual)):
        yield rounding.beyond_rounding(seen, allowed)


def _allowed(seen: Deviation, usual: Sequence[Deviation]) -> float:
    """Returns the error in relative norm that a tensor may have on this draw.

    `usual` has the same tensor's deviations on the usual inputs.
    """
    assert seen.tolerance
    explained = rounding.explained(seen)
    allowed = _MULTIPLE * explained
    if seen.tolerance.scale:  # subnormal results are coarser than epsilon says
        allowed = max(allowed, seen.tolerance.smallest_step / seen.tolerance.scale)
    is_wide = seen.epsilon < _WIDE_EPSILON
    if is_wide:
        is_narrow_inside = seen.yardstick and seen.yardstick.input_epsilon > _WIDE_EPSILON
        allowed = max(allowed, seen.tolerance.rtol)
        if not is_narrow_inside:
            allowed = max(allowed, _MULTIPLE_OF_WIDE_TYPES * explained)
    if is_wide or seen.tolerance.is_stated:
        ratio = max((each.error / rounding.explained(each) for each in usual), default=0.0)
        allowed = max(allowed, seen.tolerance.rtol, _MULTIPLE_OF_USUAL * ratio * explained)
    return allowed
