"""Writers and readers take turns through a lock on the results file itself.

`FileLock` would need a file of its own beside it, which a reader may have no right to create.
"""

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
_POLL_SECONDS = 0.01  # a usual append, with its fsync, takes about this long


@contextmanager
def locked_for_append(path: Path) -> Iterator[FileIO]:
    """Opens and locks the file. If it had to be created and stays empty, it is removed again."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        existed = path.exists()
        with path.open("a+b", buffering=0) as file:
            # The last holder may have removed the file between our opening and our locking it.
            if try_lock(file) and _is_still_at(path, file):
                try:
                    yield file
                    return
                finally:
                    if not existed and not os.fstat(file.fileno()).st_size:
                        path.unlink(missing_ok=True)
        time.sleep(_POLL_SECONDS)
    raise Error(f"cannot write {path}: another process has locked it for {_TIMEOUT_SECONDS} s")


def settled_size(file: BinaryIO) -> int:
    """Gives the size between two appends. The bytes before it never change, so need no lock."""
    with suppress(OSError):  # a file system with no locks has no writer either
        fcntl.flock(file, fcntl.LOCK_SH)  # filelock has no shared lock on an open file
        size = os.fstat(file.fileno()).st_size
        fcntl.flock(file, fcntl.LOCK_UN)
        return size
    return os.fstat(file.fileno()).st_size


def try_lock(file: FileIO) -> bool:
    """Takes the writer's lock if it is free. Raises OSError if the file system has no locks."""
    from filelock import lock_descriptor  # 40 ms, which a command that only reads is spared

    return lock_descriptor(file.fileno(), blocking=False)


def _is_still_at(path: Path, file: FileIO) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False
