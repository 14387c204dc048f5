"""Finds an input that could be all different, and the result would still pass its check."""

import math
import sys
from typing import Any

from orchestrator.protocol.comparisons import Deviation
from orchestrator.worker import reachable, values
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.checks.references import FIRST_DRAW
from orchestrator.worker.instance import Instance

# Each input costs a run of the reference, so without --thorough only small results are probed.
_LARGEST_USUAL_RESULT = 64  # elements; it is means and losses that hide their inputs
_MOST_INPUTS = 8
_FEWEST_ELEMENTS = 64  # a smaller input could come out of resampling nearly unchanged


def probe(checker: Checker, instance: Instance) -> tuple[str, ...] | None:
    """Returns the names of the inputs that the result barely depends on."""
    references = checker.references
    if instance.tag is not None or instance.runtime.world_size > 1:
        return None
    if not references.by_draw or references.is_only_compiled or instance.is_only_compiled:
        return None
    size = sum(math.prod(part.shape) for part in values.numeric_parts(references.by_draw[0]))
    if not size or (size > _LARGEST_USUAL_RESULT and not instance.runtime.setup.is_thorough):
        return None
    declared = [each.value for each in instance.drawn + instance.declared_inputs]
    known = list(values.numeric_parts(declared))
    paths = [
        path
        for path, value in reachable.numeric((instance.reference,)).items()
        if values.is_tensor(value) and value.numel() >= _FEWEST_ELEMENTS and all(value.stride())
        if values.overlaps(value, known) and _can_resample(value)
    ]
    return tuple(
        reachable.variable_name(path) for path in paths[:_MOST_INPUTS] if _is_weak(checker, path)
    )


def _is_weak(checker: Checker, path: reachable.Path) -> bool:
    """Whether the reference's result would still pass with this input resampled."""

    def change(own: list[Any], instance: Instance) -> None:
        value = reachable.numeric((instance.reference,)).get(path)
        if value is not None and values.overlaps(value, own):
            _resample(value.data)

    result = checker.references.with_changed(change, FIRST_DRAW)
    seen = () if result is None else checker.compare_with_reference(result, FIRST_DRAW)
    # With no change at all, the reference may simply have no use for it.
    has_moved = any(isinstance(each, Deviation) and each.error for each in seen)
    is_scalar = all(
        isinstance(each, Deviation) and each.size == 1 and each.epsilon for each in seen
    )
    return bool(seen) and (has_moved or is_scalar) and all(each.agrees() for each in seen)


def _can_resample(tensor: Any) -> bool:
    """Whether its rows may be shuffled. Whole numbers in rising order are offsets, and may not."""
    is_offsets = not values.is_inexact(tensor) and bool((tensor.flatten().long().diff() >= 0).all())
    return len(tensor) > 1 and tensor.itemsize > 1 and not is_offsets


def _resample(tensor: Any) -> None:
    """Refills a tensor from its own rows, so that every value stays a plausible one."""
    torch = sys.modules["torch"]
    generator = torch.Generator(tensor.device).manual_seed(0)
    rows = torch.randint(len(tensor), (len(tensor),), generator=generator, device=tensor.device)
    tensor.copy_(tensor[rows])
