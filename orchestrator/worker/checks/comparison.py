"""Compares a result of any structure with its reference."""

import math
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from orchestrator.protocol.replies import Fault
from orchestrator.worker import values
from orchestrator.worker.checks import numeric_comparison, tolerances
from orchestrator.worker.checks.tolerances import Stated

_EXACT_TYPES = {bool, int, str, bytes}


class Circumstances(NamedTuple):
    stated: Stated
    draw: int
    originals: Sequence[tuple[Any, Any]]  # each value in `mutates`, and a copy from before the call


def first_fault(found: Any, expected: Any, call: Circumstances) -> Fault | None:
    if _is_empty(expected):
        return Fault(
            "vacuous check",
            "a reference that returns results",
            _kind(expected),
            "Return the results from both the timed function and the reference.",
        )
    return next(
        filter(None, (fault for _, fault in _faults(found, expected, call, "result"))), None
    )


def matches_by_place(found: Any, expected: Any, call: Circumstances) -> dict[str, bool]:
    return {place: not fault for place, fault in _faults(found, expected, call, "result")}


def _is_empty(expected: Any) -> bool:
    """An empty list can be an answer, as to a search. None or an empty tensor cannot."""
    expected = values.unpacked(expected)
    if values.is_numeric(expected):
        return not math.prod(expected.shape)
    if isinstance(expected, list | tuple | dict) and expected:
        return all(map(_is_empty, expected.values() if isinstance(expected, dict) else expected))
    return expected is None


def _faults(
    found: Any, expected: Any, call: Circumstances, place: str
) -> Iterator[tuple[str, Fault | None]]:
    """One for each tensor and plain value in the result."""
    found, expected = _alike(found, expected)
    fault = None
    if values.is_numeric(expected) and values.is_numeric(found):
        fault = _numeric_fault(found, expected, call, place)
    elif isinstance(expected, list | tuple) and isinstance(found, list | tuple):
        if len(found) != len(expected):
            fault = _wrong_structure(found, expected, place)
        elif not ({*map(type, expected), *map(type, found)} <= _EXACT_TYPES and found == expected):
            for index, pair in enumerate(zip(found, expected, strict=True)):
                yield from _faults(*pair, call, f"{place}[{index}]")
            return
    elif isinstance(expected, Mapping) and isinstance(found, Mapping):
        if found.keys() != expected.keys():
            fault = _wrong_structure(found, expected, place)
        else:
            for key in expected:
                yield from _faults(found[key], expected[key], call, f"{place}[{key!r}]")
            return
    elif _cannot_compare(found, expected):
        advice = "Return the values that it holds, in a tuple, a dict or a dataclass."
        fault = Fault(
            "structure", f"{place} of a kind that can be compared", _kind(expected), advice
        )
    elif type(found) is not type(expected) and (
        values.is_numeric(found)
        or values.is_numeric(expected)
        or isinstance(expected, int | float)
        or found != expected
    ):
        fault = _wrong_structure(found, expected, place)
    elif isinstance(expected, float | complex):
        fault = _float_fault(found, expected, call.stated, place)
    elif found != expected:
        fault = Fault("result", f"{place} to be {expected!r:.200}", f"{found!r:.200}")
    yield place, fault


def _cannot_compare(found: Any, expected: Any) -> bool:
    if found is expected or values.is_numeric(found) or values.is_numeric(expected):
        return False
    try:
        bool(found == expected)
    except (RuntimeError, ValueError):  # it holds tensors or arrays
        return True
    kind = type(expected)
    return all(getattr(kind, name) is getattr(object, name) for name in ("__eq__", "__repr__"))


def _alike(found: Any, expected: Any) -> tuple[Any, Any]:
    """A reference may use numpy where the result is a tensor, and the other way round."""
    pair = [values.unpacked(found), values.unpacked(expected)]
    for side, value in enumerate(pair):
        if isinstance(value, Mapping) and any(map(values.is_tensor, value)):
            pair[side] = list(value.values())  # an optimiser's state, whose keys are each run's own
        elif values.is_array(value) and not values.is_numeric(value):
            pair[side] = value.tolist()
        elif "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].generic):
            is_beside_array = values.is_numeric(pair[1 - side])
            pair[side] = sys.modules["numpy"].asarray(value) if is_beside_array else value.item()
    if any(map(values.is_tensor, pair)):
        torch = sys.modules["torch"]
        pair = [torch.from_numpy(each.copy()) if values.is_array(each) else each for each in pair]
    return pair[0], pair[1]


def _numeric_fault(found: Any, expected: Any, call: Circumstances, place: str) -> Fault | None:
    if tuple(found.shape) != tuple(expected.shape):
        return Fault("shape", f"{place} of shape {tuple(expected.shape)}", f"{tuple(found.shape)}")
    if found.dtype != expected.dtype:
        advice = "A reference that works in higher precision casts its result back."
        return Fault("dtype", f"{place} of dtype {expected.dtype}", f"{found.dtype}", advice)
    if values.shares_memory(found, expected):
        return Fault(
            "vacuous check",
            f"{place} and its reference in memory of their own",
            "one tensor, compared with itself",
            "Make it in the benchmark's body, which runs once for each implementation.",
        )
    views = (values.like_view(found, *pair) for pair in call.originals)
    original = next((view for view in views if view is not None), None)
    if values.is_tensor(found):
        found, expected = values.dense(found), values.dense(expected)
        original = None if original is None else values.dense(original)
    return numeric_comparison.compare(found, expected, original, call.stated, place, call.draw)


def _float_fault(found: Any, expected: Any, stated: Stated, place: str) -> Fault | None:
    if expected != expected and place == "result":
        return Fault("vacuous check", "a number from the reference", "NaN")
    usual = tolerances.FLOAT32 if _was_float32(found) else tolerances.FLOAT64
    rtol = usual[0] if stated.rtol is None else stated.rtol
    allowed = (stated.atol or 0.0) + rtol * abs(expected)
    if place == "result" and 0 < abs(expected) <= allowed < math.inf:
        return Fault("vacuous check", f"a tolerance that tells {expected} from 0", f"{allowed:.2g}")
    both_nan = found != found and expected != expected
    if found == expected or both_nan or abs(found - expected) <= allowed < math.inf:
        return None
    return Fault("result", f"{place} within {allowed:.2g} of {expected!r}", repr(found))


def _was_float32(number: Any) -> bool:
    """Such as a tensor's item(). A small whole number fits any type, and so tells nothing."""
    if not isinstance(number, float) or not abs(number) < 1e38:
        return False
    is_small_and_whole = number.is_integer() and abs(number) < 2**24
    return not is_small_and_whole and struct.unpack("f", struct.pack("f", number)) == (number,)


def _wrong_structure(found: Any, expected: Any, place: str) -> Fault:
    advice = "The timed function must return its results." if found is None else ""
    return Fault("structure", f"{place} to be {_kind(expected)}", _kind(found), advice)


def _kind(value: Any) -> str:
    name = type(value).__name__
    if values.is_numeric(value):
        return f"a {name} of shape {tuple(value.shape)}"
    if isinstance(value, Mapping):
        return f"a {name} with the keys {list(value)!r:.200}"
    if isinstance(value, list | tuple):
        return f"a {name} of {len(value)}"
    return "None" if value is None else f"the {name} {value!r:.80}"
