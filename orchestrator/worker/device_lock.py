"""A file lock that lets two sides set a case up at once, but gives an autotuner the whole GPU."""

import contextlib
import fcntl
from collections.abc import Iterator
from typing import BinaryIO

SHARED, ALONE, NOT_HELD = fcntl.LOCK_SH, fcntl.LOCK_EX, fcntl.LOCK_UN

_held: list[tuple[BinaryIO, int]] = []


@contextlib.contextmanager
def holding(path: str, mode: int) -> Iterator[None]:
    """Holds the lock in the file at `path`, as SHARED or ALONE."""
    with open(path, "ab") as file, _holding(file, mode):
        yield


def changed_to(mode: int) -> contextlib.AbstractContextManager[None]:
    """Holds the lock in another mode for a while. It does nothing outside `holding`."""
    return _holding(_held[-1][0], mode) if _held else contextlib.nullcontext()


@contextlib.contextmanager
def _holding(file: BinaryIO, mode: int) -> Iterator[None]:
    _set(file, mode)
    _held.append((file, mode))
    try:
        yield
    finally:
        _held.pop()
        _set(file, _held[-1][1] if _held else NOT_HELD)


def _set(file: BinaryIO, mode: int) -> None:
    fcntl.flock(file, NOT_HELD)  # or two that both wait to be alone could wait for ever
    fcntl.flock(file, mode)
