"""Pairs the outputs of BASE's call with those of NEW's, and finds the ones that NEW has lost."""

import math
from collections.abc import Callable

from orchestrator.protocol.outputs import CallOutputs, Output


def pair(base: dict[str, Output], new: dict[str, Output]) -> dict[str, str]:
    """Returns NEW's name for each of BASE's outputs that has a partner.

    A variable may have been renamed or a result wrapped, so after the names it tries the values,
    and then the shapes.
    """
    names = {name: name for name in base if name in new}
    tests: tuple[Callable[[Output, Output], bool], ...] = (
        lambda before, after: before.digest == after.digest,
        lambda before, after: (before.kind, before.shape) == (after.kind, after.shape),
        lambda before, after: before.shape == after.shape and after.kind == "returned",
    )
    for is_match in tests:
        for name in (name for name in base if name not in names):
            free = (other for other in new if other not in names.values())
            if match := next((other for other in free if is_match(base[name], new[other])), None):
                names[name] = match
    return names


def is_lost(name: str, base: CallOutputs, new: CallOutputs) -> bool:
    """Whether an output of BASE's that has no partner is a loss, and not a rearrangement."""
    match base.outputs[name].kind:
        case "gradient":  # parameters may have been fused or split
            return _gradient_elements(new) < _gradient_elements(base)
        case "written":  # a tensor that NEW does not hold at all was the library's own business
            return name in new.inputs or not new.outputs
        case "returned":
            return True


def _gradient_elements(call: CallOutputs) -> int:
    return sum(math.prod(each.shape) for each in call.outputs.values() if each.kind == "gradient")


def fixed_inputs(call: CallOutputs) -> dict[str, str]:
    """Returns the digests of the inputs that the call does not write."""
    return {name: digest for name, digest in call.inputs.items() if name not in call.outputs}


def have_the_same_inputs(base: CallOutputs, new: CallOutputs) -> bool:
    """Whether both read the same tensors, by name or value, so that both can be changed alike."""
    before, after = _read_inputs(base), _read_inputs(new)
    return before.keys() == after.keys() or sorted(before.values()) == sorted(after.values())


def _read_inputs(call: CallOutputs) -> dict[str, str]:
    """Returns the fixed inputs, less any that is a result kept from the script's warm-up."""
    results = {each.digest for each in call.outputs.values()}
    return {name: digest for name, digest in fixed_inputs(call).items() if digest not in results}
