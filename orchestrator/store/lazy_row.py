"""Rows that are parsed in full only on demand.

A skim checks a line's types and keeps the few fields that judging needs of every row. It uses
msgspec, because orjson can neither check types nor step over a field.
"""

from collections.abc import ItemsView, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import orjson

from orchestrator.errors import UsageError
from orchestrator.protocol.row import Environment, Row
from orchestrator.store.rules import as_struct, fault, value_fault

# Samples and the environment are two thirds of a row's bytes, so the decoder steps over them.
_skim = msgspec.json.Decoder(as_struct(Row, samples=msgspec.Raw, environment=msgspec.Raw)).decode
_parse_samples = msgspec.json.Decoder(list[list[float]]).decode
_refuse_unknown_fields = msgspec.json.Decoder(
    msgspec.defstruct(
        "KnownFields",
        [(name, msgspec.Raw, msgspec.Raw()) for name in Row.__annotations__],
        forbid_unknown_fields=True,
    )
).decode
_SKIMMED = Row.__required_keys__ - {"samples", "stats"}
# Optional fields that are read from every row of a history. Any other costs a full parse.
_SKIMMED_OPTIONAL = {"mean_seconds", "host_seconds", "run_failures", "error"}


class LazyRow(Mapping[str, Any]):
    """Reads as a Row. Its line is parsed in full once a field that was not skimmed is wanted."""

    __slots__ = ("_line", "_number", "_parsed", "_path", "_skimmed")

    def __init__(self, skimmed: Any, line: bytes, path: Path, number: int) -> None:
        self._skimmed = skimmed
        self._line = line
        self._path = path
        self._number = number
        self._parsed: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name in _SKIMMED:
            return getattr(self._skimmed, name)
        return (
            msgspec.structs.asdict(self._skimmed.stats) if name == "stats" else self._whole()[name]
        )

    def get(self, name: str, default: Any = None) -> Any:
        if name in _SKIMMED_OPTIONAL:
            value = getattr(self._skimmed, name)
            return default if value is None else value
        return super().get(name, default)

    def __contains__(self, name: object) -> bool:
        if name in Row.__optional_keys__:
            return getattr(self._skimmed, str(name)) is not None
        return super().__contains__(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole())

    def __len__(self) -> int:
        return len(self._whole())

    def __bool__(self) -> bool:
        return True  # without the parse that __len__ needs

    def items(self) -> ItemsView[str, Any]:
        return self._whole().items()

    def line_without_samples(self) -> bytes:
        # If the samples' text also occurs elsewhere in the line, they stay. That only costs time.
        pieces = self._line.split(self._skimmed.samples)
        return b"[]".join(pieces) if len(pieces) == 2 else self._line

    def checked_line(self) -> bytes:
        """Gives the line once the rest of it is checked too, in half the time of a full parse."""
        try:
            _parse_samples(self._skimmed.samples)
            _refuse_unknown_fields(self._line)
        except msgspec.DecodeError:
            self._whole()
        return self._line

    def _whole(self) -> dict[str, Any]:
        if not self._parsed:
            place = f"{self._path}:{self._number}"
            try:
                row = orjson.loads(self._line)
            except orjson.JSONDecodeError as error:
                raise UsageError(f"{place}: not valid JSON: {error.msg}") from None
            if cause := fault(row):
                raise UsageError(f"{place}: {cause}")
            self._parsed = row
        return self._parsed


def lazy_row(line: bytes, path: Path, number: int) -> LazyRow | None:
    """Skims a line. Gives None unless it is plainly one good row, and a full parse must decide."""
    try:
        skimmed = _skim(line if line.isascii() else line.decode())  # stepping over checks no UTF-8
        skimmed.environment = _environment(bytes(skimmed.environment))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    if value_fault(skimmed) or memoryview(skimmed.samples)[0] != ord("["):
        return None
    return LazyRow(skimmed, line, path, number)


def line_without_samples(row: Mapping[str, Any]) -> bytes:
    """Gives the row as JSON, for a reader that will not look at `samples`."""
    if isinstance(row, LazyRow):
        return row.line_without_samples()
    return orjson.dumps({**row, "samples": []})


def checked_line(row: Mapping[str, Any]) -> bytes:
    """Gives the row as JSON. Raises UsageError if a part that the skim stepped over is bad."""
    return row.checked_line() if isinstance(row, LazyRow) else orjson.dumps(row)


@lru_cache(maxsize=1024)
def _environment(text: bytes) -> Any:
    """Parses an environment. A history repeats a few of them many times, so rows share them."""
    environment = orjson.loads(text)
    msgspec.convert(environment, Environment)
    return environment
