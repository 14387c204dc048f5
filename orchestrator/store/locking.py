"""Writers and readers take turns through `flock` on the results file itself."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from orchestrator.errors import Error

# An append holds the lock for seconds at most, so a holder this slow has been suspended.
_TIMEOUT_SECONDS = 300
_POLL_SECONDS = 0.01


@contextmanager
def locked_for_append(path: Path) -> Iterator[FileIO]:
    """Creates the file if it is absent, and removes it again if nothing is written."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        existed = path.exists()
        with path.open("a+b", buffering=0) as file:
            # The last holder may have removed the file between our opening and our locking it.
            if _try_lock(file) and _is_still_at(path, file):
                try:
                    yield file
                    return
                finally:
                    if not existed and not os.fstat(file.fileno()).st_size:
                        path.unlink(missing_ok=True)
        time.sleep(_POLL_SECONDS)
    raise Error(f"cannot write {path}: another process has locked it for {_TIMEOUT_SECONDS} s")


def settled_size(file: BinaryIO) -> int:
    """The size between two appends. Bytes before it never change, so reading needs no lock."""
    with suppress(OSError):  # a file system with no locks has no writer either
        fcntl.flock(file, fcntl.LOCK_SH)
        size = os.fstat(file.fileno()).st_size
        fcntl.flock(file, fcntl.LOCK_UN)
        return size
    return os.fstat(file.fileno()).st_size


def _try_lock(file: FileIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_still_at(path: Path, file: FileIO) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False
