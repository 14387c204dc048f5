"""Finds accesses by two programs of one launch that conflict, and that nothing puts in order.

The interpreter runs programs one after the other, so a race never shows in the result. Instead each
element remembers its last writer and a reader. An atomic on an integer orders what its program did
before it ahead of what the next program to use that integer does after it, as a lock or a counter
of finished programs does.
"""

import enum
from typing import Any, NamedTuple

import numpy as np

Program = tuple[int, int, int]
Place = tuple[str, int]  # a file and a line


class Write(enum.IntEnum):
    """How an element was last written."""

    UNCHANGED = 0  # a store of what was there already, which no reader can notice
    SWAP = 1  # any other atomic. Code may peek at such a value, and then update it atomically.
    STORE = 2
    ADD = 3  # an atomic one


class Conflict(NamedTuple):
    """The earlier access that a new one races with."""

    address: int
    was_write: bool
    program: Program
    place: Place


class Access(NamedTuple):
    """The elements of one storage that a load, a store or an atomic touches."""

    storage: tuple[int, int]
    addresses: Any  # flat, and only of the lanes that take part
    width: int
    place: Place


# A turn is a program's run from one ordering atomic to the next. They are numbered from 1.
# The writer is the last of any kind, and the storer the last that was not atomic.
_ROLES = ("reader", "writer", "storer")
_FIELDS = (*_ROLES, *(f"{role}_place" for role in _ROLES), "releaser", "write")
_CELL = np.dtype([(name, np.int32) for name in _FIELDS])


class _Shadow:
    """A cell for each element of a storage, at the narrowest width at which it has been used."""

    def __init__(self, storage: tuple[int, int], width: int) -> None:
        self.start, self.width = storage[0], width
        self.cells = np.zeros((storage[1] - storage[0] + width - 1) // width, _CELL)

    def indices(self, access: Access) -> Any:
        """Returns the cells that an access touches, and splits them first if it is narrower."""
        if access.width < self.width:
            self.cells = np.repeat(self.cells, self.width // access.width)
            self.width = access.width
        first = (access.addresses.view(np.int64) - self.start) // self.width
        if access.width == self.width:
            return first
        return (first[:, None] + np.arange(access.width // self.width)).ravel()


class Races:
    """The history of one launch. Each method for an access returns its first conflict, if any."""

    def __init__(self) -> None:
        self._shadows: dict[tuple[int, int], _Shadow] = {}
        self._places: dict[Place, int] = {}
        # By turn: its program, that program's first turn, and a bit for each turn of another
        # program that is known to come before it.
        self._programs: list[Program] = [(0, 0, 0)]
        self._first_turns = [0]
        self._earlier = [0]

    def start_program(self, program: Program) -> None:
        self._start_turn(program, len(self._programs), 0)

    def read(self, access: Access, volatile: bool) -> Conflict | None:
        cells, at = self._cells(access)
        if volatile:  # it waits for a flag, and then trusts what came before the flag
            self._order_after(cells["writer"][at])
            return None
        conflict = self._conflict(access, at, "writer", cells["write"][at] >= Write.STORE)
        # A reader that is not known to be done stays: a later write has to wait for it as well.
        self._note(access, at[~self._unordered(cells["reader"][at])], "reader")
        return conflict

    def store(self, access: Access, changes: Any) -> Conflict | None:
        """Records a store. `changes` says of each lane whether it changed the value in memory."""
        cells, at = self._cells(access)
        changed = at[np.repeat(changes, at.size // changes.size)]
        conflict = self._conflict(access, changed, "writer")
        conflict = conflict or self._conflict(access, changed, "reader")
        self._note(access, at, "writer")
        self._note(access, at, "storer")
        cells["write"][changed] = Write.STORE
        return conflict

    def atomic(self, access: Access, write: Write, changes: Any, orders: bool) -> Conflict | None:
        """Records an atomic. One that `orders` acts as a lock, and ends its program's turn."""
        cells, at = self._cells(access)
        if orders:
            self._order_after(cells["releaser"][at])
            cells["releaser"][at] = self._turn
        # One that changes nothing, such as adding 0 to poll a counter, is only a read.
        changed = at[np.repeat(changes, at.size // changes.size)]
        conflict = self._conflict(access, changed, "storer")
        if write == Write.ADD:
            conflict = conflict or self._conflict(access, changed, "reader")
        self._note(access, changed, "writer")
        cells["write"][changed] = write
        if orders:
            self._start_turn(self._programs[-1], self._first_turns[-1], self._earlier[-1])
        return conflict

    @property
    def _turn(self) -> int:
        return len(self._programs) - 1

    def _start_turn(self, program: Program, first_turn: int, earlier: int) -> None:
        self._programs.append(program)
        self._first_turns.append(first_turn)
        self._earlier.append(earlier)

    def _order_after(self, turns: Any) -> None:
        """Records that what this program does next comes after the end of these turns."""
        for turn in np.unique(turns[self._unordered(turns)]).tolist():
            # A bit for each of that program's turns, from its first up to this one.
            own_turns = (2 << turn) - (1 << self._first_turns[turn])
            self._earlier[-1] |= self._earlier[turn] | own_turns

    def _unordered(self, turns: Any) -> Any:
        """Says of each turn whether it is another program's, and not known to come earlier."""
        others = (turns > 0) & (turns < self._first_turns[-1])
        if (earlier := self._earlier[-1]) and others.any():
            bits = np.frombuffer(earlier.to_bytes(self._turn // 8 + 1, "little"), np.uint8)
            others &= (bits[turns >> 3] >> (turns & 7)) & 1 == 0
        return others

    def _cells(self, access: Access) -> tuple[Any, Any]:
        if access.storage not in self._shadows:
            self._shadows[access.storage] = _Shadow(access.storage, access.width)
        shadow = self._shadows[access.storage]
        indices = shadow.indices(access)
        return shadow.cells, indices

    def _note(self, access: Access, at: Any, role: str) -> None:
        cells = self._shadows[access.storage].cells
        cells[role][at] = self._turn
        cells[f"{role}_place"][at] = self._places.setdefault(access.place, len(self._places))

    def _conflict(self, access: Access, at: Any, role: str, among: Any = True) -> Conflict | None:
        """Returns the first of the cells `at` whose last `role` is not ordered before this turn."""
        shadow = self._shadows[access.storage]
        if not (racing := self._unordered(shadow.cells[role][at]) & among).any():
            return None
        index = int(at[racing.argmax()])
        cell = shadow.cells[index]
        place = list(self._places)[cell[f"{role}_place"]]
        address = shadow.start + index * shadow.width
        return Conflict(address, role != "reader", self._programs[cell[role]], place)
