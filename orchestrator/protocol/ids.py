"""How the id of a row is spelled."""

import re
import zlib
from collections.abc import Mapping
from urllib.parse import quote


def stem(group: str, benchmark: str, texts: Mapping[str, str]) -> str:
    """Returns all of an id but its measure and its baseline."""
    return "/".join(
        [safe(group), safe(benchmark), *(f"{safe(n)}={safe(t)}" for n, t in texts.items())]
    )


def row_id(case_id: str, tag: str | None) -> str:
    """Returns the id of a case's row, which ends in `@tag` for a baseline."""
    return case_id if tag is None else f"{case_id}@{safe(tag)}"


def safe(text: str) -> str:
    """Escapes a text so that it can be one part of an id."""
    return quote(text, safe=",+").replace("~", "%7E")


def folder_name(case_id: str, tag: str | None) -> str:
    """Returns a name for a row's files that is readable and short, and that CI's uploads accept."""
    whole = row_id(case_id, tag)
    readable = re.sub(r"[^\w.=,+@-]+", "_", whole)[:120].lstrip(".")
    return f"{readable}-{zlib.crc32(whole.encode()):08x}"
