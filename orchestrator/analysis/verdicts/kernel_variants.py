"""Reads from two rows which compiled variants of each Triton kernel they launch."""

import re
from typing import NamedTuple

from orchestrator.protocol.row import Row

# Each argument's name, with its value if it is a constexpr, and otherwise how it was specialised.
Variant = frozenset[tuple[str, str]]


class KernelVariants(NamedTuple):
    """The variants of one kernel that one row launches on each side."""

    kernel: str
    base: frozenset[Variant]
    new: frozenset[Variant]


def kernel_variants(base: Row, new: Row) -> tuple[KernelVariants, ...]:
    """Lists each kernel that both rows launch, with its variants on each side."""
    before = _variants(base)
    after = _variants(new, {name for each in before.values() for v in each for name, _ in v})
    gone, came = before.keys() - after.keys(), after.keys() - before.keys()
    if len(gone) == len(came) == 1:  # it was renamed
        before[came.pop()] = before[gone.pop()]
    shared = (name for name in after if name in before)
    return tuple(KernelVariants(name, before[name], after[name]) for name in shared)


def _variants(row: Row, old_names: set[str] | None = None) -> dict[str, frozenset[Variant]]:
    """Gives the compiled variants that a row launches, by kernel.

    What the autotuner chose is left out, since it compiles every config, whichever one wins.

    So is a plain argument that is not among BASE's `old_names`. Triton gives any integer up to
    three variants, for 1 and for multiples of 16, and a kernel must be able to gain an argument.
    """
    found: dict[str, frozenset[Variant]] = {}
    for kernel in row.get("kernel_details", ()):
        if not kernel.get("arguments"):  # a library's or inductor's, which the author cannot mend
            continue
        name = kernel["name"]
        tuned = re.findall(r"(\w+)[:=]", row.get("autotune", {}).get(name, ""))
        plain = {n: v for n, v in kernel["arguments"].items() if not old_names or n in old_names}
        given = plain | kernel.get("constexprs", {})
        variant = frozenset(each for each in given.items() if each[0] not in tuned)
        found[name] = found.get(name, frozenset()) | {variant}
    return found
