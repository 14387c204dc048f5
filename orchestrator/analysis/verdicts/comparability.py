"""Decides whether the times of two rows mean the same thing."""

from collections.abc import Container

from orchestrator.protocol.catalog import TIMERS
from orchestrator.protocol.row import Row

# Keys of a row's environment. Only store/migration.py sets "machine".
_HARDWARE = ("device", "cpu", "gpu")
_SETTINGS = (*_HARDWARE, "target", "cache", "bytecode", "threads", "ranks", "machine")
PLATFORM = ("python", "torch", "triton", "cuda")  # the project's own version moves with its commit

Conditions = tuple[object, ...]


def conditions(row: Row) -> Conditions:
    """Gives a key that is equal for two rows exactly when their times may be compared."""
    return (_timer(row), *map(row["environment"].get, _SETTINGS))


def _timer(row: Row) -> str:
    return f"{row['timer']} ({row['in_place']['basis']})" if "in_place" in row else row["timer"]


def hardware(row: Row) -> Conditions:
    """Gives a key for the kind of machine that measured the row.

    An imported row names none, so its group is the key: each imported suite has runs of its own.
    """
    if row["timer"] == "imported":
        return (row["group"],)
    return tuple(map(row["environment"].get, _HARDWARE))


def left_the_gpu(base: Row, new: Row) -> bool:
    """Whether BASE was timed on the GPU, and NEW launches no kernel at all."""
    has_no_kernels = not (new.get("kernel_names") or new.get("untraced"))
    is_on_host = new["timer"] == "wall" or "in_place" in new
    return _is_timed_on_gpu(base) and is_on_host and has_no_kernels


def came_to_the_gpu(base: Row, new: Row) -> bool:
    """Whether NEW was timed on the GPU, and BASE launched no kernel at all."""
    return left_the_gpu(new, base)


def _is_timed_on_gpu(row: Row) -> bool:
    if "in_place" in row:
        return row["in_place"]["basis"] == "device"
    return row["timer"] in TIMERS and TIMERS[row["timer"]].on_device


def why_not_comparable(base: Row, new: Row, ignored: Container[str] = ()) -> str | None:
    """Says which conditions differ, or None if none does.

    `ignored` names the settings that the caller knows to be the same.
    """
    if left_the_gpu(base, new) and hardware(base) == hardware(new):
        return "not compared: the call no longer does any work on the GPU"
    compared = zip(("timer", *_SETTINGS), conditions(base), conditions(new), strict=True)
    differences = [
        f"{name} differs ({before or 'not recorded'} -> {after or 'not recorded'})"
        for name, before, after in compared
        if before != after and name not in ignored
    ]
    return f"not compared: {', '.join(differences)}" if differences else None
