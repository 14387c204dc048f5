"""The line that a shard with nothing to measure leaves, which tells it from a lost one."""

from typing import Any

import msgspec


class EmptyShard(msgspec.Struct, forbid_unknown_fields=True, rename={"shard": "empty_shard"}):
    shard: str
    commit: str | None
    untimed: list[str] = []  # as a row's `run_untimed`

    def as_line(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


def parsed(value: Any) -> EmptyShard | None:
    try:
        return msgspec.convert(value, EmptyShard)
    except msgspec.ValidationError:
        return None
