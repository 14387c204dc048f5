"""Tells the user's code, and the libraries that they measure, from torch, Triton and Python's."""

import functools
import os
import sys
from collections.abc import Iterator
from types import FrameType

from orchestrator.worker.loading import imports

_HARNESS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep
_PLATFORM = tuple(f"-packages/{name}/" for name in ("torch", "triton", "numpy", "torchgen"))


@functools.cache
def is_users(file: str) -> bool:
    if file.startswith((_HARNESS, "<")) or any(part in file for part in _PLATFORM):
        return False
    caches = os.environ.get("TORCHINDUCTOR_CACHE_DIR", "\0")
    return not file.startswith(caches) and ("-packages/" in file or not file.startswith(_STANDARD))


def is_users_frame(frame: FrameType) -> bool:
    """A library's own autotuner launches all its kernels, so its line would name none of them."""
    if not is_users(frame.f_code.co_filename):
        return False
    owner = type(frame.f_locals.get("self")) if frame.f_code.co_name == "run" else object
    return not any(each.__name__ == "KernelInterface" for each in owner.__mro__)


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    """Yields the frame and then each of its callers."""
    while frame:
        yield frame
        frame = frame.f_back


def nearest(frame: FrameType | None) -> FrameType | None:
    while frame and not is_users_frame(frame):
        frame = frame.f_back
    return frame


def place(frame: FrameType | None) -> str:
    """Of the user's line that led to this frame."""
    frame = nearest(frame)
    return f"{short(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


@functools.cache
def short(file: str) -> str:
    if "-packages/" in file:
        return file.rpartition("-packages/")[2]
    file = os.path.abspath(file)
    # Relative, so that a file has one name on both sides of a comparison.
    folders = (
        imports.project_root,
        _STANDARD,
        *sorted(map(str, filter(None, sys.path)), key=len, reverse=True),
    )
    inside = (each for each in folders if each and file.startswith(os.path.join(each, "")))
    return next((os.path.relpath(file, folder) for folder in inside), file)
