"""Wraps a function of torch's or Triton's for a while, and then puts the original back."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.worker.compat.private import lookup


@contextlib.contextmanager
def wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Within this context, calling `owner.name(...)` calls `wrapper(original, ...)`."""
    original = lookup(owner, name)
    is_own = name in vars(owner)
    setattr(owner, name, lambda *arguments, **named: wrapper(original, *arguments, **named))
    try:
        yield
    finally:
        if is_own:
            setattr(owner, name, original)
        else:
            delattr(owner, name)
