"""Judges counts. One that has never varied is exact, and one that has varied has noise."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from orchestrator.analysis.verdicts.finding import Move, Moves
from orchestrator.protocol.catalog import JUDGED_COUNTS
from orchestrator.protocol.row import Row

_SMALL_MOVE = 0.01  # of a count; such a move is a wobble even before it has gone back


class Count(NamedTuple):
    """The range of a count over the calls that were counted."""

    least: int
    most: int

    def __str__(self) -> str:
        return str(self.most) if self.least == self.most else f"{self.least}-{self.most}"


Counts = Mapping[str, Count]


def judged_counts(most: Mapping[str, int], least: Mapping[str, int]) -> Counts:
    """Makes a `Count` of each judged name. One that `least` lacks was the same in every call."""
    return {n: Count(least.get(n, most[n]), most[n]) for n in JUDGED_COUNTS if n in most}


def counts_of(row: Row) -> Counts:
    return judged_counts(row["counts"], row.get("least_counts", {}))


def moves_in_every_pair(pairs: Sequence[tuple[Counts, Counts]]) -> Moves:
    """Finds the counts that moved the same way in every pair of processes, as chance would not."""
    rises: list[Move] = []
    falls: list[Move] = []
    for name, before, after in _in_both(*pairs[0]):
        directions = {
            _direction(base[name], new[name]) for base, new in pairs if name in base and name in new
        }
        if directions == {1}:
            rises.append(_move(name, before, after))
        elif directions == {-1}:
            falls.append(_move(name, before, after))
    return Moves(tuple(rises), (), tuple(falls))


def moves_since(base: Row, new: Row, history: Mapping[str, Sequence[int]]) -> Moves:
    """Finds the counts that moved between two stored rows by more than they usually wobble.

    `history` has the values that each count has had in turn, the last being BASE's.
    """
    rises: list[Move] = []
    doubts: list[Move] = []
    falls: list[Move] = []
    for name, before, after in _in_both(counts_of(base), counts_of(new)):
        if not (direction := _direction(before, after)):
            continue
        values = history.get(name) or [before.most]
        wobbles = _wobbles(values)
        noise = median(wobbles) if wobbles else 0
        if before.least == after.least:  # only the occasional calls differ
            noise = max(noise, before.most - before.least)
        usual = [value for value in values if abs(value - before.most) <= noise]
        is_exact = not noise and after.least != before.least
        move = replace(_move(name, before, after), is_exact=is_exact)
        if not noise or not min(usual) - noise <= after.most <= max(usual) + noise:
            (rises if direction > 0 else falls).append(move)
        elif direction > 0 and not _is_familiar(after.most, values, wobbles):
            doubts.append(replace(move, text=f"{move.text}, but this count has varied before"))
    return Moves(tuple(rises), tuple(doubts), tuple(falls))


def without_tuning_noise(moves: Moves, base: Row, new: Row) -> Moves:
    """Drops a move in spills if the sides' autotuners chose different configs.

    A config won by its time, and another may win next time.
    """
    if new["timer"] == "compile-only" or not was_tuned_otherwise(base, new):
        return moves
    return moves.only(lambda move: move.quantity != "spill_bytes")


def was_tuned_otherwise(base: Row, new: Row) -> bool:
    return "autotune" in new and base.get("autotune") != new["autotune"]


def _wobbles(values: Sequence[int]) -> list[int]:
    """Gives the sizes of the past moves that were small or were taken back."""
    steps = [after - before for before, after in pairwise(values)]
    small = [abs(s) for s, at in zip(steps, values, strict=False) if abs(s) <= _SMALL_MOVE * at]
    return small + [min(abs(a), abs(b)) for a, b in pairwise(steps) if a * b < 0]


def _is_familiar(value: int, values: Sequence[int], wobbles: Sequence[int]) -> bool:
    """Whether a value is barely above the last, or is one that a wobbling count has had before.

    One large excursion may have been a regression and its cure, so it proves nothing.
    """
    return value <= (1 + _SMALL_MOVE) * values[-1] or (len(wobbles) > 1 and value in values)


def _direction(before: Count, after: Count) -> int:
    """Gives 1 if either end of the range rose, 0 if neither moved, and otherwise -1."""
    if after.least > before.least or after.most > before.most:
        return 1
    return 0 if after == before else -1


def _move(name: str, before: Count, after: Count) -> Move:
    text = f"{name} {'rose' if _direction(before, after) > 0 else 'fell'} from {before} to {after}"
    if before.most == after.most:
        return Move(name, before.least, after.least, text)
    return Move(name, before.most, after.most, text)


def _in_both(base: Counts, new: Counts) -> Iterator[tuple[str, Count, Count]]:
    return ((name, base[name], new[name]) for name in base if name in new)
