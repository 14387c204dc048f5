"""Compares a result of any structure with its reference."""

import math
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from orchestrator.protocol.comparisons import Comparison, Deviation, Mismatch, ScalarDeviation
from orchestrator.worker import values
from orchestrator.worker.checks.comparing import numeric_comparison, tolerances, yardstick
from orchestrator.worker.checks.comparing.tolerances import Stated
from orchestrator.worker.checks.references import Jittered

_EXACT_TYPES = {bool, int, str, bytes}


class CallContext(NamedTuple):
    """What a comparison needs to know about the call, beside its result."""

    stated: Stated
    draw: int
    originals: Sequence[tuple[Any, Any]]  # each value in `mutates`, and a copy from before the call
    input_shapes: tuple[tuple[int, ...], ...] = ()
    jittered: Jittered | None = None
    goes_on: bool = False  # whether to go on past a tensor that is beyond its tolerance


def compare(found: Any, expected: Any, call: CallContext) -> tuple[Comparison, ...]:
    """Returns the comparison of each tensor in a result, up to the first part that disagrees."""
    if _is_empty(expected):
        return (Mismatch("result", "no reference", "", _kind(expected)),)
    kept: list[Comparison] = []
    if call.jittered:  # from here on, by place
        moved = dict(numeric_places(call.jittered.result, "result"))
        call = call._replace(jittered=call.jittered._replace(result=moved))
    for place, each in _comparisons(found, expected, call, "result"):
        if each and not each.agrees() and not (call.goes_on and isinstance(each, Deviation)):
            return (*kept, each)
        if each and (place == "result" or not isinstance(each, ScalarDeviation)):
            kept.append(each)
    return tuple(kept)


def matches_by_place(found: Any, expected: Any, call: CallContext) -> dict[str, bool]:
    """Returns whether each part of a result agrees, by its place, such as `result[0]`."""
    parts = _comparisons(found, expected, call, "result")
    return {place: not each or each.agrees() for place, each in parts}


def are_both_empty(found: Any, expected: Any) -> bool:
    """Whether both results are empty tensors of one shape, as for an expert given no tokens."""
    ours, theirs = ([tuple(p.shape) for p in values.numeric_parts(v)] for v in (found, expected))
    return bool(theirs) and ours == theirs and _is_empty(expected)


def numeric_places(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    """Yields each tensor and array in a result, with its place."""
    value = _as_one_kind(value, value)[0]
    if values.is_numeric(value):
        yield place, value
    elif isinstance(value, list | tuple | Mapping):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from numeric_places(part, f"{place}[{key!r}]")


def _is_empty(expected: Any) -> bool:
    """Whether a result is only None and empty tensors. An empty list can be a real answer."""
    expected = values.unpacked(expected)
    if values.is_numeric(expected):
        return not math.prod(expected.shape)
    if isinstance(expected, list | tuple | dict) and expected:
        return all(map(_is_empty, expected.values() if isinstance(expected, dict) else expected))
    return expected is None


def _comparisons(
    found: Any, expected: Any, call: CallContext, place: str
) -> Iterator[tuple[str, Comparison | None]]:
    """Yields each part's place with its comparison, which is None for equal plain values."""
    found, expected = _as_one_kind(found, expected)
    seen: Comparison | None = None
    if values.is_numeric(expected) and values.is_numeric(found):
        seen = _compare_numeric(found, expected, call, place)
    elif isinstance(expected, list | tuple) and isinstance(found, list | tuple):
        if len(found) != len(expected):
            seen = _wrong_structure(found, expected, place)
        elif not ({*map(type, expected), *map(type, found)} <= _EXACT_TYPES and found == expected):
            for index, pair in enumerate(zip(found, expected, strict=True)):
                yield from _comparisons(*pair, call, f"{place}[{index}]")
            return
    elif isinstance(expected, Mapping) and isinstance(found, Mapping):
        if found.keys() != expected.keys():
            seen = _wrong_structure(found, expected, place)
        else:
            for key in expected:
                yield from _comparisons(found[key], expected[key], call, f"{place}[{key!r}]")
            return
    elif _cannot_compare(found, expected):
        seen = Mismatch(place, "incomparable", "", _kind(expected))
    elif type(found) is not type(expected) and (
        values.is_numeric(found)
        or values.is_numeric(expected)
        or isinstance(expected, int | float)
        or found != expected
    ):
        seen = _wrong_structure(found, expected, place)
    elif isinstance(expected, float | complex):
        seen = _compare_floats(found, expected, call.stated, place)
    elif found != expected:
        seen = Mismatch(place, "value", f"{found!r:.200}", f"{expected!r:.200}")
    yield place, seen


def _cannot_compare(found: Any, expected: Any) -> bool:
    if found is expected or values.is_numeric(found) or values.is_numeric(expected):
        return False
    try:
        bool(found == expected)
    except (RuntimeError, ValueError):  # it holds tensors or arrays
        return True
    kind = type(expected)
    return all(getattr(kind, name) is getattr(object, name) for name in ("__eq__", "__repr__"))


def _as_one_kind(found: Any, expected: Any) -> tuple[Any, Any]:
    """Converts two values to a common form, since one may be numpy's and the other torch's."""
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


def _compare_numeric(found: Any, expected: Any, call: CallContext, place: str) -> Comparison:
    if tuple(found.shape) != tuple(expected.shape):
        return Mismatch(place, "shape", str(tuple(found.shape)), str(tuple(expected.shape)))
    if found.dtype != expected.dtype:
        return Mismatch(place, "dtype", str(found.dtype), str(expected.dtype))
    if values.shares_memory(found, expected):
        return Mismatch(place, "alias", "", "")
    views = (values.like_view(found, *pair) for pair in call.originals)
    original = next((view for view in views if view is not None), None)
    if values.is_tensor(found):
        found, expected = values.dense(found), values.dense(expected)
        original = None if original is None else values.dense(original)
    seen = numeric_comparison.compare(found, expected, original, call.stated, place, call.draw)
    seen = seen._replace(longest_sum=_longest_sum(call.input_shapes, tuple(expected.shape)))
    if call.jittered and (moved := call.jittered.result.get(place)) is not None:
        moved = _as_one_kind(moved, expected)[0]
        if (moved.shape, moved.dtype) == (expected.shape, expected.dtype):
            moved = values.dense(moved) if values.is_tensor(moved) else moved
            epsilon = call.jittered.input_epsilon
            return seen._replace(yardstick=yardstick.measure(found, expected, moved, seen, epsilon))
    return seen


def _longest_sum(inputs: Sequence[tuple[int, ...]], result: tuple[int, ...]) -> int:
    """Estimates from the shapes how many terms an element of the result could be the sum of."""
    lengths = [n for shape in inputs for n in shape if len(shape) > 1 or n not in result]
    return max([1, sum(map(math.prod, inputs)) // max(math.prod(result), 1), *lengths])


def _compare_floats(found: Any, expected: Any, stated: Stated, place: str) -> ScalarDeviation:
    usual = tolerances.FLOAT32 if _was_float32(found) else tolerances.FLOAT64
    rtol = usual[0] if stated.rtol is None else stated.rtol
    plain = complex if isinstance(expected, complex) else float
    allowed = (stated.atol or 0.0) + rtol * abs(expected)
    return ScalarDeviation(place, plain(found), plain(expected), float(allowed))


def _was_float32(number: Any) -> bool:
    """Whether a Python float looks like a float32 tensor's item().

    A small whole number fits any type, and so tells nothing.
    """
    if not isinstance(number, float) or not abs(number) < 1e38:
        return False
    is_small_and_whole = number.is_integer() and abs(number) < 2**24
    return not is_small_and_whole and struct.unpack("f", struct.pack("f", number)) == (number,)


def _wrong_structure(found: Any, expected: Any, place: str) -> Mismatch:
    return Mismatch(
        place, "no result" if found is None else "structure", _kind(found), _kind(expected)
    )


def _kind(value: Any) -> str:
    """Describes a value in a few words, for a message."""
    name = type(value).__name__
    if values.is_numeric(value):
        return f"a {name} of shape {tuple(value.shape)}"
    if isinstance(value, Mapping):
        return f"a {name} with the keys {list(value)!r:.200}"
    if isinstance(value, list | tuple):
        return f"a {name} of {len(value)}"
    return "None" if value is None else f"the {name} {value!r:.80}"
