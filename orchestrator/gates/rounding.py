"""Within its tolerance, a 16-bit result must still be one that rounding can explain.

The tolerance of such a type is wide enough to hide a dropped term. The limits are in
docs/gates.md, and what right kernels reach is in docs/figures.md.
"""

from collections.abc import Iterator, Sequence

from orchestrator.gates.base import Fault
from orchestrator.gates.deviations import LOOSEN
from orchestrator.protocol.comparisons import Check, Deviation

# The error may be this many times what rounding explains. That lies above what right kernels reach,
# as docs/figures.md shows.
USUAL_MULTIPLE = 3.0
USUAL_BIAS = 1.0  # of epsilon, which is twice as far as one rounding can move a value


def explained(seen: Deviation) -> float:
    """Returns the error that the rounding of the inputs and of the result accounts for."""
    return max(seen.yardstick.movement if seen.yardstick else 0.0, seen.epsilon / 4)


def faults(checks: Sequence[Check], multiple: float, most_bias: float) -> Iterator[Fault]:
    """Yields a fault if an error is over `multiple` times what rounding explains, or is biased.

    `checks` are of one implementation, on several draws. `most_bias` is in units of epsilon.
    """
    by_place: dict[str, list[Deviation]] = {}
    for seen in (each for check in checks for each in check.comparisons):
        if isinstance(seen, Deviation) and _is_judged(seen):
            by_place.setdefault(seen.place, []).append(seen)
    for place, draws in by_place.items():
        for seen in draws:
            if seen.yardstick and seen.error > multiple * explained(seen):
                yield beyond_rounding(seen, multiple * explained(seen))
                return
        # One draw can share a rounded factor, such as a single row's sum, by chance.
        least, most = (extreme(each.bias for each in draws) for extreme in (min, max))
        limit = most_bias * draws[0].epsilon
        if len(draws) > 1 and (least > limit or most < -limit):
            found = (
                f"values that are {abs(draws[0].bias):.2%} too {'large' if least > 0 else 'small'}"
            )
            advice = f"Look for a wrong count, scale or constant. {LOOSEN}"
            yield Fault(
                "bias", f"{place} with no bias over {limit:.2%}", f"{found} on average", advice
            )
            return


def beyond_rounding(seen: Deviation, allowed: float) -> Fault:
    return Fault(
        "accuracy",
        f"{seen.place} within {allowed:.2g} of the reference in relative norm",
        f"an error of {seen.error:.2g}, where rounding the inputs explains {explained(seen):.2g}",
        f"Look for a dropped term, padding that is counted, or a narrow accumulator. {LOOSEN}",
    )


def _is_judged(seen: Deviation) -> bool:
    tolerance = seen.tolerance
    has_norm = bool(tolerance and tolerance.overall < float("inf"))  # not if stated, or small
    return has_norm and seen.dtype in ("bfloat16", "float16")
