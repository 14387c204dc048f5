"""Adds runs to the end of a results file, whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from io import FileIO
from itertools import chain, groupby
from pathlib import Path

import orjson

from orchestrator.errors import Error, UsageError
from orchestrator.protocol.row import Row
from orchestrator.store.empty_shard import EmptyShard
from orchestrator.store.lines import first_row
from orchestrator.store.locking import locked_for_append, try_lock
from orchestrator.store.rules import MAX_LINE_BYTES, TOO_DEEP, fault, is_too_deep, run_identity
from orchestrator.store.wrong_forms import CONFLICT, CONFLICT_MARKERS, refuse_compressed_name

# How far back from a file's end conflict markers are looked for. Before the work, that is all of
# any file that GitHub accepts. At the append, it covers a pull during the work: when both sides
# have appended, the closing marker is the last line.
_SEARCHED_BEFOREHAND, _SEARCHED_AT_APPEND = 100 * 2**20, 2**16
_CHUNK_BYTES = 2**20  # read or written at a time, so that memory does not grow with the file


def ensure_writable(path: Path) -> None:
    """Raises UsageError if a run could not be appended. Creates nothing."""
    try:
        if path.is_char_device():
            with path.open("wb", buffering=0) as device:
                device.write(b"")  # enough for /dev/full to refuse
        if _is_stream(path):
            return
        refuse_compressed_name(path)
        if path.exists():
            with path.open("r+b", buffering=0) as file:
                _refuse_conflict(path, file, _SEARCHED_BEFOREHAND)
            _refuse_foreign_file(path)
        folder = path.resolve().parent
        if os.access(folder, os.W_OK) or not path.exists():
            # Shows that the disk is not full already, and that its file system has locks.
            with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                probe.write(b"\n")
                try_lock(probe)
    except FileNotFoundError:
        raise UsageError(f"cannot write {path}: its folder does not exist") from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def append(path: Path, rows: Sequence[Row]) -> None:
    """Appends one or more whole runs. After an Error the file is as it was."""
    if lines := [_line(row) for row in rows]:
        _refuse_partial_runs(rows)
        append_lines(path, lines)


def append_runs(path: Path, runs: Sequence[Iterable[Row]]) -> None:
    """As `append`, for runs that may not all fit in memory. It makes two passes over each."""
    if runs:
        _refuse_partial_runs(chain.from_iterable(runs))
        append_lines(path, map(_line, chain.from_iterable(runs)))


def append_empty_shard(
    path: Path, shard: tuple[int, int], commit: str | None, untimed: Sequence[str] = ()
) -> None:
    """Appends the line by which `merge` knows that a shard had nothing to measure."""
    append_lines(path, [EmptyShard(f"{shard[0]}/{shard[1]}", commit, [*untimed]).as_line()])


def append_lines(path: Path, lines: Iterable[bytes]) -> None:
    """As `append`, for rows that are checked already and may not all fit in memory."""
    try:
        if _is_stream(path):
            with path.open("wb") as stream:
                stream.writelines(lines)
            return
        refuse_compressed_name(path)
        with locked_for_append(path.resolve()) as file:
            _refuse_conflict(path, file, _SEARCHED_AT_APPEND)
            _append_or_restore(file, lines)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}. Nothing was added.") from None


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device such as /dev/null, which has no history to protect."""
    return path.is_char_device() or path.is_fifo()


def _refuse_foreign_file(path: Path) -> None:
    try:
        first_row(path)
    except UsageError as error:
        raise UsageError(f"will not append to what is not a results file: {error}") from None


def _refuse_conflict(path: Path, file: FileIO, searched_bytes: int) -> None:
    size = os.fstat(file.fileno()).st_size
    for start in range(max(size - searched_bytes, 0), size, _CHUNK_BYTES):
        # With an overlap, since a marker may lie across two chunks.
        chunk = (b"" if start else b"\n") + os.pread(file.fileno(), _CHUNK_BYTES + 8, start)
        if any(b"\n" + marker in chunk for marker in CONFLICT_MARKERS):
            raise UsageError(f"will not append to {path}: {CONFLICT}")


def _refuse_partial_runs(rows: Iterable[Row]) -> None:
    """Refuses a run that lacks rows, which a reader would skip as torn when it is too late."""
    for (run, _, run_rows), group in groupby(rows, key=run_identity):
        ids = [row["id"] for row in group]
        if not len(ids) == len(set(ids)) == run_rows:
            raise Error(
                f"cannot store run {run}: it should have {run_rows} rows, "
                f"and has {len(ids)} with {len(set(ids))} different ids"
            )


def _line(row: Row) -> bytes:
    """Encodes a row and checks it as a reader would, since one bad line spoils a whole history."""
    try:
        line = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError as error:
        raise Error(f"cannot store {row['id']}: {error}") from None
    if len(line) > MAX_LINE_BYTES:
        raise Error(f"cannot store {row['id']}: it is over {MAX_LINE_BYTES >> 20} MiB long")
    if cause := TOO_DEEP if is_too_deep(line) else fault(orjson.loads(line)):
        raise Error(f"cannot store {row['id']}: {cause}")
    return line


def _append_or_restore(file: FileIO, lines: Iterable[bytes]) -> None:
    """Writes the lines. After any failure or signal, it cuts the file back to its old size."""
    size_before = os.fstat(file.fileno()).st_size
    pending = bytearray()
    if size_before and os.pread(file.fileno(), 1, size_before - 1) != b"\n":
        pending += b"\n"
    try:
        for line in lines:
            pending += line
            if len(pending) >= _CHUNK_BYTES:
                _drain(pending, file)
        _drain(pending, file)
        os.fsync(file.fileno())  # some file systems report a full disk only now
    except BaseException:
        os.ftruncate(file.fileno(), size_before)
        raise


def _drain(pending: bytearray, file: FileIO) -> None:
    while pending:
        del pending[: file.write(pending)]
