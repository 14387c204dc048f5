"""Finds a kernel that a sweep now compiles more often, and the argument that makes it do so.

Each row's warm call is as fast as ever, so this shows only across rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from orchestrator.analysis.verdicts.finding import Finding, Move, Moves, Sweep, joined
from orchestrator.analysis.verdicts.kernel_variants import Variant

_MOST_VALUES_SHOWN = 3  # of one argument, which is enough to see the pattern


class _Use(NamedTuple):
    """One row's use of one kernel."""

    finding: Finding
    base: frozenset[Variant]
    new: frozenset[Variant]


def with_recompilations(findings: Sequence[Finding]) -> list[Finding]:
    """Adds a rise in compilations to each row that needs an extra variant.

    Only the rows that both sides have count, so a new size is free.
    """
    uses: dict[tuple[Sweep, str], list[_Use]] = defaultdict(list)
    for finding in findings:
        for name, base, new in finding.variants:
            uses[finding.sweep, name].append(_Use(finding, base, new))
    rises: dict[str, tuple[Move, ...]] = defaultdict(tuple)
    for (_, name), of_kernel in uses.items():
        for row_id, move in _rises(name, of_kernel):
            rises[row_id] += (move,)
    return [
        replace(each, moves=joined(each.moves, Moves(rises[each.id]))) if each.id in rises else each
        for each in findings
    ]


def _rises(kernel: str, uses: list[_Use]) -> Iterator[tuple[str, Move]]:
    """Yields a row's id and a rise, for each row that no longer shares a variant as it did."""
    before = len({variant for use in uses for variant in use.base})
    after = len({variant for use in uses for variant in use.new})
    if after <= before:
        return
    once_shared: dict[frozenset[Variant], dict[frozenset[Variant], list[Finding]]] = {}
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


def _what_differs(by_row: list[frozenset[Variant]]) -> str:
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
