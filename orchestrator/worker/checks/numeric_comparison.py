"""Compares one tensor or array with its reference, and works out why they differ."""

import math
from typing import Any, NamedTuple

from orchestrator.protocol.replies import Fault
from orchestrator.worker import values
from orchestrator.worker.checks import tolerances
from orchestrator.worker.checks.tolerances import Stated, Tolerance, library, magnitudes, widened

_LOOSEN = "If that much error is intended, say so with @b.reference(rtol=...)."
_MOST_ERROR_OF_AN_UPDATE = 0.75  # of the update's size; doing nothing would make it 1


class _Errors(NamedTuple):
    wrong: int
    poisoned: int  # of the wrong ones
    first: tuple[int, Any, Any] | None  # flat index, found, expected
    relative_norm: float


def compare(
    found: Any, expected: Any, original: Any, stated: Stated, place: str, draw: int
) -> Fault | None:
    """All have one shape and dtype. `original` is what a result made in place held, or None."""
    size = math.prod(expected.shape)
    is_exact = not values.is_inexact(expected) and not stated.is_given
    tolerance = None if is_exact else tolerances.for_result(expected, stated)
    if tolerance and (fault := _says_nothing(expected, tolerance, stated, place)):
        return fault

    errors = _errors(found, expected, tolerance, draw)
    if errors.poisoned and errors.poisoned * 2 >= errors.wrong:
        return Fault(
            "unwritten output",
            f"all {size:,} elements of {place} written",
            f"{errors.poisoned:,} left unwritten, or computed as NaN; {_example(errors, expected)}",
            "Outputs and fresh memory are poisoned before a check. Look at the grid and the masks, "
            "and clear an accumulator in @b.before_each.",
        )
    if not errors.wrong and (tolerance is None or errors.relative_norm <= tolerance.overall):
        if original is None or stated.is_given or not errors.relative_norm:
            return None
        return _missed_update(errors, _errors(original, expected, tolerance, draw), place)

    assert tolerance or errors.wrong
    if tolerance is None:
        wanted = f"{place} equal to the reference"
    elif errors.wrong:
        wanted = (
            f"{place} within rtol={tolerance.rtol:.2g}, atol={tolerance.atol:.2g} of the reference"
        )
    else:
        wanted = f"{place} within {tolerance.overall:.2g} of the reference in relative norm"
    seen = f"an error of {errors.relative_norm:.2g} in relative norm"
    if errors.wrong:
        seen = f"{errors.wrong:,} of {size:,} elements wrong; {_example(errors, expected)}"

    if "float32" in str(found.dtype) and 0 < errors.relative_norm < 1e-2:
        if narrow := _narrower_type(found):
            return Fault(
                "precision", wanted, f"float32 that went through {narrow}: {seen}", _LOOSEN
            )
        if original is None and (errors.wrong * 100 > size or not errors.wrong):
            advice = f"Errors of this size come from float16, bfloat16 or tf32 steps. {_LOOSEN}"
            return Fault("result", wanted, seen, advice)
    return Fault("result", wanted, seen)


def _missed_update(errors: _Errors, if_idle: _Errors, place: str) -> Fault | None:
    """The tolerance follows the values, so it can be wider than all that a call adds to them."""
    error, update = errors.relative_norm, if_idle.relative_norm
    if if_idle.wrong or not update or error <= _MOST_ERROR_OF_AN_UPDATE * update:
        return None
    return Fault(
        "missed update",
        f"{place} nearer to the reference than it was before the call",
        f"an error of {error:.2g} in relative norm, where doing nothing gives {update:.2g}",
        "If the code is right, its update is lost in rounding. Make the update larger, or state a "
        "tolerance with @b.reference(rtol=...).",
    )


def _says_nothing(expected: Any, tolerance: Tolerance, stated: Stated, place: str) -> Fault | None:
    """Refuses a check that a kernel which computes nothing would pass."""
    if not tolerance.scale:
        chunks = map(widened, values.chunks(expected))
        if math.prod(expected.shape) and not any((chunk == chunk).any() for chunk in chunks):
            return Fault("vacuous check", f"numbers in the reference's {place}", "all NaN")
    elif stated.is_given:
        total = hidden = 0.0
        for chunk in values.chunks(expected):
            sizes = magnitudes(widened(chunk))
            total += float(sizes.sum())
            hidden += float(sizes[sizes <= tolerance.atol + tolerance.rtol * sizes].sum())
        if hidden > total / 2:
            return Fault(
                "vacuous check",
                f"a tolerance that can tell {place} from zeros",
                f"rtol={tolerance.rtol:.2g} and atol={tolerance.atol:.2g}, for values of about "
                f"{tolerance.scale:.2g}",
                "Leave atol out, and it will follow the result's scale.",
            )
    return None


def _errors(found: Any, expected: Any, tolerance: Tolerance | None, draw: int) -> _Errors:
    wrong = poisoned = offset = 0
    first = None
    error_squares = reference_squares = 0.0
    for ours, theirs in values.paired_chunks(found, expected):
        if tolerance is None:
            differs = ours != theirs
        else:
            ours, theirs = widened(ours), widened(theirs)
            error, size = abs(ours - theirs), magnitudes(theirs)
            differs = ~(error <= tolerance.atol + tolerance.rtol * size)
            unit = tolerance.scale or 1.0  # keeps the squares in range
            error = magnitudes(error)
            if tolerance.filler:
                error, size = (each * (size != tolerance.filler) for each in (error, size))
            error_squares += float(((error / unit) ** 2).sum())
            reference_squares += float(((size / unit) ** 2).sum())
        if differs.any():
            differs &= (ours != theirs) & ((ours == ours) | (theirs == theirs))  # inf, and NaN
            wrong += int(differs.sum())
            poisoned += int((differs & _looks_poisoned(ours, found, draw)).sum())
            if first is None and wrong:
                index = int((differs * 1).argmax())
                first = offset + index, ours[index].item(), theirs[index].item()
        offset += len(ours)
    norm = math.sqrt(error_squares / reference_squares) if 0 < reference_squares < math.inf else 0.0
    return _Errors(wrong, poisoned, first, norm)


def _looks_poisoned(chunk: Any, found: Any, draw: int) -> Any:
    if values.is_inexact(found):
        return chunk != chunk
    if "bool" in str(found.dtype):  # either value could be a result
        return chunk & False
    return (chunk == values.integer_poison(found, draw)) | (widened(chunk) == -1)


def _narrower_type(found: Any) -> str | None:
    chunk = next(values.chunks(found))
    for name in ("bfloat16", "float16"):
        if dtype := getattr(library(chunk), name, None):
            narrowed = chunk.to(dtype) if values.is_tensor(chunk) else chunk.astype(dtype)
            if (widened(narrowed) == chunk).all():
                return name
    return None


def _example(errors: _Errors, expected: Any) -> str:
    assert errors.first
    flat, ours, theirs = errors.first
    index: list[int] = []
    for length in reversed(expected.shape):
        flat, position = divmod(flat, length)
        index.insert(0, position)
    style = ".7g" if values.is_inexact(expected) else ""
    return f"at {index}, {ours:{style}} where the reference has {theirs:{style}}"
