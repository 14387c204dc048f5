"""Hands one script's private copy on to the next, with the bytecode that was compiled from it."""

from collections.abc import Hashable

from orchestrator.process.private_copy.copy import PrivateCopy


class SpareCopies:
    """Holds one finished copy for each side. Close it before the sides' own files can change."""

    def __init__(self) -> None:
        self._by_side: dict[Hashable, PrivateCopy] = {}

    def in_place_of(self, unmade: PrivateCopy, side: Hashable) -> PrivateCopy:
        """Returns the side's spare if it holds the same files, and otherwise the given copy."""
        if not (spare := self._by_side.pop(side, None)):
            return unmade
        kept, dropped = (spare, unmade) if spare.outside == unmade.outside else (unmade, spare)
        dropped.remove()
        return kept

    def keep(self, copy: PrivateCopy, side: Hashable) -> None:
        if copy.guards_files:  # it would hold back whoever writes them, while nothing looks
            copy.remove()
        else:
            self._by_side[side] = copy

    def close(self) -> None:
        while self._by_side:
            self._by_side.popitem()[1].remove()
