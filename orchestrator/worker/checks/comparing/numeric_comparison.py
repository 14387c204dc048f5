"""Compares one tensor or array with its reference, and gathers what could say why they differ."""

import math
from typing import Any, NamedTuple

from orchestrator.protocol.comparisons import Deviation, Example, Tolerance
from orchestrator.worker import values
from orchestrator.worker.checks.comparing import tolerances
from orchestrator.worker.checks.comparing.tolerances import Stated, library, magnitudes, widened


class _Errors(NamedTuple):
    wrong: int
    poisoned: int  # of the wrong ones
    first: tuple[int, Any, Any] | None  # flat index, found, expected
    relative_norm: float
    bias: float
    furthest: float  # of the wrong ones
    non_finite: int  # of the wrong ones


def compare(
    found: Any, expected: Any, original: Any, stated: Stated, place: str, draw: int
) -> Deviation:
    """Returns how far `found` is from `expected`, which has the same shape and dtype.

    `original` is what a result that was made in place held before the call, or None.
    """
    is_inexact = values.is_inexact(expected)
    is_exact = not is_inexact and not stated.is_given
    tolerance = None if is_exact else tolerances.for_result(expected, stated)
    errors = _errors(found, expected, tolerance, draw)
    seen = Deviation(
        place=place,
        dtype=str(found.dtype).removeprefix("torch."),
        size=math.prod(expected.shape),
        tolerance=tolerance,
        wrong=errors.wrong,
        poisoned=errors.poisoned,
        example=errors.first and _example(*errors.first, expected.shape),
        error=errors.relative_norm,
        reference_is_nan=bool(tolerance and not tolerance.scale and _is_all_nan(expected)),
        hidden_share=_hidden_share(expected, tolerance) if tolerance and stated.is_given else 0.0,
        is_in_place=original is not None,
        epsilon=float(library(expected).finfo(expected.dtype).eps) if is_inexact else 0.0,
        bias=errors.bias,
        is_one_step_off=not is_inexact and errors.furthest == 1 and "bool" not in str(found.dtype),
        wrongly_non_finite=errors.non_finite,
    )
    if not seen.agrees():
        nears_overflow = is_inexact and _nears_overflow(expected)
        # Small whole numbers fit a narrower type with no rounding, and then the reference's do too.
        narrower_type = None if _narrower_type(expected) else _narrower_type(found)
        return seen._replace(narrower_type=narrower_type, nears_overflow=nears_overflow)
    if original is None or stated.is_given or not seen.error:
        return seen
    if_idle = _errors(original, expected, tolerance, draw)
    return seen._replace(idle_error=None if if_idle.wrong else if_idle.relative_norm)


def _is_all_nan(expected: Any) -> bool:
    chunks = map(widened, values.chunks(expected))
    return bool(math.prod(expected.shape)) and not any((chunk == chunk).any() for chunk in chunks)


def _nears_overflow(expected: Any) -> bool:
    limit = float(library(expected).finfo(expected.dtype).max) / 4
    return not all(bool((abs(widened(chunk)) <= limit).all()) for chunk in values.chunks(expected))


def _hidden_share(expected: Any, tolerance: Tolerance) -> float:
    """Returns the share of the result's magnitude for which zeros would be within tolerance."""
    total = hidden = 0.0
    for chunk in values.chunks(expected):
        sizes = magnitudes(widened(chunk))
        total += float(sizes.sum())
        hidden += float(sizes[sizes <= tolerance.atol + tolerance.rtol * sizes].sum())
    return hidden / total if total else 0.0


def _errors(found: Any, expected: Any, tolerance: Tolerance | None, draw: int) -> _Errors:
    """Counts the elements beyond the tolerance, and sums the error's norm and its bias.

    With no tolerance, the elements must be equal.
    """
    wrong = poisoned = non_finite = offset = 0
    first = None
    error_squares = reference_squares = products = furthest = 0.0
    for ours, theirs in values.paired_chunks(found, expected):
        if tolerance is None:
            differs = ours != theirs
        else:
            ours, theirs = widened(ours), widened(theirs)
            difference = ours - theirs
            error, size = abs(difference), magnitudes(theirs)
            differs = ~(error <= tolerance.atol + tolerance.rtol * size)
            unit = tolerance.scale or 1.0  # keeps the squares in range
            error = magnitudes(error)
            if tolerance.filler:
                error, size = (each * (size != tolerance.filler) for each in (error, size))
            if squares := float(((error / unit) ** 2).sum()):
                along = ((difference / unit) * (theirs / unit).conj()).real
                products += float(library(along).where(error > 0, along, 0).sum())
            error_squares += squares
            reference_squares += float(((size / unit) ** 2).sum())
        if differs.any():
            differs &= (ours != theirs) & ((ours == ours) | (theirs == theirs))  # inf, and NaN
            wrong += int(differs.sum())
            poisoned += int((differs & _looks_poisoned(ours, found, draw)).sum())
            gaps = abs(widened(ours) - widened(theirs))
            furthest = max(furthest, float(magnitudes(gaps).max()))
            non_finite += int((differs & ~(gaps < math.inf)).sum())
            if first is None and wrong:
                index = int((differs * 1).argmax())
                first = offset + index, ours[index].item(), theirs[index].item()
        offset += len(ours)
    total = reference_squares if reference_squares > 0 else math.inf
    norm = math.sqrt(error_squares / total) if total < math.inf else 0.0
    return _Errors(wrong, poisoned, first, norm, products / total, furthest, non_finite)


def _looks_poisoned(chunk: Any, found: Any, draw: int) -> Any:
    """Returns a mask of the elements that still hold what the harness filled them with."""
    if values.is_inexact(found):
        return chunk != chunk
    if "bool" in str(found.dtype):  # either value could be a result
        return chunk & False
    return (chunk == values.integer_poison(found, draw)) | (widened(chunk) == -1)


def _narrower_type(found: Any) -> str | None:
    """Names the 16-bit type that holds a float32 result's first values exactly, if one does."""
    if "float32" not in str(found.dtype):
        return None
    chunk = next(values.chunks(found))
    for name in ("bfloat16", "float16"):
        if dtype := getattr(library(chunk), name, None):
            narrowed = chunk.to(dtype) if values.is_tensor(chunk) else chunk.astype(dtype)
            if (widened(narrowed) == chunk).all():
                return name
    return None


def _example(flat: int, ours: Any, theirs: Any, shape: tuple[int, ...]) -> Example:
    index: list[int] = []
    for length in reversed(shape):
        flat, position = divmod(flat, length)
        index.insert(0, position)
    return Example(index, ours, theirs)
