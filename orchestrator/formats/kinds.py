"""The kinds of file that commands replace, so that a mistyped --output destroys no other kind."""

import re
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import UsageError

_HEAD_BYTES = 2**16  # each pattern below matches within the first lines of its kind of file


class Kind(NamedTuple):
    """A kind of file that a command writes.

    A file is of this kind if it starts as `own` does. So is one with a suffix of this kind, unless
    it starts as `foreign` does.
    """

    name: str
    own: bytes
    suffixes: tuple[str, ...] = ()
    foreign: bytes | None = None  # how another document with such a suffix starts


# One export may replace another, since each can be made again.
_ANY_EXPORT = b"|".join(
    (
        rb'"?id"?[,;\t]"?group\b',
        rb"name,met \(s\),iters",
        rb'\[\s*\{\s*"name": "[^\n]*",\s*"unit":',
        rb"(?:<\?xml[^>]*>\s*)?<testsuites?\b",
        rb"\S[^\n]*/[^\n]* \(timer: [^\n]*\)\r?\n",
        rb"\*\*[^\n]*/[^\n]*\*\*\s+\| ",
        rb"sweep,",
    )
)
CSV = Kind("an exported CSV", _ANY_EXPORT, (".csv", ".tsv"))
JSON = Kind("an exported JSON file", _ANY_EXPORT, (".json",), rb"\s*[\[{/]")
XML = Kind("a JUnit report", _ANY_EXPORT, (".xml",), rb"\s*<")
TABLE = Kind("an exported table", _ANY_EXPORT)  # .txt and .md are the names of all sorts of files
PAGE = Kind(
    "a report",
    rb"<!doctype html>[\s\S]*?default-src 'none'; base-uri 'none'; form-action 'none'",
    (".html", ".htm"),
    rb"(?i)[\s\S]*?<(?:title|link|script|div|h1)\b|---|\{%",
)
PROFILE = Kind(
    "a profile",
    rb"(?=(?:.*\n)*?format: *\d)(?=(?:.*\n)*?ceilings:)",
    (".yaml", ".yml"),
    rb"[\s\S]*?(?::\s|- )",
)


def refuse_to_replace_another(path: Path | None, kind: Kind) -> None:
    """Raises UsageError if a file that is plainly not of this kind is there."""
    try:
        if path is None or str(path) == "-" or not path.is_file():
            return
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise UsageError(
            f"will not replace {path}, which is unreadable: {error.strerror}"
        ) from None
    if not head.strip() or re.match(kind.own, head):
        return
    is_foreign = b"\0" in head or (kind.foreign and re.match(kind.foreign, head))
    if is_foreign or path.resolve().suffix.lower() not in kind.suffixes:
        raise UsageError(
            f"will not replace {path}: it is not {kind.name}. Delete it, or choose another name."
        )
