"""The line that a shard writes when it has nothing to measure, to show that it was not lost."""

from typing import Any

import msgspec


class EmptyShard(msgspec.Struct, forbid_unknown_fields=True, rename={"shard": "empty_shard"}):
    shard: str
    commit: str | None
    untimed: list[str] = []  # as a row's `run_untimed`

    def as_line(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


def parsed(value: Any) -> EmptyShard | None:
    """Gives None if this JSON value is not such a line."""
    try:
        return msgspec.convert(value, EmptyShard)
    except msgspec.ValidationError:
        return None
