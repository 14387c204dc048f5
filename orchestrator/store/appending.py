"""Adds runs to the end of a results file, whole or not at all."""

import os
import tempfile
from collections.abc import Sequence
from io import FileIO
from itertools import groupby
from pathlib import Path

import orjson

from orchestrator.errors import Error, UsageError
from orchestrator.protocol.row import Row
from orchestrator.store.reading import first_row
from orchestrator.store.rules import MAX_LINE_BYTES, fault, lock_path, run_identity

# An append holds the lock for milliseconds, so a holder this slow has been suspended.
_LOCK_TIMEOUT_SECONDS = 300


def ensure_writable(path: Path) -> None:
    """Raises UsageError if a run could not be appended. Creates nothing."""
    try:
        if path.is_char_device():
            with path.open("wb", buffering=0) as device:
                device.write(b"")  # enough for /dev/full to refuse
        if _is_stream(path):
            return
        lock = lock_path(path)
        if lock.exists():
            lock.open("r+b").close()
        if path.exists():
            path.open("r+b").close()
            _refuse_foreign_file(path)
        # Shows that the folder takes a lock file, and that the disk is not full already.
        with tempfile.TemporaryFile(dir=lock.parent, buffering=0) as probe:
            probe.write(b"\n")
    except FileNotFoundError:
        raise UsageError(f"cannot write {path}: its folder does not exist") from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def append(path: Path, rows: Sequence[Row]) -> None:
    """Appends one or more whole runs. After a Error the file is as it was."""
    from filelock import FileLock, Timeout  # tens of milliseconds that a reader need not pay

    text = b"".join(map(_line, rows))
    if not text:
        return
    _refuse_partial_runs(rows)
    try:
        if _is_stream(path):
            path.write_bytes(text)
            return
        with FileLock(lock_path(path), timeout=_LOCK_TIMEOUT_SECONDS):
            _append_or_restore(path.resolve(), text)
    except Timeout as error:
        raise Error(f"cannot write {path}: another process holds {error.lock_file}") from None
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}. Nothing was added.") from None


def _is_stream(path: Path) -> bool:
    """Such as /dev/null or a pipe, where there is no history to protect."""
    return path.is_char_device() or path.is_fifo()


def _refuse_foreign_file(path: Path) -> None:
    try:
        first_row(path)
    except UsageError as error:
        raise UsageError(f"will not append to what is not a results file: {error}") from None


def _refuse_partial_runs(rows: Sequence[Row]) -> None:
    """A reader would skip them as torn, long after the measurements could be taken again."""
    for (run, _, run_rows), group in groupby(rows, key=run_identity):
        ids = [row["id"] for row in group]
        if not len(ids) == len(set(ids)) == run_rows:
            raise Error(
                f"cannot store run {run}: it should have {run_rows} rows, "
                f"and has {len(ids)} with {len(set(ids))} different ids"
            )


def _line(row: Row) -> bytes:
    """Checked as the reader will see it, since one bad line would make a history unreadable."""
    try:
        line = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError as error:
        raise Error(f"cannot store {row['id']}: {error}") from None
    if len(line) > MAX_LINE_BYTES:
        raise Error(f"cannot store {row['id']}: it is over {MAX_LINE_BYTES >> 20} MiB long")
    if cause := fault(orjson.loads(line)):
        raise Error(f"cannot store {row['id']}: {cause}")
    return line


def _append_or_restore(path: Path, text: bytes) -> None:
    size_before = path.stat().st_size if path.exists() else None
    try:
        with path.open("a+b", buffering=0) as file:
            if size_before and os.pread(file.fileno(), 1, size_before - 1) != b"\n":
                _write_all(file, b"\n")
            _write_all(file, text)
            os.fsync(file.fileno())  # some file systems report a full disk only now
    except BaseException:
        if size_before is None:
            path.unlink(missing_ok=True)
        else:
            os.truncate(path, size_before)
        raise


def _write_all(file: FileIO, text: bytes) -> None:
    rest = memoryview(text)
    while rest:
        rest = rest[file.write(rest) :]
