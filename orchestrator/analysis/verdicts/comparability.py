"""Whether the times of two rows mean the same thing."""

from orchestrator.protocol.row import Row

_HARDWARE = ("device", "cpu", "gpu")
_SETTINGS = (*_HARDWARE, "target", "cache", "bytecode", "threads", "ranks")

Conditions = tuple[object, ...]


def conditions(row: Row) -> Conditions:
    """Equal for two rows exactly when they may be compared."""
    return (row["timer"], *map(row["environment"].get, _SETTINGS))


def hardware(row: Row) -> Conditions:
    """An imported row names none, and each of its suites has runs of its own, as a machine has."""
    if row["timer"] == "imported":
        return (row["group"],)
    return tuple(map(row["environment"].get, _HARDWARE))


def why_not_comparable(base: Row, new: Row) -> str | None:
    differences = [
        f"{name} differs ({before or 'not recorded'} -> {after or 'not recorded'})"
        for name, before, after in zip(
            ("timer", *_SETTINGS), conditions(base), conditions(new), strict=True
        )
        if before != after
    ]
    return f"not compared: {', '.join(differences)}" if differences else None
