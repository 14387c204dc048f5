"""Chooses which parts of a program are its rows, and pairs BASE's with NEW's."""

from collections.abc import Iterator, Sequence

from orchestrator.protocol.programs import Kind, Part
from orchestrator.runner.sources.scripts import pairing

# For each side in order, its part or None.
Row = tuple[Part | None, ...]

_IN_ORDER_OF_CHOICE: tuple[Kind, ...] = ("stretch", "range", "step", "program")


def rows(sides: Sequence[list[Part]], is_same_script: bool) -> list[Row]:
    """Returns the rows of a program, from the parts that each side has reported."""
    if any(part.kind == "test" for parts in sides for part in parts):
        return list(_of_tests(sides))
    return [row for kind in _kinds(sides) for row in _paired(sides, kind, is_same_script)]


def _kinds(sides: Sequence[list[Part]]) -> list[Kind]:
    """Returns the kinds of part that become rows.

    That is the first kind which every side has, so that a change which adds a timer is still
    compared.
    """
    own = [[k for k in _IN_ORDER_OF_CHOICE if _of_kind(parts, k)] for parts in sides]
    shared = [kind for kind in own[0] if all(kind in each for each in own)]
    if not shared:
        return list(dict.fromkeys(each[0] for each in own if each))
    repeats = any(part.repeats > 1 for parts in sides for part in _of_kind(parts, shared[0]))
    if not repeats and "step" in shared[1:]:  # as where only the loading of a model is timed
        return [shared[0], "step"]
    return shared[:1]


def _of_kind(parts: list[Part], kind: Kind) -> list[Part]:
    return [each for each in parts if each.kind == kind and each.is_row]


def _paired(sides: Sequence[list[Part]], kind: Kind, is_same_script: bool) -> Iterator[Row]:
    if len(sides) == 1:
        yield from ((each,) for each in _of_kind(sides[0], kind))
        return
    base, new = ({e.call.id: e for e in _of_kind(parts, kind)} for parts in sides)
    # A part may be a row on one side only, as where the other does its work without tensors.
    idle_base, idle_new = (
        {e.call.id: e for e in parts if e.kind == kind and not e.is_row} for parts in sides
    )
    base_calls, new_calls = ([each.call for each in side.values()] for side in (base, new))
    pairs = pairing.pair(base_calls, new_calls, is_same_script)
    for name, part in new.items():
        yield base.pop(pairs[name]) if name in pairs else idle_base.get(name), part
    yield from ((part, idle_new.get(name)) for name, part in base.items())


def _of_tests(sides: Sequence[list[Part]]) -> Iterator[Row]:
    """Yields a row for each test.

    A test that times something by hand has those stretches for its rows instead, unless it fails.
    """
    by_id = [{part.call.id: part for part in parts} for parts in sides]
    names = dict.fromkeys(name for each in reversed(by_id) for name in each)
    found = [tuple(each.get(name) for each in by_id) for name in names]
    by_hand = [row for row in found if all(p and p.kind == "stretch" and p.is_row for p in row)]
    replaced = {part.test for row in by_hand for part in row if part}
    for row in found:
        parts = list(filter(None, row))
        if parts[0].kind != "test" or not any(each.is_row for each in parts):
            continue
        if parts[-1].test not in replaced or any(each.test_failure for each in parts):
            yield row
    yield from by_hand
