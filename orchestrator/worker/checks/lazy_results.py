"""Finds a result whose values do not exist until something looks at it, which is off the clock."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.worker import reachable, values
from orchestrator.worker.compat import torch_internals

_PLAIN_CONTAINERS = (list, tuple, dict)


def deferred_type(result: Any, inputs: Any) -> str | None:
    """Returns the name of the type of a part of the result that is lazy, or None.

    It must be the first to look at the result. `inputs` holds whatever the call could read.
    """
    for part in _parts_with_code(result):
        # One that cannot be looked into is refused when it is compared.
        with contextlib.suppress(RuntimeError, TypeError, NotImplementedError):
            if _is_deferred(part, inputs):
                return type(part).__name__
    return None


def _parts_with_code(value: Any) -> Iterator[Any]:
    """Yields the parts of a result that are of a class whose code could run when they are read."""
    kind = type(value)
    if kind in _PLAIN_CONTAINERS:
        for part in value.values() if kind is dict else value:
            yield from _parts_with_code(part)
    elif values.is_numeric(value):
        if kind.__module__.partition(".")[0] not in ("torch", "numpy"):
            yield value
    elif issubclass(kind, (*_PLAIN_CONTAINERS, Mapping)) or dataclasses.is_dataclass(kind):
        yield value
        for part in _entries(value):
            yield from _parts_with_code(part)


def _is_deferred(part: Any, inputs: Any) -> bool:
    """Whether reading a part gives values that it did not hold before."""
    held = [value for _, value in reachable.objects(part)]
    if not values.is_numeric(part):
        if reachable.is_cut_short(held):
            return False
        known = set(map(id, held))
        addresses = {values.address(each) for each in held if values.is_tensor(each)} - {0}
        return any(
            id(entry) not in known
            and not (values.is_tensor(entry) and values.address(entry) in addresses)
            for entry in _entries(part)
        )
    inner = [each for each in held if values.is_plain_numeric(each)]
    existing = [values.fingerprint(each) for each in (*inner, *_own_memory(part))]
    if values.fingerprint(_looked_at(part)) in existing:
        return False
    # A subclass that declares its contents, such as a quantised one, may keep them in another form.
    if not hasattr(part, "__tensor_flatten__"):
        return True
    given = reachable.numeric(inputs).values()
    return any(values.begin_alike(each, source) for each in inner for source in given)


def _entries(container: Any) -> list[Any]:
    contents = values.unpacked(container)
    return [contents[key] for key in contents] if isinstance(contents, Mapping) else list(contents)


def _own_memory(part: Any) -> list[Any]:
    """Returns a subclass's own storage as a plain tensor or array, in a list if it has any."""
    if values.is_array(part):
        return [sys.modules["numpy"].ndarray.view(part, sys.modules["numpy"].ndarray)]
    torch = sys.modules["torch"]
    with torch_internals.subclass_code_off():
        if not part.data_ptr():  # a wrapper
            return []
        plain = torch.empty(0, dtype=part.dtype, device=part.device)
        return [
            plain.set_(part.untyped_storage(), part.storage_offset(), part.shape, part.stride())
        ]


def _looked_at(part: Any) -> Any:
    """Returns a plain copy of the values that a comparison would see."""
    if values.is_array(part):
        return sys.modules["numpy"].asarray(part.reshape(-1) * 1, part.dtype).reshape(part.shape)
    plain = sys.modules["torch"].empty(part.shape, dtype=part.dtype, device=part.device)
    plain.copy_(values.dense(part))
    return plain
