"""Reads and writes the whole of a text file that a user named."""

import os
from pathlib import Path

from orchestrator.errors import UsageError


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: not UTF-8 text. Save the file as UTF-8.") from None


def write_text(path: Path | None, text: str) -> None:
    """Writes UTF-8 to standard output, or replaces a file only once the new one is whole."""
    try:
        if path is None or str(path) == "-":
            # Not sys.stdout, which would keep what it could not write and fail again at exit.
            with os.fdopen(os.dup(1), "wb") as output:
                output.write(text.encode())
        elif path.exists() and not path.is_file():
            path.write_bytes(text.encode())
        else:
            _replace(path.resolve(), text.encode())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path or 'standard output'}: {error.strerror}") from None


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{os.getpid()}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
