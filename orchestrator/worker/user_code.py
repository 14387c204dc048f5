"""Tells whose code a file is: the project's, an installed library's, or the platform's.

The *platform* is Python's standard library, torch, Triton, numpy and the harness. The *user's* code
is all the rest, which includes the installed libraries that they measure. The *project's* code is
the part of the user's that is not installed.
"""

import functools
import os
import posix
import sys
from collections.abc import Iterator
from types import FrameType

from orchestrator.worker.loading import imports

HARNESS_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SITE_FOLDER_ENDING = "-packages/"  # of site-packages, and of Debian's dist-packages
_PLATFORM_PACKAGES = ("torch/", "triton/", "numpy/", "torchgen/")


def installed_path(file: str) -> str | None:
    """Returns a file's path inside the folder that it was installed to, or None if it was not."""
    if _SITE_FOLDER_ENDING in file:
        return file.rpartition(_SITE_FOLDER_ENDING)[2]
    for folder in _target_folders():
        if file.startswith(folder):
            return file.removeprefix(folder)
    return None


def is_installed(file: str) -> bool:
    return installed_path(file) is not None


@functools.cache
def _target_folders() -> list[str]:
    """Returns the folders on PYTHONPATH that `pip install --target` has filled.

    One inside the project is left out: it may be vendored or built there, so a change can edit it.
    """
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    folders = (os.path.join(os.path.abspath(entry), "") for entry in entries)
    project = os.path.join(imports.project_root, "")
    return [
        folder
        for folder in folders
        if not (folder.startswith(project) or project.startswith(folder))
        and os.access(folder, os.R_OK)
        # Not os.listdir, which loading/failed_lookups.py would take for the benchmark's own search.
        and any(name.endswith(".dist-info") for name in posix.listdir(folder))
    ]


@functools.cache
def is_users(file: str) -> bool:
    """Whether a file is the project's or an installed library's, and not the platform's."""
    if file.startswith((HARNESS_FOLDER, "<")):
        return False
    generated_code = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    if generated_code is not None and file.startswith(generated_code):
        return False
    if (path := installed_path(file)) is not None:
        return not path.startswith(_PLATFORM_PACKAGES)
    return not file.startswith(_STANDARD_LIBRARY)


@functools.cache
def is_projects(file: str) -> bool:
    """Whether a file is the user's and is not installed."""
    return is_users(file) and not is_installed(file)


def is_users_frame(frame: FrameType) -> bool:
    """Whether a frame runs the user's code, other than a library's own autotuner.

    Such an autotuner launches all of the library's kernels, so its line would name none of them.
    """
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
    """Returns the innermost frame of the user's, from this one outwards."""
    while frame and not is_users_frame(frame):
        frame = frame.f_back
    return frame


def place(frame: FrameType | None) -> str:
    """Returns `file:line` for the user's line that led to this frame, or "" if none did."""
    frame = nearest(frame)
    return f"{short(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


@functools.cache
def short(file: str) -> str:
    """Returns a file's relative name, which is the same on both sides of a comparison."""
    if (path := installed_path(file)) is not None:
        return path
    file = os.path.abspath(file)
    deepest_first = sorted(map(str, filter(None, sys.path)), key=len, reverse=True)
    for folder in (imports.project_root, _STANDARD_LIBRARY, *deepest_first):
        if folder and file.startswith(os.path.join(folder, "")):
            return os.path.relpath(file, folder)
    return file
