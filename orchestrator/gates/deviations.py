"""Decides whether one part of a result is near enough to its reference, and says why not."""

import math

from orchestrator.gates.base import Fault
from orchestrator.protocol.comparisons import (
    MOST_ERROR_OF_A_NARROW_STEP,
    Comparison,
    Deviation,
    Mismatch,
    MismatchKind,
    ScalarDeviation,
)

_VACUOUS = "vacuous check"
LOOSEN = "If that much error is intended, say so with @b.reference(rtol=...)."
_MOST_ERROR_OF_AN_UPDATE = 0.75  # of the update's size; doing nothing would make it 1
_MOST_HIDDEN_SHARE = 0.5  # beyond this, a result of zeros would be mostly accepted

_MISMATCHES: dict[MismatchKind, Fault] = {
    "custom": Fault("custom check", "a result that the @b.check at {place} accepts", "{found}"),
    "no reference": Fault(
        _VACUOUS,
        "a reference that returns results",
        "{expected}",
        "Return the results from both the timed function and the reference.",
    ),
    "no result": Fault(
        "structure",
        "{place} to be {expected}",
        "None",
        "The timed function must return its results.",
    ),
    "structure": Fault("structure", "{place} to be {expected}", "{found}"),
    "incomparable": Fault(
        "structure",
        "{place} of a kind that can be compared",
        "{expected}",
        "Return the values that it holds, in a tuple, a dict or a dataclass.",
    ),
    "shape": Fault("shape", "{place} of shape {expected}", "{found}"),
    "dtype": Fault(
        "dtype",
        "{place} of dtype {expected}",
        "{found}",
        "A reference that works in higher precision casts its result back.",
    ),
    "alias": Fault(
        _VACUOUS,
        "{place} and its reference in memory of their own",
        "one tensor, compared with itself",
        "Make it in the benchmark's body, which runs once for each implementation.",
    ),
    "value": Fault("result", "{place} to be {expected}", "{found}"),
}


def fault_of(comparison: Comparison) -> Fault | None:
    """Returns the fault that a comparison shows, or None if it is acceptable."""
    if isinstance(comparison, Mismatch):
        fault, parts = _MISMATCHES[comparison.kind], comparison._asdict()
        return fault._replace(
            expected=fault.expected.format(**parts), found=fault.found.format(**parts)
        )
    if isinstance(comparison, ScalarDeviation):
        return _scalar_fault(comparison)
    if refusal := _vacuous(comparison) or _unwritten(comparison):
        return refusal
    return _missed_update(comparison) if comparison.agrees() else _wrong_values(comparison)


def _scalar_fault(scalar: ScalarDeviation) -> Fault | None:
    place, found, expected, allowed, is_noise = scalar
    if place == "result" and expected != expected:
        return Fault(_VACUOUS, "a number from the reference", "NaN")
    if place == "result" and 0 < abs(expected) <= allowed < math.inf and not is_noise:
        return Fault(_VACUOUS, f"a tolerance that tells {expected} from 0", f"{allowed:.2g}")
    if scalar.agrees():
        return None
    return Fault("result", f"{place} within {allowed:.2g} of {expected!r}", repr(found))


def _vacuous(seen: Deviation) -> Fault | None:
    """Returns a fault if a kernel that computes nothing would pass this check."""
    if seen.reference_is_nan:
        return Fault(_VACUOUS, f"numbers in the reference's {seen.place}", "all NaN")
    if (tolerance := seen.tolerance) and seen.hidden_share > _MOST_HIDDEN_SHARE:
        return Fault(
            _VACUOUS,
            f"a tolerance that can tell {seen.place} from zeros",
            f"rtol={tolerance.rtol:.2g} and atol={tolerance.atol:.2g}, for values of about "
            f"{tolerance.scale:.2g}",
            "Leave atol out, and it will follow the result's scale.",
        )
    return None


def _unwritten(seen: Deviation) -> Fault | None:
    """Returns a fault if most of the wrong elements still hold what memory was poisoned with."""
    if not seen.poisoned or seen.poisoned * 2 < seen.wrong:
        return None
    return Fault(
        "unwritten output",
        f"all {seen.size:,} elements of {seen.place} written",
        f"{seen.poisoned:,} left unwritten, or computed as NaN; {example(seen)}",
        "Outputs and fresh memory are poisoned before a check. Look at the grid and the masks, "
        "and clear an accumulator in @b.before_each.",
    )


def _missed_update(seen: Deviation) -> Fault | None:
    """Returns a fault if an update in place is hardly nearer to the reference than none at all.

    The tolerance follows the values, so it can be wider than all that a call adds to them.
    """
    if not seen.idle_error or seen.error <= _MOST_ERROR_OF_AN_UPDATE * seen.idle_error:
        return None
    return Fault(
        "missed update",
        f"{seen.place} nearer to the reference than it was before the call",
        f"an error of {seen.error:.2g} in relative norm, where doing nothing gives "
        f"{seen.idle_error:.2g}",
        "If the code is right, its update is lost in rounding. Make the update larger, or state a "
        "tolerance with @b.reference(rtol=...).",
    )


def _wrong_values(seen: Deviation) -> Fault:
    place, tolerance = seen.place, seen.tolerance
    if tolerance is None:
        wanted = f"{place} equal to the reference"
    elif seen.wrong:
        wanted = (
            f"{place} within rtol={tolerance.rtol:.2g}, atol={tolerance.atol:.2g} of the reference"
        )
    else:
        wanted = f"{place} within {tolerance.overall:.2g} of the reference in relative norm"
    found = f"an error of {seen.error:.2g} in relative norm"
    if seen.wrong:
        found = f"{seen.wrong:,} of {seen.size:,} elements wrong; {example(seen)}"

    if seen.narrower_type and 0 < seen.error < MOST_ERROR_OF_A_NARROW_STEP:
        found = f"float32 that went through {seen.narrower_type}: {found}"
        return Fault("precision", wanted, found, LOOSEN)
    if seen.narrow_step:
        advice = f"The call has a step in {seen.narrow_step}, which can give an error of this size."
        return Fault("result", wanted, found, f"{advice} {LOOSEN}")
    return Fault("result", wanted, found, _advice_on_whole_numbers(seen))


def _advice_on_whole_numbers(seen: Deviation) -> str:
    """Returns advice for whole numbers that right code may give differently."""
    if seen.tolerance or seen.wrong * 4 > seen.size:
        return ""
    if seen.is_one_step_off:
        return (
            "Each is one step away, as when values that are nearly half way round the other way. "
            "If that is allowed, say so with @b.reference(atol=1)."
        )
    return (
        "If these are indices of values that tie, as in a top-k or an argmax, either is right. "
        "Then check what they point to in a function under @b.check, in place of the reference."
    )


def example(seen: Deviation) -> str:
    """Describes one wrong element."""
    assert seen.example
    position, ours, theirs = seen.example
    style = ".7g" if "float" in seen.dtype or "complex" in seen.dtype else ""
    return f"at {position}, {ours:{style}} where the reference has {theirs:{style}}"
