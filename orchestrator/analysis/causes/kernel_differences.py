"""What differs between two versions of one kernel, besides its time."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_NOTABLE_LENGTH_CHANGE = 0.1  # of the instruction count, which nearly every edit moves a little
_MOST_DIFFERENCES = 7  # so that a kernel's cause stays readable


def between(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Lists the differences: first what the author chose, then what the compiler made of it."""
    found = [
        *_fields(before, after, "calls"),
        *_specialisation(before, after),
        *_fields(before.get("constexprs", {}), after.get("constexprs", {})),
        *_fields(before, after, "num_warps", "num_stages", "grid"),
        *(_fields(before, after, "block") if "num_warps" not in after else ()),
        *_spills(before, after),
        *_instructions(before.get("instructions", {}), after.get("instructions", {})),
        *_fields(before, after, "registers", "shared_bytes"),
        *(_fields(before, after, "occupancy") if _occupancy_explains(before, after) else ()),
    ]
    digests = before.get("digest"), after.get("digest")
    if not found and all(digests) and digests[0] != digests[1]:
        return ["its machine code differs"]
    if not found and before.get("launches") != after.get("launches"):
        return ["its arguments differ" if "num_warps" in after else "the sizes it is given differ"]
    return found[:_MOST_DIFFERENCES]


def _spills(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for text in _fields(before, after, "spill_bytes"):
        if not before["spill_bytes"]:
            yield f"it now spills to memory, {text}"
        else:
            yield text if after["spill_bytes"] else f"it no longer spills, {text}"


def _occupancy_explains(before: Mapping[str, Any], after: Mapping[str, Any]) -> bool:
    """Whether occupancy moved against the kernel's time, or failing that against its spills.

    A higher occupancy reads as good news, so it is not mentioned for a kernel that got worse.
    """

    def rise(name: str) -> float:
        old, now = before.get(name), after.get(name)
        return 0 if old is None or now is None else now - old

    return rise("occupancy") * (rise("seconds") or rise("spill_bytes")) <= 0


def _fields(before: Mapping[str, Any], after: Mapping[str, Any], *names: str) -> Iterator[str]:
    """Yields "name old -> new" for each of these fields that differs. No names means all."""
    for name in names or after:
        old, now = before.get(name), after.get(name)
        if old != now and None not in (old, now):
            yield f"{name} {_written(name, old)} -> {_written(name, now)}"


def _written(name: str, value: Any) -> str:
    if isinstance(value, list):
        return re.sub(r"(x1)+$", "", "x".join(map(str, value)))
    return f"{value:.0%}" if name == "occupancy" else str(value)


def _specialisation(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """Yields the arguments that Triton specialised differently, as by their divisibility."""
    old, now = before.get("arguments", {}), after.get("arguments", {})
    lost = [n for n in now if old.get(n, "").startswith(f"{now[n]}, divisible")]
    gained = [n for n in old if now.get(n, "").startswith(f"{old[n]}, divisible")]
    for names, verb, texts in ((lost, "lost", old), (gained, "gained", now)):
        if names:
            whose = "its" if len(names) == 1 else "their"
            yield f"{', '.join(names)} {verb} {whose} divisibility by {texts[names[0]].split()[-1]}"
    for name in (name for name in now if name not in lost + gained):
        if old.get(name, now[name]) != now[name]:
            yield f"{name}: {old[name]} -> {now[name]}"
        elif name in before.get("constexprs", {}):
            yield f"{name} is no longer a constexpr"
    yield from (f"{name} became a constexpr" for name in old if name in after.get("constexprs", {}))


def _instructions(before: Mapping[str, int], after: Mapping[str, int]) -> Iterator[str]:
    """Yields the differences between two counts of instructions by kind, memory accesses first."""
    if not (before and after):
        return
    for kind in ("loads", "stores"):
        old, now = (_accesses(mix, kind) for mix in (before, after))
        if old != now:
            yield f"{kind}: {old} -> {now}"
    for kind in sorted(
        {*before, *after} - {"all"}, key=lambda kind: "shared" in kind or "barr" in kind
    ):
        if " of " not in kind and before.get(kind) != after.get(kind):
            yield f"{kind} {before.get(kind, 0)} -> {after.get(kind, 0)}"
    if abs(after["all"] - before["all"]) > _NOTABLE_LENGTH_CHANGE * before["all"]:
        yield f"instructions {before['all']} -> {after['all']}"


def _accesses(mix: Mapping[str, int], kind: str) -> str:
    found = [
        f"{count}{name.removeprefix(kind)}" for name, count in mix.items() if name.startswith(kind)
    ]
    return " and ".join(found) or "none"
