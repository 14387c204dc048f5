"""The JSON that github-action-benchmark reads with `tool: customSmallerIsBetter`."""

from collections.abc import Iterable, Iterator

import orjson

from orchestrator.protocol.row import Row


def render(rows: Iterable[Row]) -> Iterator[str]:
    entries = [_entry(row) for row in rows]
    yield orjson.dumps(entries, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()


def _entry(row: Row) -> dict[str, str | float]:
    details = {"timer": row["timer"], "checked": row["checked"], **row["counts"]}
    # Only numbers, since the action keeps this text for every run in one file.
    for name, value in row.items():
        if type(value) is float and name not in Row.__required_keys__:
            details[name] = f"{value:.6g}"
    return {
        "name": row["id"],
        # The action divides one run's value by another's, so the unit must never change.
        "unit": "s",
        "value": row["seconds"],
        "range": f"± {row['seconds'] * row['stats']['spread'] / 2:.3g}",
        "extra": "\n".join(f"{name}={value}" for name, value in details.items()),
    }
