"""Lets a command go on when nobody can read its messages."""

import io
import os
import sys
from typing import Any


def secure() -> None:
    """Makes the standard streams safe to write to, even if they are closed or broken."""
    # A closed standard descriptor would be given to the next file or pipe that is opened.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdout = sys.stdout or io.TextIOWrapper(_Lossy(1, "w", closefd=False))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON, CSV and Markdown are, in any locale
    encoding = sys.stderr.encoding if sys.stderr else None
    sys.stderr = io.TextIOWrapper(
        _Lossy(2, "w", closefd=False), encoding, "backslashreplace", line_buffering=True
    )


class _Lossy(io.FileIO):
    """A file that drops what cannot be written."""

    def write(self, text: Any, /) -> int:
        try:
            return super().write(text)
        except OSError:  # a broken pipe, a terminal that has hung up or a full disk
            return len(text)
