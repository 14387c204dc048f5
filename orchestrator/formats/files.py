"""Reads and writes the whole of a text file that a user named."""

import os
from collections.abc import Iterable
from pathlib import Path

from orchestrator.errors import UsageError
from orchestrator.store.wrong_forms import refuse_compressed_name, why_not_plain_text


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
        if cause := why_not_plain_text(content):
            raise UsageError(f"{path}:1: not UTF-8 text: {cause}")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: not UTF-8 text. Save the file as UTF-8.") from None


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
