"""Places a row under the ceilings of its hardware."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from orchestrator.analysis.roofline.profile import GIGA, Ceiling, Profile, hardware_of
from orchestrator.protocol.row import Row

# A row does not say which units did its arithmetic, so it gets the first of these that can reach
# its rate. Triton multiplies float32 matrices in tf32 unless it is told otherwise.
_CEILINGS_BY_TYPE = {
    "float64": ("fp64",),
    "float32": ("fp32", "tf32"),
    "bfloat16": ("bf16",),
    "float16": ("fp16",),
    "float8": ("fp8",),
    **{name: (name,) for name in ("fp64", "fp32", "tf32", "bf16", "fp16", "fp8")},
}
_CEILINGS_WITH_NO_TYPE = ("fp32", "bf16", "fp8")
# How far a real rate may exceed a measured ceiling, where no datasheet gives the limit.
_GPU_HEADROOM = 1.25
# A CPU's ceilings are those of torch's own routines, on cores that others may share, so tuned code
# can pass them by more.
_CPU_HEADROOM = 2.0
_CACHE = "cache"  # the name of the fastest working set's ceiling, for data of unknown size


class Roof(NamedTuple):
    """One resource: the ceiling that applies, and what the row attained, in base units a second."""

    name: str
    ceiling: float
    attained: float
    limit: float  # no correct count gives a rate above this

    @property
    def share(self) -> float:
        return self.attained / self.ceiling


class Placement(NamedTuple):
    """Where a row stands under the ceilings of memory and of arithmetic."""

    intensity: float | None  # FLOP a byte, if the row counts both
    memory: Roof | None
    arithmetic: Roof | None
    bound: Literal["memory", "arithmetic"]
    share: float  # of the ceiling that bounds it
    warning: str | None


def place(row: Row, profile: Profile) -> Placement | None:
    """Sets a row's rates against the profile's ceilings.

    Returns None for a row of other hardware, or with no bytes or flops that the profile can judge.
    """
    if hardware_of(row) != profile.hardware or not has_device_rates(row):
        return None
    ceilings = _for_threads(profile, row["environment"].get("threads", 1))
    memory, arithmetic = _memory_roof(row, ceilings), _arithmetic_roof(row, ceilings)
    roofs = [roof for roof in (memory, arithmetic) if roof]
    if not roofs:
        return None
    nearest = max(roofs, key=lambda roof: roof.share)
    return Placement(
        intensity=arithmetic.attained / memory.attained if memory and arithmetic else None,
        memory=memory,
        arithmetic=arithmetic,
        bound="memory" if nearest is memory else "arithmetic",
        share=nearest.share,
        warning=_warning(row, memory, arithmetic),
    )


def has_device_rates(row: Row) -> bool:
    """Whether it counts bytes or flops that the device handled, and not a compiler or the host."""
    gpu_was_idle = row["environment"].get("device") == "cuda" and row.get("kernel_names") == []
    ran_on_device = row["measure"] == "steady" and row["timer"] != "compile-only"
    is_counted = any(row["throughput"].get(kind) for kind in ("bytes", "flops"))
    return is_counted and ran_on_device and not gpu_was_idle


def cell(placement: Placement | None) -> str:
    """Words a placement for a table, as in "87% of memory (dram)"."""
    if not placement:
        return ""
    roof = placement.memory if placement.bound == "memory" else placement.arithmetic
    assert roof
    share = f"{placement.share:.0%}" if placement.share >= 0.01 else "<1%"
    text = f"{share} of {placement.bound} ({roof.name})"
    return f"{text}, unreachable" if placement.warning else text


def _for_threads(profile: Profile, threads: int) -> list[Ceiling]:
    """Picks the ceilings for a row. On a CPU they have the fewest threads that cover its own."""
    counts = sorted({each.threads for each in profile.ceilings if each.threads})
    chosen = next((count for count in counts if count >= threads), max(counts, default=None))
    return [each for each in profile.ceilings if each.threads in (None, chosen)]


def _memory_roof(row: Row, ceilings: list[Ceiling]) -> Roof | None:
    """Chooses between DRAM's ceiling and a cache's, by where the row's data can have been."""
    if not (attained := row["throughput"].get("bytes")):
        return None
    environment, moved = row["environment"], attained * row["seconds"]
    drams = [each for each in ceilings if each.name.startswith("dram_")]
    sets = {each.kib * 1024: each for each in ceilings if each.kib}
    if environment.get("device") == "cpu":
        # Nothing empties a CPU's caches between calls, so data that fits in one is read from it.
        smaller = max((size for size in sets if size <= moved), default=0)
        candidates = [*drams, *(each for size, each in sets.items() if size >= smaller)]
    elif environment.get("cache") == "warm":
        candidates = [] if moved <= _gpu_cache_bytes(drams, sets) else drams
    else:
        return _fastest_memory(drams, attained)

    roof, cache = _fastest_memory(candidates, attained), _fastest_memory(sets.values(), attained)
    # A call that goes over a small array many times moves more bytes than any cache holds.
    if cache and (roof is None or roof.limit < min(attained, cache.limit)):
        return cache._replace(name=_CACHE)
    return roof


def _gpu_cache_bytes(drams: list[Ceiling], sets: dict[int, Ceiling]) -> int:
    """Gives the largest working set that was read clearly faster than DRAM can be."""
    dram = max((each.measured for each in drams), default=math.inf)
    cached = (size for size, each in sets.items() if each.measured > _GPU_HEADROOM * dram)
    return max(cached, default=0)


def _fastest_memory(candidates: Iterable[Ceiling], attained: float) -> Roof | None:
    best = max(candidates, key=lambda each: each.measured, default=None)
    return _roof(f"{best.kib} KiB set" if best.kib else "dram", best, attained) if best else None


def _arithmetic_roof(row: Row, ceilings: list[Ceiling]) -> Roof | None:
    """Chooses the lowest ceiling that fits the row's types and can reach its rate."""
    if not (attained := row["throughput"].get("flops")):
        return None
    by_name = {each.name: each for each in ceilings}
    types = (str(value).partition("_")[0] for value in row["params"].values())
    named = [name for each in types for name in _CEILINGS_BY_TYPE.get(each, ())]
    names = [name for name in named or _CEILINGS_WITH_NO_TYPE if name in by_name]
    roofs = [_roof(name, by_name[name], attained) for name in names]
    if roofs:
        roofs.sort(key=lambda roof: roof.ceiling)
        return next((roof for roof in roofs if attained <= roof.limit), roofs[-1])
    if "fp32" in by_name:  # a yardstick only: the row's own type may well be faster
        return _roof("fp32", by_name["fp32"], attained)._replace(limit=math.inf)
    return None


def _roof(name: str, ceiling: Ceiling, attained: float) -> Roof:
    headroom = _CPU_HEADROOM if ceiling.threads else _GPU_HEADROOM
    limit = max(ceiling.datasheet or headroom * ceiling.measured, ceiling.measured)
    return Roof(name, ceiling.measured * GIGA, attained, limit * GIGA)


def _warning(row: Row, memory: Roof | None, arithmetic: Roof | None) -> str | None:
    """Explains a rate that the hardware cannot reach, or returns None for a plausible one."""
    if arithmetic and arithmetic.attained > arithmetic.limit:
        return (
            f"{arithmetic.share:.1f} times the {arithmetic.name} ceiling is a rate that this "
            "hardware cannot reach: a wrong count. Check flops in b.work."
        )
    if memory and memory.attained > memory.limit:
        if memory.name == _CACHE:
            return (
                f"{memory.share:.1f} times the cache's ceiling is a rate that this memory cannot "
                "reach: a wrong count. Check bytes in b.work."
            )
        environment = row["environment"]
        can_flush = environment.get("device") == "cuda" and environment.get("cache") == "warm"
        advice = ', or use cache="cold"' if can_flush else ", and whether the data stays in a cache"
        return (
            f"{memory.share:.1f} times the {memory.name} ceiling is a rate that this memory cannot "
            f"reach: a wrong count or a warm cache. Check bytes in b.work{advice}."
        )
    return None
