"""Compares an output that follows from random numbers, such as a dropout's, by its statistics.

A change may draw its numbers in another way, so no element need be the same.
"""

import math
import pickle
import statistics
import sys
from typing import Any, NamedTuple

from orchestrator.protocol.comparisons import Comparison, Mismatch, ScalarDeviation
from orchestrator.worker import devices, values
from orchestrator.worker.checks.against_base.repeatable_call import KeptOutput, RepeatableCall
from orchestrator.worker.checks.comparing.tolerances import library, widened

_SEEDS = range(100, 116)  # 16 calls a side, on seeds that no other check uses
# Of the two sides' spreads from call to call, added. That is some 11 standard errors of the means.
_MOST_SPREADS = 2
_ROUNDING = 0.02  # of the values' size, which covers a 16-bit type


class Summary(NamedTuple):
    """The statistics of one output of one call."""

    shape: tuple[int, ...]
    mean: float
    root_mean_square: float
    share_that_is_not_finite: float


def python_and_numpy_states() -> list[Any]:
    """Returns the states of those two global generators, if they are imported."""
    getters = {"random": "getstate", "numpy.random": "get_state"}
    return [getattr(sys.modules[name], getters[name])() for name in getters if name in sys.modules]


def generator_states() -> bytes:
    """Returns the states of the generators that a worker seeds, which change if a call draws."""
    states = python_and_numpy_states()
    if torch := sys.modules.get("torch"):
        states.append(torch.get_rng_state().tolist())
        if devices.current.is_in_use():
            states.append(torch.cuda.get_rng_state().tolist())
    return pickle.dumps(states)


def summaries(call: RepeatableCall) -> dict[str, list[Summary]]:
    """Makes the call with each of the seeds, and returns each output's statistics."""
    found: dict[str, list[Summary]] = {}
    for seed in _SEEDS:
        for name, kept in call.again(seed, with_digests=False).items():
            if kept.value is not None:
                found.setdefault(name, []).append(_summary(kept))
    return found


def compare(found: list[Summary], expected: list[Summary], name: str) -> Comparison:
    """Compares two sides' statistics, and returns the first that disagrees, or else the last."""
    shapes = [{each.shape for each in side} for side in (found, expected)]
    if len(shapes[1]) == 1 and shapes[1].isdisjoint(shapes[0]):
        return Mismatch(name, "shape", " or ".join(map(str, shapes[0])), str(expected[0].shape))
    size = statistics.fmean(each.root_mean_square for each in expected)
    for field in reversed(Summary._fields[1:]):
        sides = [[getattr(each, field) for each in side] for side in (found, expected)]
        allowed: float = _MOST_SPREADS * sum(map(statistics.pstdev, sides))
        if field != "share_that_is_not_finite":
            allowed += _ROUNDING * size
        place = f"the {field.replace('_', ' ')} of {name}"
        ours, theirs = map(statistics.fmean, sides)
        if not (seen := ScalarDeviation(place, ours, theirs, allowed)).agrees():
            break
    return seen


def _summary(kept: KeptOutput) -> Summary:
    total: float
    norm: float
    if not values.is_numeric(kept.value):
        value = len(kept.value) if isinstance(kept.value, str) else kept.value
        numbers = value if isinstance(value, list | tuple) else [value]
        finite = [each.real for each in numbers if math.isfinite(each.real)]
        count, good = len(numbers), len(finite)
        total, norm = sum(finite), math.hypot(*finite)
    else:
        count, good, total, norm = 0, 0, 0.0, 0.0
        for chunk in (widened(each).real for each in values.chunks(kept.value)):
            is_finite = library(chunk).isfinite(chunk)
            part = library(chunk).where(is_finite, chunk, 0)
            unit = float(abs(part).max()) or 1.0  # keeps the squares in range
            count, good = count + len(chunk), good + int(is_finite.sum())
            total += unit * float((part / unit).sum())
            norm = math.hypot(norm, unit * float(((part / unit) ** 2).sum()) ** 0.5)
    return Summary(kept.shape, total / count, norm / count**0.5, 1 - good / count)
