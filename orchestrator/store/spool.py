"""Holds what would not fit in memory, such as a run of 100,000 rows, in a temporary file."""

import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, cast

import orjson

from orchestrator.errors import Error, UsageError
from orchestrator.protocol.row import Row
from orchestrator.store.lazy_row import line_without_samples

_MOST_IN_MEMORY = 16 * 2**20  # about 5,000 rows, so a usual run never touches the disk


class Spool:
    """A list of byte strings. The file has no name, so nothing is left if the process is killed."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY, buffering=2**16)  # noqa: SIM115
        self._offsets = array("q", [0])
        self._was_read = False
        weakref.finalize(self, _discard, self._file)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def add(self, item: bytes) -> None:
        try:
            if self._was_read:  # only then, since a seek flushes the buffer
                self._file.seek(self._offsets[-1])
                self._was_read = False
            self._offsets.append(self._offsets[-1] + self._file.write(item))
        except OSError as error:
            raise _no_room(error) from None

    def __getitem__(self, index: int) -> bytes:
        start, end = self._offsets[index], self._offsets[index + 1]
        self._was_read = True
        try:
            self._file.seek(start)
            return self._file.read(end - start)
        except OSError as error:
            raise _no_room(error) from None

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))


class SpooledRun(Iterable[Row]):
    """Collects a run of any size. Its rows come back with no samples, which no export needs."""

    def __init__(self) -> None:
        self._lines = Spool()

    def append(self, row: Row) -> None:
        self._lines.add(line_without_samples(row))

    def __iter__(self) -> Iterator[Row]:
        for line in self._lines:
            try:
                yield cast(Row, orjson.loads(line))
            except orjson.JSONDecodeError as error:  # in a field that `lazy_row` stepped over
                raise UsageError(f"not valid JSON: {error.msg}, in {line[:300]!r}") from None


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing flushes, which fails again on a full disk
        file.close()


def _no_room(error: OSError) -> Error:
    return Error(
        f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
        "Set TMPDIR to a folder with room."
    )
