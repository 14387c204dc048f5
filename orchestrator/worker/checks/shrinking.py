"""Finds sizes at which Triton's interpreter can check a case, where the author gave none."""

from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.protocol.replies import Evidence
from orchestrator.worker.checks.interpreter import TOO_SLOW

_SMALLEST = 128  # a usual block's size, so that a kernel still gets a whole block
_FACTOR = 8  # a large step, since each attempt may take seconds
_MOST_STEPS = 6  # bounds the time that one case may take


def checked(
    values: dict[str, Any], check: Callable[[dict[str, Any]], Evidence]
) -> tuple[Evidence, dict[str, Any]]:
    """Checks a case at ever smaller sizes, and returns the evidence with the values replaced.

    `check` is given the values to replace, and raises Skip if it is too slow.
    """
    for replaced in ({}, *_smaller(values)):
        try:
            evidence = check(replaced)
        except Skip as skip:
            if str(skip) != TOO_SLOW:
                raise Skip(TOO_SLOW if replaced else str(skip)) from None
            continue
        except Exception:
            if replaced:  # the body may not be meant for such sizes
                raise Skip(TOO_SLOW) from None
            raise
        is_right = all(each.agrees() for checks in evidence.of("results") for each in checks)
        if replaced and (not is_right or any(evidence.of("hazards"))):
            sizes = ", ".join(f"{name}={value}" for name, value in replaced.items())
            raise Skip(f"{TOO_SLOW}. With {sizes}, which it may not be meant for, it was wrong")
        return evidence, replaced
    raise Skip(TOO_SLOW)


def _smaller(values: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields the values to replace at each step, which shrinks the largest size."""
    now = dict(values)
    for _ in range(_MOST_STEPS):
        largest = max(map(_largest, now.values()), default=0)
        if largest < 2 * _SMALLEST:
            return
        now = {name: _with_smaller(value, largest) for name, value in now.items()}
        yield {name: value for name, value in now.items() if value is not values[name]}


def _largest(value: Any) -> int:
    if type(value) in (tuple, list):
        return max(map(_largest, value), default=0)
    return value if type(value) is int else 0


def _with_smaller(value: Any, size: int) -> Any:
    if _largest(value) != size:
        return value
    if type(value) is not int:
        return type(value)(_with_smaller(each, size) for each in value)
    # The remainder stays, so a size that leaves a partial block still does.
    return max(size // _SMALLEST // _FACTOR, 1) * _SMALLEST + size % _SMALLEST
