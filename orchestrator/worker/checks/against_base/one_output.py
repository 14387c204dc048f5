"""Compares one output with BASE's, which unlike a reference may be noise, or partly unwritten."""

import math
import sys
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from orchestrator.protocol.comparisons import Comparison, Deviation, Mismatch, ScalarDeviation
from orchestrator.worker import values
from orchestrator.worker.checks import rounding
from orchestrator.worker.checks.against_base import quantised
from orchestrator.worker.checks.against_base.repeatable_call import KeptOutput, bits_of
from orchestrator.worker.checks.comparing import comparison, numeric_comparison
from orchestrator.worker.checks.comparing.tolerances import Stated, library, magnitudes, widened
from orchestrator.worker.checks.references import FIRST_DRAW, Jittered

_SCALAR_STEPS = 4  # a number may be off by this many times what rounding its inputs does to it
# A long sum rounds at each step, where the yardstick rounds only its inputs. And one move of the
# inputs says little of a few elements, which may happen to stay where they are.
_NOISE_SPREADS = 8
_NOISE_SPREADS_OF_A_FEW = 64
# Adding terms one by one leaves more noise, by up to the root of their number. Past a million
# terms that would hide one that is missing.
_MOST_NOISE_SPREADS = 1024
# A sum has cancelled if other inputs move it by this many times its size. What is left of it then
# is noise, as long as it stays under this share of that movement.
_CANCELLED = 100
_NOISE_OF_A_CANCELLED_SUM = 1e-3
_FEW = 64  # elements, as in the rule for a norm in comparing/tolerances.py
_ALL_NOISE = 0.5  # of an output's size, if one rounding step of the inputs moves it by so much
_FLOAT32_EPSILON = 2**-23
_WIDE_EPSILON = 1e-6  # above float32's, and below that of every narrower type
# What an update in place may be off by. Dropping AdamW's usual decay is 0.01, and 84 epsilons.
_UPDATE_ERROR = 1e-3  # of the update
_UPDATE_EPSILONS = 16
_MOST_NEAR_TIES = 0.01  # of the indices; close scores are rare, and a wrong rule moves far more
_HEAD_ELEMENTS = 2**18  # one chunk on a CPU, so that a quick look reads no more


class Reference(NamedTuple):
    """The outputs that others are compared with: BASE's, or those of this side's first call."""

    outputs: dict[str, KeptOutput]
    jittered: dict[str, KeptOutput]  # of a call whose inputs were each moved by a rounding step
    input_epsilon: float
    largest_input: int = 0  # in elements
    cancelled: frozenset[str] = frozenset()  # the outputs that other inputs make far larger
    starts: frozenset[str] = frozenset()  # the digests of the inputs, from before the call


def compare_sides(
    found: KeptOutput | None,
    base: Reference,
    name: str,
    inputs: Collection[Any],
    own_jittered: Callable[[], KeptOutput | None],
) -> list[Comparison]:
    """Compares NEW's output with BASE's, and excuses rounding noise and ties broken otherwise.

    Indices may point into any of `inputs`. `own_jittered` gives this side's output for inputs that
    were each moved by a rounding step.
    """
    compared, expected = compare(found, base, name), base.outputs[name].value

    def is_excused(seen: Deviation) -> bool:
        if found and _is_noise(seen, found, base, name):
            return True
        if found and _may_be_coarser_noise(seen):
            return _is_all_noise(found, own_jittered())
        return bool(found and _are_ties(seen, found.value, expected, inputs))

    def excused(seen: Deviation) -> Deviation:
        moved = base.jittered.get(name)
        is_noise = bool(seen.tolerance) and _is_all_noise(base.outputs[name], moved)
        return seen._replace(
            wrong=0, poisoned=0, example=None, error=0.0, bias=0.0, is_noise=is_noise
        )

    return [
        excused(each)
        if isinstance(each, Deviation) and not each.agrees() and is_excused(each)
        else each
        for each in compared
    ]


def compare(found: KeptOutput | None, reference: Reference, name: str) -> list[Comparison]:
    """Compares an output with the reference's of this name, by tolerance and yardstick."""
    if found is None:
        return [Mismatch(name, "structure", "nothing", "there, as after the first call")]
    expected, moved = reference.outputs[name], reference.jittered.get(name)
    epsilon = reference.input_epsilon
    if found.shape != expected.shape:
        return [Mismatch(name, "shape", str(found.shape), str(expected.shape))]
    jittered = Jittered(moved.value, epsilon) if moved and epsilon else None
    call = comparison.CallContext(Stated(None, None), FIRST_DRAW, (), jittered=jittered)
    ours, theirs = _as_one_kind(found.value, expected.value)
    seen = comparison.compare(ours, theirs, call)
    if any(isinstance(each, Deviation) and each.wrongly_non_finite for each in seen):
        seen = comparison.compare(_unwritten_where(theirs, ours), theirs, call)
    if epsilon:
        seen = quantised.excusing_rounding(seen, ours, theirs)
    spreads = _wide_noise_spreads(reference, name)
    return [_allowing_for(jittered, each, spreads)._replace(place=name) for each in seen]


def as_an_update(seen: Comparison, start: Any, expected: Any) -> Comparison:
    """Tightens the tolerance of an output that was updated in place, to a share of the update.

    An optimiser's step may be far smaller than the tolerance of the values that it changes.
    """
    if not (isinstance(seen, Deviation) and seen.tolerance and 0 < seen.epsilon < _WIDE_EPSILON):
        return seen
    if seen.size < _FEW or start.shape != expected.shape:
        return seen
    update = numeric_comparison.compare(start, expected, None, Stated(None, None), "", FIRST_DRAW)
    allowed = _UPDATE_ERROR * update.error + _UPDATE_EPSILONS * seen.epsilon
    return seen._replace(
        tolerance=seen.tolerance._replace(overall=min(seen.tolerance.overall, allowed))
    )


def has_moved(later: KeptOutput, first: KeptOutput) -> bool:
    """Whether an output has changed by more than rounding, as its first elements show."""
    if later.shape != first.shape or not all(values.is_numeric(e.value) for e in (later, first)):
        return not all(each.agrees() for each in compare(later, Reference({"": first}, {}, 0), ""))
    ours, theirs = _head(later), _head(first)
    if not values.is_inexact(theirs):
        return bool((ours != theirs).any())
    # The usual 16-bit tolerance, but not so tight that a sum's order shows, nor so loose in
    # 8 bits that a real change would not.
    least = min(max(8 * float(library(theirs).finfo(theirs.dtype).eps), 1e-3), 0.1)
    ours, theirs = widened(ours), widened(theirs)
    return bool(magnitudes(ours - theirs).sum() > least * magnitudes(theirs).sum())


def may_cancel(first: KeptOutput, on_new_inputs: KeptOutput) -> bool:
    """Whether an output is a few numbers, which other inputs move by more than half their size.

    A sum whose terms cancel does that, and a loss usually does not.
    """
    return distance(on_new_inputs, first) > _ALL_NOISE * _norm(_few_numbers(first))


def most_noise(first: KeptOutput, on_new_inputs: KeptOutput) -> float:
    """Returns how far an output may stray between calls if it is a sum that cancels, or else 0.

    Atomics add in another order each time. The yardstick cannot tell that from a drift, which would
    move it as well.
    """
    value = first.value
    if values.is_numeric(value):
        is_rounded = values.is_inexact(value) and value.itemsize > 1
        if not (is_rounded and _is_all_noise(first, on_new_inputs)):  # a quick look at its head
            return 0.0
    elif not isinstance(value, float):
        return 0.0
    movement = whole_distance(on_new_inputs, first)
    size = whole_distance(first._replace(value=value * 0), first)
    has_cancelled = _CANCELLED * size < movement < math.inf
    return _NOISE_OF_A_CANCELLED_SUM * movement if has_cancelled else 0.0


def whole_distance(one: KeptOutput, other: KeptOutput) -> float:
    """Returns the norm of the difference of two outputs. It is NaN if either holds a NaN."""
    if one.shape != other.shape or type(one.value) is not type(other.value):
        return math.nan
    if not values.is_numeric(one.value):
        return float(abs(one.value - other.value))
    pairs = values.paired_chunks(one.value, other.value)
    return math.sqrt(sum(float((abs(widened(a) - widened(b)) ** 2).sum()) for a, b in pairs))


def distance(one: KeptOutput | None, other: KeptOutput) -> float:
    """Returns the norm of the difference of two outputs of a few inexact numbers, or else NaN."""
    if one is None or one.shape != other.shape:
        return math.nan
    ours, theirs = _few_numbers(one), _few_numbers(other)
    if not (ours and theirs):
        return math.nan
    return _norm([a - b for a, b in zip(ours, theirs, strict=True)])


def _few_numbers(output: KeptOutput) -> list[complex]:
    """Returns an output's values if they are few and inexact, and otherwise none."""
    value = output.value
    if isinstance(value, float | complex):
        return [value]
    if values.is_numeric(value) and values.is_inexact(value) and math.prod(output.shape) < _FEW:
        return list(widened(value.reshape(-1)).tolist())
    return []


def _norm(numbers: list[complex]) -> float:
    """Returns the norm of those numbers that are finite."""
    return math.hypot(*filter(math.isfinite, map(abs, numbers)))


def _as_one_kind(found: Any, expected: Any) -> tuple[Any, Any]:
    """Makes both a number or both a tensor. A change may add or drop the `.item()` of a loss."""
    if values.is_numeric(found) and not found.shape and type(expected) in (bool, int, float):
        return found.item(), expected
    is_number = values.is_tensor(expected) and type(found) in (bool, int, float)
    if is_number and type(found) is type(expected.item()):
        return expected.new_tensor(found), expected
    return found, expected


def _unwritten_where(expected: Any, found: Any) -> Any:
    """Returns `found` with poison wherever BASE left its output unwritten, as in padding.

    Fresh memory is filled with one bits, which is how those places show.
    """
    if not (
        values.is_tensor(expected) and values.is_tensor(found) and expected.is_floating_point()
    ):
        return found
    expected = expected.to(found.device)
    return bits_of(found).masked_fill(bits_of(expected) == -1, -1).view(found.dtype)


def _wide_noise_spreads(reference: Reference, name: str) -> float:
    """Returns how many yardsticks of noise another order of summation can leave in float32."""
    size = max(math.prod(reference.outputs[name].shape), 1)
    usual = _NOISE_SPREADS_OF_A_FEW if size < _FEW else _NOISE_SPREADS
    return max(usual, min(math.sqrt(reference.largest_input / size), _MOST_NOISE_SPREADS))


def _allowing_for(jittered: Jittered | None, seen: Comparison, wide_spreads: float) -> Comparison:
    """Widens a number's tolerance by the jitter, and does not blame NEW for BASE's NaN."""
    if isinstance(seen, ScalarDeviation) and jittered:
        # A Python number does not show which dtype it was computed in, but its inputs do.
        is_number = isinstance(jittered.result, float | complex)
        movement = abs(jittered.result - seen.expected) if is_number else 0.0
        step = max(movement, jittered.input_epsilon * abs(seen.expected))
        allowed = _SCALAR_STEPS * step
        if jittered.input_epsilon < _WIDE_EPSILON:
            allowed = max(allowed, wide_spreads * movement)
        elif movement > _ALL_NOISE * abs(seen.expected):
            allowed = max(allowed, _NOISE_SPREADS * movement)
        is_noise = allowed >= abs(seen.expected)
        return seen._replace(allowed=max(seen.allowed, allowed), is_noise=is_noise)
    return seen._replace(reference_is_nan=False) if isinstance(seen, Deviation) else seen


def _is_noise(seen: Deviation, found: KeptOutput, base: Reference, name: str) -> bool:
    """Whether a deviation is only rounding noise, as in a sum that cancels.

    With 16-bit inputs the output must be all noise, since a smaller movement may be a top-k's
    jumps.
    """
    if not (seen.tolerance and (yardstick := seen.yardstick)) or seen.wrongly_non_finite:
        return False
    is_all_noise, is_wide = yardstick.movement > _ALL_NOISE, yardstick.input_epsilon < _WIDE_EPSILON
    spreads = _wide_noise_spreads(base, name) if is_wide else _NOISE_SPREADS
    if seen.size < _FEW:  # by absolute distances, since BASE's may happen to be exactly zero
        expected = base.outputs[name]
        error, movement = distance(found, expected), distance(base.jittered[name], expected)
        return error <= spreads * movement and (
            is_wide or may_cancel(expected, base.jittered[name])
        )
    if is_all_noise or (is_wide and name in base.cancelled):
        return seen.error <= spreads * yardstick.movement
    is_near = seen.error <= _NOISE_SPREADS * yardstick.movement
    return is_near and is_wide and not yardstick.unexplained


def _may_be_coarser_noise(seen: Deviation) -> bool:
    """Whether BASE's output is float32's noise, and NEW's no larger than 16-bit noise would be.

    flash-linear-attention times `norm(x).backward(x)`, whose gradient is zero but for rounding.
    """
    if not (seen.tolerance and (yardstick := seen.yardstick)) or seen.wrongly_non_finite:
        return False
    coarseness = yardstick.input_epsilon / _FLOAT32_EPSILON
    is_near = seen.error <= _NOISE_SPREADS * yardstick.movement * coarseness
    return yardstick.movement > _ALL_NOISE and coarseness > 1 and is_near


def _is_all_noise(output: KeptOutput, jittered: KeptOutput | None) -> bool:
    if not (jittered and values.is_numeric(output.value)) or jittered.shape != output.shape:
        return False
    first, moved = (widened(_head(each)) for each in (output, jittered))
    return bool(magnitudes(moved - first).sum() > _ALL_NOISE * magnitudes(first).sum())


def _head(output: KeptOutput) -> Any:
    return next(values.chunks(output.value))[:_HEAD_ELEMENTS]


def _are_ties(seen: Deviation, found: Any, expected: Any, inputs: Collection[Any]) -> bool:
    """Whether two tensors of indices differ only in which of two equal values they pick.

    A top-k or an argmax may pick either.
    """
    if seen.dtype not in ("int32", "int64") or not all(map(values.is_tensor, (found, expected))):
        return False
    found, expected = found.long(), expected.to(found.device).long()
    for scores in (each.detach() for each in inputs if values.is_tensor(each)):
        ours, theirs = (_picked(scores, each) for each in (found, expected))
        if theirs is not None and _has_an_extreme(theirs, scores):
            step = 2 * sys.modules["torch"].finfo(scores.dtype).eps  # a softmax rounds them again
            picks_twice = found.dim() == scores.dim() and (found.sort().values.diff() == 0).any()
            return ours is not None and not picks_twice and ours.allclose(theirs, step, 0)
    # The call has computed the scores itself.
    most = min(seen.yardstick.moved if seen.yardstick else 0, _MOST_NEAR_TIES * seen.size)
    return seen.wrong <= most


def _picked(scores: Any, indices: Any) -> Any:
    """Returns the scores that the indices point to in each row, or None if they do not fit."""
    indices = indices[..., None] if indices.dim() < scores.dim() else indices
    fits = indices.dim() == scores.dim() > 0 and indices.shape[:-1] == scores.shape[:-1]
    if not (fits and scores.device == indices.device and rounding.is_rounded(scores)):
        return None
    is_inside = indices.min() >= 0 and indices.max() < scores.shape[-1]
    return scores.gather(-1, indices) if is_inside and scores.is_floating_point() else None


def _has_an_extreme(picked: Any, scores: Any) -> bool:
    """Whether the picks include every row's largest score, or every row's smallest.

    A selection from these scores does. Scores that are all the same show nothing.
    """
    most, least = scores.amax(-1), scores.amin(-1)
    return not most.equal(least) and (picked.amax(-1).equal(most) or picked.amin(-1).equal(least))
