"""Checks the code under test on large, small and shifted inputs."""

import math
import sys
from collections.abc import Callable
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.protocol.draws import DESCRIPTIONS, HEAVY_ROW
from orchestrator.protocol.findings import DrawCheck
from orchestrator.worker import devices, error_reports, values
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.checks.references import FIRST_DRAW, SECOND_DRAW
from orchestrator.worker.instance import Instance

_LONGEST_ERROR = 200  # characters, to fit in a note
_SHORTEST_EDGED_AXIS = 8  # on a shorter axis the two edges are a large part of it already


def _shrink(tensor: Any) -> None:
    """Makes the values small. Any smaller, and products of float16 values would be subnormal."""
    tensor.div_(64 if tensor.dtype == sys.modules["torch"].float16 else 256)


def _weigh_edges(tensor: Any) -> None:
    """Enlarges the first and last elements of each axis, which are those that get dropped.

    One element in thousands would otherwise be lost in rounding.
    """
    axes = [axis for axis, length in enumerate(tensor.shape) if length >= _SHORTEST_EDGED_AXIS]
    edges = [tensor.select(axis, end) for axis in axes for end in (0, -1)]
    for edge, heavier in [(edge, edge * 16) for edge in edges]:
        edge.copy_(heavier)


def _weigh_last_row(tensor: Any) -> None:
    """Makes the last row outweigh the rest, since in a mean over many rows errors cancel."""
    if tensor.dim() > 1 and tensor.numel():
        tensor[(-1,) * (tensor.dim() - 1)] *= tensor.numel() // tensor.shape[-1]


_RESHAPERS: dict[str, Callable[[Any], Any] | None] = {
    "usual": None,
    "large": lambda tensor: tensor.mul_(32),
    "small": _shrink,
    "raised": lambda tensor: tensor.add_(4),
    "lowered": lambda tensor: tensor.sub_(4),
    "edges": _weigh_edges,
    HEAVY_ROW: _weigh_last_row,
}


def probe(checker: Checker, instance: Instance) -> tuple[DrawCheck, ...] | None:
    if not checker.declarations.is_checkable:
        return None
    if not instance.has_draws:
        return ()
    runtime, found = instance.runtime, []
    for draw in DESCRIPTIONS:
        if draw == HEAVY_ROW and not _has_total(checker):
            continue
        runtime.reshape_draws(_RESHAPERS[draw])
        try:
            found.append(_check(checker, draw))
        finally:
            runtime.reshape_draws(None)
    return tuple(found)


def _has_total(checker: Checker) -> bool:
    """Whether the reference's result has a single number in it, such as a loss."""
    parts = values.numeric_parts(checker.references.by_draw[:1])
    return any(values.is_inexact(each) and math.prod(each.shape) == 1 for each in parts)


def _check(usual: Checker, draw: str) -> DrawCheck:
    """Checks one draw, on a new run of the body, so that what it derives follows the inputs."""
    recoverable = (Exception, Skip) if usual.body.runtime.world_size == 1 else ()
    try:
        checker = Checker(usual.body)
        checker.compute_reference()
        instance = checker.instance(None)
    except recoverable as error:
        devices.synchronize()  # raises again if the device has faulted
        return DrawCheck(draw, why_not=error_reports.first_line(error, _LONGEST_ERROR))
    try:
        numbers = (FIRST_DRAW, SECOND_DRAW)
        checks = [checker.later_check(instance, instance.call, "other draw", n) for n in numbers]
    except recoverable as error:
        devices.synchronize()
        if isinstance(error, Skip):
            return DrawCheck(draw, why_not=str(error))
        return DrawCheck(draw, error=error_reports.first_line(error, _LONGEST_ERROR))
    return DrawCheck(draw, tuple(checks))
