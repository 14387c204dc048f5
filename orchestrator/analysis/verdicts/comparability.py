"""Whether the times of two rows mean the same thing."""

from collections.abc import Container

from orchestrator.protocol.catalog import TIMERS
from orchestrator.protocol.row import Row

_HARDWARE = ("device", "cpu", "gpu")
_SETTINGS = (*_HARDWARE, "target", "cache", "bytecode", "threads", "ranks")
# What older rows have in place of a model's name and of a MIG slice's size.
_UNNAMED_CPUS = ("aarch64", "ARMv", "ppc64", "riscv64")
_UNNAMED_SLICE = " (MIG)"

Conditions = tuple[object, ...]


def conditions(row: Row) -> Conditions:
    """Equal for two rows exactly when they may be compared."""
    return (_timer(row), *map(row["environment"].get, _SETTINGS), _known_only_within(row))


def _timer(row: Row) -> str:
    return f"{row['timer']} ({row['in_place']['basis']})" if "in_place" in row else row["timer"]


def hardware(row: Row) -> Conditions:
    """An imported row names none, and each of its suites has runs of its own, as a machine has."""
    if row["timer"] == "imported":
        return (row["group"],)
    return tuple(map(row["environment"].get, _HARDWARE))


def left_the_gpu(base: Row, new: Row) -> bool:
    has_no_kernels = not (new.get("kernel_names") or new.get("untraced"))
    is_on_host = new["timer"] == "wall" or "in_place" in new
    return _is_timed_on_gpu(base) and is_on_host and has_no_kernels


def came_to_the_gpu(base: Row, new: Row) -> bool:
    return left_the_gpu(new, base)


def _is_timed_on_gpu(row: Row) -> bool:
    if "in_place" in row:
        return row["in_place"]["basis"] == "device"
    return row["timer"] in TIMERS and TIMERS[row["timer"]].on_device


def why_not_comparable(base: Row, new: Row, ignored: Container[str] = ()) -> str | None:
    """`ignored` names the settings that the caller knows to be the same."""
    if left_the_gpu(base, new) and hardware(base) == hardware(new):
        return "not compared: the call no longer does any work on the GPU"
    *befores, base_scope = conditions(base)
    *afters, new_scope = conditions(new)
    differences = [
        f"{name} differs ({before or 'not recorded'} -> {after or 'not recorded'})"
        for name, before, after in zip(("timer", *_SETTINGS), befores, afters, strict=True)
        if before != after and name not in ignored
    ]
    if not differences and base_scope != new_scope:
        what = "the MIG slice's size" if _is_of_unnamed_slice(new) else "the CPU's model"
        differences = [f"{what} was not recorded, and may differ ({base_scope} -> {new_scope})"]
    return f"not compared: {', '.join(differences)}" if differences else None


def _known_only_within(row: Row) -> str | None:
    """A host keeps its CPU, but may give each run another slice of its GPU."""
    if _is_of_unnamed_slice(row):
        return f"run {row['run']}"
    if str(row["environment"].get("cpu")).startswith(_UNNAMED_CPUS):
        return f"host {row['environment'].get('host')}"
    return None


def _is_of_unnamed_slice(row: Row) -> bool:
    return str(row["environment"].get("gpu")).endswith(_UNNAMED_SLICE)
