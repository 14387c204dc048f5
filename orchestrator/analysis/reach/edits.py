"""What differs between two versions of one Python file."""

import builtins
from collections import Counter
from typing import NamedTuple

from orchestrator.analysis.reach.outline import Outline, Statement


class Edit(NamedTuple):
    bodies: frozenset[str] = frozenset()  # the functions whose body changed, came or went
    removed: tuple[Statement, ...] = ()  # a changed statement is both removed and added
    added: tuple[Statement, ...] = ()
    is_reordered: bool = False  # in a way that may change what its names end up as
    may_break_import: bool = False

    @property
    def is_empty(self) -> bool:
        return not any(self)

    def makes_the_same_calls(self, statement: Statement) -> bool:
        """Whether a removed or added assignment changed only in its values, not in its calls."""
        if statement.calls_made is None or statement.has_effects:
            return False
        removed, added = (
            [each.calls_made for each in side if each.binds == statement.binds]
            for side in (self.removed, self.added)
        )
        return removed == added

    @property
    def bindings(self) -> set[str]:
        return {name for each in (*self.removed, *self.added) for name in each.binds}


def edit_between(old: Outline, new: Outline) -> Edit:
    """Compares two outlines of one file, function by function and statement by statement."""
    bodies = frozenset(
        name
        for name in {*old.functions, *new.functions}
        if [each.digest for each in old.functions.get(name, ())]
        != [each.digest for each in new.functions.get(name, ())]
    )
    (kept_before, removed), (kept_after, added) = _split(old, new), _split(new, old)
    before, after = ([each.digest for each in kept] for kept in (kept_before, kept_after))
    movable = {
        each.digest
        for each in kept_before
        if each.is_function and not each.mentions.calls and len(old.by_name[min(each.binds)]) == 1
    }
    is_reordered = [d for d in before if d not in movable] != [d for d in after if d not in movable]
    # Another file may import a name that has gone, or compute with a value that has changed.
    may_fail_others = bool(old.by_name.keys() - new.by_name.keys())
    may_fail_others |= any(not each.is_function for each in removed)
    may_break = before != after or may_fail_others or any(_may_raise(each, new) for each in added)
    return Edit(
        bodies, tuple(removed), tuple(added), is_reordered, may_break or _is_used(added, new)
    )


def _split(own: Outline, other: Outline) -> tuple[list[Statement], list[Statement]]:
    """Splits `own`'s statements into those that the other outline has too, and the rest."""
    left = Counter(each.digest for each in other.statements)
    shared: list[Statement] = []
    rest: list[Statement] = []
    for statement in own.statements:
        left[statement.digest] -= 1
        (shared if left[statement.digest] >= 0 else rest).append(statement)
    return shared, rest


def _may_raise(statement: Statement, outline: Outline) -> bool:
    """Whether a statement may fail when its file is imported.

    It is safe if it only lists names that an earlier statement has bound or has used.
    """
    earlier = outline.statements[: outline.statements.index(statement)]
    known = {name for each in earlier for name in each.mentions.names}
    known |= {(name,) for each in earlier for name in each.binds} | {(n,) for n in vars(builtins)}
    has_decorator = bool(statement.mentions.calls)
    return statement.may_raise or has_decorator or not statement.mentions.names <= known


def _is_used(added: list[Statement], outline: Outline) -> bool:
    """Whether any statement uses a name that these bind, and so may fail on its new value."""
    bound = {name for each in added for name in each.binds}
    return any(name[0] in bound for each in outline.statements for name in each.mentions.names)
