"""The JSON that github-action-benchmark reads with `tool: customSmallerIsBetter`."""

import json
from collections.abc import Iterable

from orchestrator.protocol.row import Row


def render(rows: Iterable[Row]) -> str:
    return json.dumps([_entry(row) for row in rows], indent=2, ensure_ascii=False) + "\n"


def _entry(row: Row) -> dict[str, str | float]:
    details = {"timer": row["timer"], "checked": row["checked"], **row["counts"]}
    return {
        "name": row["id"],
        # The action divides one run's value by another's, so the unit must never change.
        "unit": "s",
        "value": row["seconds"],
        "range": f"± {row['seconds'] * row['stats']['spread'] / 2:.3g}",
        "extra": "\n".join(f"{name}={value}" for name, value in details.items()),
    }
