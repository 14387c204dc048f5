"""Digests of what a timed call holds, which tell calls apart where their ids cannot."""

import zlib
from collections.abc import Callable
from typing import Any

from orchestrator.worker import reachable, values
from orchestrator.worker.loading import imports

_DEEPEST = 2  # steps from the call, as to an item of a list that it holds


def of(call: Callable[[], Any]) -> tuple[str, str]:
    """Returns a digest of the shapes of the call's tensors, and one of its integers and strings."""
    shapes, settings = [], []
    for path, value in reachable.objects(call):
        if len(path) > _DEEPEST:
            break
        if values.is_plain_numeric(value):
            shapes.append(f"{tuple(value.shape)} {value.dtype}")
        elif type(value) in (bool, int, str) and len(path) == 1:
            settings.append(repr(value).replace(imports.project_root, ""))
    return _digest(shapes), _digest(settings)


def _digest(texts: list[str]) -> str:
    return f"{zlib.crc32(ascii(sorted(texts)).encode()):08x}"
