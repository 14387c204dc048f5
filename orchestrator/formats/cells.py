"""Writes values as CSV cells that a spreadsheet neither runs nor reinterprets, and reads them."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import msgspec
import orjson

from orchestrator.errors import UsageError

# A leading apostrophe marks text. It goes on whatever could be taken for something else.
_NEEDS_MARK = re.compile(
    r"""
      [-=+@'\s\ufeff\[{\uff1d\uff0b\uff0d\uff20].*  # a formula (full-width signs too), or JSON
    | .*\s                                          # padding, which a reader strips
    | [.,$(]*\d[-+.,:/%)\d\seE]*                    # a number or a date: 3.10, 1/4, 12e3
    | (?=.*\d)[-/ \d]*(?i:jan|feb|march|mar|april|apr|may|june?|july?|aug|sept?|oct|nov|dec)[-/ \d]*
    | (?i:yes|no|true|false|null) |                   # a word of _WORDS, or nothing
    """,
    re.VERBOSE | re.DOTALL,
)
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')  # spreadsheets may split at any of these
_WORDS = {"yes": True, "no": False, "true": True, "false": False, "null": None}
_SPACES = " \xa0\u202f"  # between thousands
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+|\d+|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", other + _SPACES) for mark, other in (".,", ",.")}


def cell(value: Any) -> str:
    """Writes a value as a cell, with any mark and quotes that it needs."""
    if isinstance(value, bool):
        return "yes" if value else "no"  # a spreadsheet would save true as WAHR or VRAI
    if isinstance(value, float):
        return positional(value)
    if isinstance(value, int):
        return str(value)
    text = marked(value) if isinstance(value, str) else spaced_json(value)
    return quoted(text) if _NEEDS_QUOTES.search(text) else text


def spaced_json(value: Any) -> str:
    """Writes JSON on one line, with a space after each comma so that a spreadsheet can wrap it."""
    return msgspec.json.format(orjson.dumps(value), indent=0).decode()


def marked(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would take for something else."""
    return f"'{text}" if _NEEDS_MARK.fullmatch(text) else text


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def positional(number: float) -> str:
    """Writes a number with no exponent, since a spreadsheet saves 1.23456e-06 as 1.23E-06."""
    digits = format(Decimal(repr(number)), "f")
    return digits if "." in digits else f"{digits}.0"


def as_text(content: str) -> str:
    """Reads a cell as text, without its padding or its apostrophe."""
    return content.lstrip()[1:] if content.lstrip().startswith("'") else content.strip()


def as_number(content: str, decimal_mark: str) -> int | float | None:
    """Reads a cell as a number, or gives None. The other of "." and "," may group thousands."""
    if not _NUMBERS[decimal_mark].fullmatch(content := content.strip()):
        return None
    plain = content.translate(_TO_PYTHON[decimal_mark])
    # No longer number fits in the 64 bits that a stored integer may have.
    return int(plain) if len(plain) <= 20 and plain.lstrip("-+").isdigit() else float(plain)


def decimal_mark_of(cells: Iterable[tuple[str, str, str]]) -> str:
    """Finds a file's decimal mark, from each cell's place, column and content.

    Any cell like 0,25 settles what 1,250 means. If none does, it raises UsageError.
    """
    ambiguity = None
    for place, column, content in cells:
        with_point, with_comma = as_number(content, "."), as_number(content, ",")
        if (with_point is None) != (with_comma is None):
            return "," if with_point is None else "."
        if with_point != with_comma and not ambiguity:
            ambiguity = f"{place}: {column} is {content}, which is {with_point} or {with_comma}"
    if ambiguity:
        raise UsageError(f"{ambiguity}. Save the numbers with more decimals.")
    return "."


def as_value(content: str, decimal_mark: str) -> Any:
    """The inverse of `cell`. Raises ValueError for a list or an object that is not JSON."""
    if (number := as_number(content, decimal_mark)) is not None:
        return number
    if (word := content.strip().lower()) in _WORDS:
        return _WORDS[word]
    if content.lstrip().startswith(("[", "{")):
        return orjson.loads(content)
    return as_text(content)
