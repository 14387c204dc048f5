"""Checks a row without building it, since judging a history looks into its last rows only."""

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
_skim = msgspec.json.Decoder(
    as_struct(Row, samples=list[msgspec.Raw], environment=msgspec.Raw)
).decode
_SKIMMED = Row.__required_keys__ - {"samples", "stats"}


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
        if name == "mean_seconds":  # a history wants it of every row
            return default if self._skimmed.mean_seconds is None else self._skimmed.mean_seconds
        return super().get(name, default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole())

    def __len__(self) -> int:
        return len(self._whole())

    def __bool__(self) -> bool:
        return True  # without the parse that __len__ needs

    def items(self) -> ItemsView[str, Any]:
        return self._whole().items()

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
    """None unless the line is plainly one good row. A full parse then says what it is."""
    try:
        skimmed = _skim(line if line.isascii() else line.decode())  # stepping over checks no UTF-8
        skimmed.environment = _environment(bytes(skimmed.environment))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    if value_fault(skimmed):
        return None
    return LazyRow(skimmed, line, path, number)


@lru_cache(maxsize=1024)
def _environment(text: bytes) -> Any:
    """A history repeats a few of them many times, so its rows share them."""
    environment = orjson.loads(text)
    msgspec.convert(environment, Environment)
    return environment
