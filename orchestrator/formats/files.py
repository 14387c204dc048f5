"""Reads and writes a text file that a user named."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from orchestrator.errors import UsageError
from orchestrator.store.wrong_forms import refuse_compressed_name, why_not_plain_text

_HEAD_BYTES = 2**20  # to tell the format by; an export's header can have thousands of columns


class TextFile(Iterable[str]):
    """The lines of a UTF-8 file of any size, with their endings. Each pass starts from the top."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            file = _seekable(path.open("rb"))
            head = file.read(_HEAD_BYTES)
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        self._text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline="")
        weakref.finalize(self, self._text.close)
        if cause := why_not_plain_text(head):
            raise UsageError(f"{path}:1: not UTF-8 text: {cause}")
        self.head = head.decode("utf-8-sig", "replace")

    def __iter__(self) -> Iterator[str]:
        number = 0
        try:
            self._text.seek(0)
            for line in iter(self._text.readline, ""):
                number += 1
                line.encode()  # fails on what stands for a byte that could not be decoded
                yield line
        except OSError as error:
            raise UsageError(f"cannot read {self._path}: {error.strerror}") from None
        except UnicodeEncodeError:
            advice = "Save the file as UTF-8."
            raise UsageError(f"{self._path}:{number}: not UTF-8 text. {advice}") from None


def _seekable(file: IO[bytes]) -> IO[bytes]:
    """A pipe can be read only once, so it is copied."""
    if file.seekable():
        return file
    with file:
        shutil.copyfileobj(file, copy := tempfile.TemporaryFile())  # noqa: SIM115
    copy.seek(0)
    return copy


def read_text(path: Path) -> str:
    return "".join(TextFile(path))


def write_text(path: Path | None, text: str) -> None:
    """Writes UTF-8 to standard output, or replaces a file only once the new one is whole."""
    write_pieces(path, [text])


def write_pieces(path: Path | None, pieces: Iterable[str]) -> None:
    """As `write_text`, for a text that may not fit in memory."""
    content = map(str.encode, pieces)
    try:
        if path is None or str(path) == "-":
            # Not sys.stdout, which would keep what it could not write and fail again at exit.
            with os.fdopen(os.dup(1), "wb") as output:
                output.writelines(content)
        elif path.exists() and not path.is_file():
            with path.open("wb") as output:
                output.writelines(content)
        else:
            refuse_compressed_name(path)
            _replace(path.resolve(), content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path or 'standard output'}: {error.strerror}") from None


def _replace(path: Path, content: Iterable[bytes]) -> None:
    draft = path.with_name(f".{os.getpid()}.draft")
    try:
        with draft.open("wb") as output:
            output.writelines(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
