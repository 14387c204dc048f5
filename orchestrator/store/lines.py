"""Finds the rows in a results file, including on lines that were cut off or run together."""

import json
import math
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import orjson

from orchestrator.errors import UsageError
from orchestrator.protocol.row import Row
from orchestrator.store import empty_shard
from orchestrator.store.lazy_row import lazy_row
from orchestrator.store.locking import settled_size
from orchestrator.store.retyping import retyped
from orchestrator.store.rules import MAX_LINE_BYTES, TOO_DEEP, fault, is_too_deep
from orchestrator.store.wrong_forms import why_not_json_lines, why_not_plain_text

FRAGMENT = object()  # stands for the start of a row whose end is missing

# Padding is JSON's white space, a byte-order mark, and the zeros that a power cut can leave.
_NOT_PADDING = re.compile(r"[^ \t\r\n\ufeff\0]")
_OBJECT_START = re.compile(r'\{\s*"')


def numbered_rows(path: Path, lazy: bool = False) -> Iterator[tuple[int, Any]]:
    """Yields each row, EmptyShard or FRAGMENT with its line number, or raises UsageError."""
    try:
        with path.open("rb", buffering=2**20) as file:
            is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            unread = settled_size(file) if is_regular else math.inf
            number = 0
            while unread > 0 and (line := file.readline(MAX_LINE_BYTES + 1)):
                number += 1
                unread -= len(line)
                if len(line) > MAX_LINE_BYTES:
                    too_long = f"the line is over the limit of {MAX_LINE_BYTES >> 20} MiB"
                    raise UsageError(f"{path}:{number}: {why_not_json_lines(line) or too_long}")
                if is_too_deep(line):
                    raise UsageError(f"{path}:{number}: {why_not_plain_text(line) or TOO_DEEP}")
                if lazy and (row := lazy_row(line, path, number)) is not None:
                    yield number, row
                    continue
                for value in _values(line, f"{path}:{number}"):
                    yield number, value
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def first_row(path: Path) -> Row | None:
    """Reads only the first row, which is enough to show that this is a results file."""
    rows = (row for _, row in numbered_rows(path) if isinstance(row, dict))
    return cast(Row | None, next(rows, None))


def _values(line: bytes, place: str) -> Iterator[Any]:
    values: Iterable[Any]
    try:
        values = [orjson.loads(line)]
    except orjson.JSONDecodeError:
        if cause := why_not_json_lines(line):
            raise UsageError(f"{place}: {cause}") from None
        values = _joined_rows(line, place)
    for value in values:
        if value is not FRAGMENT and fault(value):
            value = empty_shard.parsed(value) or _retyped_row(value, line, place)
        yield value


def _retyped_row(value: Any, line: bytes, place: str) -> Any:
    """Gives a row that went through pandas its types back, or raises UsageError."""
    value = retyped(value) if isinstance(value, dict) else value
    if cause := fault(value):
        raise UsageError(f"{place}: {why_not_json_lines(line) or cause}")
    return value


def _joined_rows(line: bytes, place: str) -> Iterator[Any]:
    """Yields the rows and fragments of a line that is not one JSON value.

    `cat` puts the next file's first row on the same line as a last row with no newline.
    """
    # A cut may fall inside a character, so bad bytes are refused only within a whole row.
    text = line.decode(errors="surrogateescape")
    end = 0
    while content := _NOT_PADDING.search(text, end):
        position = content.start()
        if text[position] != "{":
            found = text[position : position + 40].strip()
            raise UsageError(f"{place}: expected a row of JSON in UTF-8, found {found!r}")
        start, end = _next_whole_row(text, position)
        if start > position:
            yield FRAGMENT
        if start < end:
            try:
                yield orjson.loads(text[start:end])
            except orjson.JSONDecodeError as error:
                raise UsageError(f"{place}: not valid JSON: {_cause_of(error)}") from None


def _cause_of(error: orjson.JSONDecodeError) -> str:
    if error.doc.startswith(("NaN", "Infinity", "-Infinity"), error.pos):
        return "it has a NaN or an infinity"
    return "it is not UTF-8. Save the file as UTF-8." if "UTF-8" in error.msg else error.msg


def _next_whole_row(text: str, position: int) -> tuple[int, int]:
    """Gives the start and end of the next whole row. Both are the text's end if there is none."""
    decoder = json.JSONDecoder()  # unlike orjson, it says where a value ends
    for opening in _OBJECT_START.finditer(text, position):
        with suppress(ValueError, RecursionError):
            value, end = decoder.raw_decode(text, opening.start())
            # Past the start of a fragment, an object may be just one of its fields.
            if opening.start() == position or value.keys() >= {"run", "run_rows", "id"}:
                return opening.start(), end
    return len(text), len(text)
