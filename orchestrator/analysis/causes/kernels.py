"""Which kernels came, went or changed, and how."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrator.analysis.causes.cause import Cause, at, duration
from orchestrator.analysis.causes.kernel_names import shortened
from orchestrator.protocol.details import KernelDetail

_NOTABLE_TIME_CHANGE, _NOTABLE_LENGTH_CHANGE = 0.02, 0.1
_MOST_DIFFERENCES = 7
_IDENTITY = ("digest", "calls", "launches", "grid", "block", "shared_bytes")


def are_same(base: Sequence[KernelDetail], new: Sequence[KernelDetail]) -> bool:
    """In machine code, launch configuration and arguments. Only a library's go by their names."""

    def identities(kernels: Sequence[Mapping[str, Any]]) -> list[object]:
        return [(each.get("digest") or each["name"], *map(each.get, _IDENTITY)) for each in kernels]

    return identities(base) == identities(new)


def causes(base: Sequence[KernelDetail], new: Sequence[KernelDetail]) -> Iterator[Cause]:
    gone, came = list(base), list(new)
    for keys in (("name", "digest"), ("digest",), ("name",), ("op",)):
        for before, after in _pairs(gone, came, keys):
            yield from _change(before, after)
    if len(gone) == len(came) == 1:
        yield from _change(gone.pop(), came.pop())
    for kernel in came:
        yield Cause(kernel.get("seconds") or 0, f"new kernel {_named(kernel)}{_cost(kernel)}")
    for kernel in gone:
        yield Cause(
            -(kernel.get("seconds") or 0), f"kernel {_named(kernel)} is gone{_cost(kernel)}"
        )


def _pairs(
    gone: list[Any], came: list[Any], keys: tuple[str, ...]
) -> Iterator[tuple[KernelDetail, KernelDetail]]:
    """Takes them out of the lists."""
    for after in [each for each in came if each.get(keys[0])]:
        if alike := [each for each in gone if all(each.get(key) == after.get(key) for key in keys)]:
            gone.remove(alike[0])
            came.remove(after)
            yield alike[0], after


def _named(kernel: KernelDetail) -> str:
    origin = f" from {kernel['op']}" if kernel.get("op") else ""
    return f"{shortened(kernel['name'])}{origin}{at(kernel.get('place'))}"


def _cost(kernel: KernelDetail) -> str:
    calls = f" in {kernel['calls']} calls" if kernel.get("calls", 1) > 1 else ""
    return f": {duration(seconds)}{calls}" if (seconds := kernel.get("seconds")) else calls


def _change(before: KernelDetail, after: KernelDetail) -> Iterator[Cause]:
    differences = list(_differences(before, after))[:_MOST_DIFFERENCES]
    old, now = before.get("seconds") or 0, after.get("seconds") or 0
    if differences or (old and abs(now / old - 1) > _NOTABLE_TIME_CHANGE):
        times = [f"{duration(old)} -> {duration(now)}"] if old and now else []
        same = ["its code and launch are the same"] * bool(after.get("digest") and not differences)
        text = f"kernel {_named(after)}: {'; '.join([*times, *differences, *same])}"
        yield Cause(now - old if old and now else 0, text, bool(differences))


def _differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """What the author chose comes first, and then what the compiler made of it."""
    found = [
        *([f"it was {shortened(before['name'])}"] if before["name"] != after["name"] else []),
        *_fields(before, after, "calls"),
        *_specialisation(before, after),
        *_fields(before.get("constexprs", {}), after.get("constexprs", {})),
        *_fields(before, after, "num_warps", "num_stages", "grid"),
        *(_fields(before, after, "block") if "num_warps" not in after else ()),
        *_fields(before, after, "spill_bytes"),
        *_instructions(before.get("instructions", {}), after.get("instructions", {})),
        *_fields(before, after, "registers", "shared_bytes", "occupancy"),
    ]
    yield from found
    if not found and before.get("digest") != after.get("digest"):
        yield "its machine code differs"
    elif not found and before.get("launches") != after.get("launches"):
        yield "its arguments differ"


def _fields(before: Mapping[str, Any], after: Mapping[str, Any], *names: str) -> Iterator[str]:
    for name in names or after:
        old, now = before.get(name), after.get(name)
        if old != now and None not in (old, now):
            yield f"{name} {_written(name, old)} -> {_written(name, now)}"


def _written(name: str, value: Any) -> str:
    if isinstance(value, list):
        return re.sub(r"(x1)+$", "", "x".join(map(str, value)))
    return f"{value:.0%}" if name == "occupancy" else str(value)


def _specialisation(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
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
