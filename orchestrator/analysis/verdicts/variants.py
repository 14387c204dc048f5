"""Finds a kernel that a sweep now compiles more often, and the argument that makes it do so.

Each row's warm call is as fast as ever, so this shows only across rows.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from orchestrator.analysis.verdicts.finding import Finding, Move, Moves, Sweep, joined
from orchestrator.protocol.row import Row

# Each argument's name, with its value if it is a constexpr, and otherwise how it was specialised.
_Variant = frozenset[tuple[str, str]]
# The name of each kernel that a row launches on both sides, with BASE's variants and NEW's.
Launches = list[tuple[str, frozenset[_Variant], frozenset[_Variant]]]
_MOST_VALUES_SHOWN = 3  # of one argument, which is enough to see the pattern


class _Use(NamedTuple):
    """The variants of one kernel that one row launches on each side."""

    finding: Finding
    base: frozenset[_Variant]
    new: frozenset[_Variant]


def with_recompilations(
    findings: Sequence[Finding], rows: Mapping[str, tuple[Row, Row]]
) -> list[Finding]:
    """Adds a rise in compilations to each row that needs an extra variant.

    `rows` has BASE's and NEW's row by id. Only those on both sides count, so a new size is free.
    """
    launches = {row_id: launches_of(*pair) for row_id, pair in rows.items()}
    return with_extra_variants(findings, launches)


def with_extra_variants(
    findings: Sequence[Finding], launches: Mapping[str, Launches]
) -> list[Finding]:
    """Does what `with_recompilations` does, from each row's `launches_of`, which can be kept."""
    uses: dict[tuple[Sweep, str], list[_Use]] = defaultdict(list)
    for finding in findings:
        for name, base, new in launches.get(finding.id, ()):
            uses[finding.sweep, name].append(_Use(finding, base, new))
    rises: dict[str, tuple[Move, ...]] = defaultdict(tuple)
    for (_, name), of_kernel in uses.items():
        for row_id, move in _rises(name, of_kernel):
            rises[row_id] += (move,)
    return [
        replace(each, moves=joined(each.moves, Moves(rises[each.id]))) if each.id in rises else each
        for each in findings
    ]


def launches_of(base: Row, new: Row) -> Launches:
    """Lists each kernel that both rows launch, with its variants on each side."""
    before = _variants(base)
    after = _variants(new, {name for each in before.values() for v in each for name, _ in v})
    gone, came = before.keys() - after.keys(), after.keys() - before.keys()
    if len(gone) == len(came) == 1:  # it was renamed
        before[came.pop()] = before[gone.pop()]
    return [(name, before[name], after[name]) for name in after if name in before]


def _variants(row: Row, old_names: set[str] | None = None) -> dict[str, frozenset[_Variant]]:
    """Gives the compiled variants that a row launches, by kernel.

    What the autotuner chose is left out, since it compiles every config, whichever one wins.

    So is a plain argument that is not among BASE's `old_names`. Triton gives any integer up to
    three variants, for 1 and for multiples of 16, and a kernel must be able to gain an argument.
    """
    found: dict[str, frozenset[_Variant]] = {}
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


def _rises(kernel: str, uses: list[_Use]) -> Iterator[tuple[str, Move]]:
    """Yields a row's id and a rise, for each row that no longer shares a variant as it did."""
    before = len({variant for use in uses for variant in use.base})
    after = len({variant for use in uses for variant in use.new})
    if after <= before:
        return
    once_shared: dict[frozenset[_Variant], dict[frozenset[_Variant], list[Finding]]] = {}
    for use in uses:
        once_shared.setdefault(use.base, {}).setdefault(use.new, []).append(use.finding)
    for by_variant in (each for each in once_shared.values() if len(each) > 1):
        text = (
            f"compilations of {kernel} across the sweep rose from {before} to {after}, "
            f"one for each {_what_differs(list(by_variant))}"
        )
        for finding in _rows_of_extra_variants(list(by_variant.values())):
            yield finding.id, Move("compilations", before, after, text, is_across_sweep=True)


def _rows_of_extra_variants(rows_by_variant: list[list[Finding]]) -> list[Finding]:
    """Picks the rows to blame when one of BASE's variants has become several.

    One variant replaces BASE's, and is free. It is one that gained no time, if there is any. A
    variant that made some rows faster is the price of those rows alone.
    """
    faster = [[each for each in rows if each.gain == "clear"] for rows in rows_by_variant]
    free = next((number for number, rows in enumerate(faster) if not rows), 0)
    return [
        finding
        for number, rows in enumerate(rows_by_variant)
        if number != free
        for finding in faster[number] or rows
    ]


def _what_differs(by_row: list[frozenset[_Variant]]) -> str:
    """Names the arguments, with their values, that tell these variants apart."""
    settings = [{each for variant in variants for each in variant} for variants in by_row]
    values: dict[str, list[str]] = defaultdict(list)
    for name, value in sorted(set.union(*settings) - set.intersection(*settings)):
        values[name].append(value)
    named = []
    for name, texts in values.items():
        more = "; ..." if len(texts) > _MOST_VALUES_SHOWN else ""
        named.append(f"{name} ({'; '.join(texts[:_MOST_VALUES_SHOWN])}{more})")
    return f"value of {' and '.join(named)}" if named else "combination of its arguments"
