"""Finds large inputs whose values are all the same. They draw less power, so clocks stay high."""

from typing import Any

from orchestrator.worker import reachable, values
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.checks.comparing.tolerances import widened
from orchestrator.worker.instance import Instance

_FEWEST_ELEMENTS = 1024  # a smaller input draws too little power to matter
_LEAST_SHARE = 0.2  # of the bytes of all inputs: a bias of zeros changes nothing


def probe(_checker: Checker, instance: Instance) -> dict[str, float]:
    """Returns the one value of each such input, by the name of its variable."""
    if instance.is_only_compiled:  # so no clock matters
        return {}
    instance.prelude()
    written = [*instance.outputs, *values.numeric_parts(instance.call())]
    inputs = {
        id(value): (reachable.variable_name(path), value)
        for path, value in reversed(reachable.numeric(instance.functions).items())
        if values.is_inexact(value) and not values.overlaps(value, written)
    }.values()
    uniform = [(name, value) for name, value in inputs if _is_uniform(value)]
    bytes_of_all, bytes_of_uniform = (sum(v.nbytes for _, v in each) for each in (inputs, uniform))
    if bytes_of_uniform < _LEAST_SHARE * bytes_of_all:
        return {}
    return {name: float(_first(value).real) for name, value in uniform}


def _is_uniform(value: Any) -> bool:
    if value.nbytes // value.itemsize < _FEWEST_ELEMENTS or "float4" in str(value.dtype):
        return False
    first = _first(value)
    return all(bool((widened(chunk) == first).all()) for chunk in values.chunks(value))


def _first(value: Any) -> Any:
    return widened(next(values.chunks(value))[:1])[0].item()
