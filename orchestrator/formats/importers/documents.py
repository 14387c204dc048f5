"""Finds the JSON documents in a file, and checks their shapes.

It uses the standard library's parser. Other tools write NaN and Infinity, which orjson refuses.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from orchestrator.errors import UsageError

T = TypeVar("T")

# What lies around the JSON. github-action-benchmark keeps its history as a script, or bare.
_WRAPPING = re.compile(r"(?:[\s;\ufeff]|window\.BENCHMARK_DATA\s*=)*")


def documents(text: str, file_name: str) -> Iterator[tuple[str, Any]]:
    """Yields each document with its file and line. There are several if files were joined."""
    end = 0
    while (wrapping := _WRAPPING.match(text, end)) and wrapping.end() < len(text):
        line = text.count("\n", 0, wrapping.end()) + 1
        try:
            document, end = json.JSONDecoder().raw_decode(text, wrapping.end())
            # JavaScript can cut a message in the middle of an emoji. UTF-8 cannot hold the half.
            document = json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))
        except json.JSONDecodeError as error:
            place = f"{file_name}:{error.lineno}:{error.colno}"
            raise UsageError(f"{place}: not valid JSON: {error.msg}") from None
        except (RecursionError, ValueError) as error:
            raise UsageError(f"{file_name}:{line}: not valid JSON: {error}") from None
        yield f"{file_name}:{line}", document


def shaped(text: str, file_name: str, shape: type[T], tool: str) -> Iterator[tuple[str, T]]:
    """As `documents`, with each converted to `shape`. `tool` is named in the error."""
    for place, document in documents(text, file_name):
        try:
            yield place, msgspec.convert(document, shape, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(f"{place}: not as {tool} writes it: {error}") from None
