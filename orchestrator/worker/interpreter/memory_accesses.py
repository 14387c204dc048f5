"""Watches the loads, stores and atomics of kernels that run in Triton's interpreter."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from orchestrator.protocol import hazards
from orchestrator.protocol.hazards import Hazard
from orchestrator.worker.interpreter import patching
from orchestrator.worker.interpreter.narrow_floats import handle_of
from orchestrator.worker.interpreter.patching import Patch, find
from orchestrator.worker.interpreter.pointers import Extent, Origin, Pointers, origin_of
from orchestrator.worker.interpreter.races import Access, Conflict, Place, Races, Write

_USES = ["_interpreter.load", "_ir.ATOMIC_OP.ADD", "_ir.ATOMIC_OP.FADD", "tl.int1"]


@contextlib.contextmanager
def watching(races: bool = True) -> Iterator[list[Hazard]]:
    """Yields a list that gains one hazard of each kind for each line of a kernel that has it.

    An access out of bounds is left out, as if it were masked. Without `races`, only bounds are
    checked, which costs little. Raises Skip if this version of Triton cannot be watched.
    """
    watcher = _Watcher(races)
    undo = patching.apply(watcher.patches(), _USES)
    try:
        yield watcher.found
    finally:
        undo()


class _Watcher:
    """Checks each access. A `_watch_` method wraps one function of the interpreter's."""

    def __init__(self, finds_races: bool) -> None:
        self.found: list[Hazard] = []
        self._finds_races = finds_races
        self._pointers = Pointers()
        self._races: Races | None = None
        self._kernel, self._program = "", (0, 0, 0)
        self._spare = np.zeros(1, np.uint64)  # takes the bad lanes of a swap, which has no mask
        triton = os.path.dirname(os.path.dirname(find("__file__")))
        self._not_kernels = (triton + os.sep, os.path.dirname(__file__) + os.sep)

    def patches(self) -> list[Patch]:
        return [
            *self._pointers.patches(),
            Patch("GridExecutor._init_args_hst", self._watch_launch),
            Patch("InterpreterBuilder.set_grid_idx", self._watch_program),
            Patch("InterpreterBuilder.create_masked_load", self._watch_load),
            Patch("InterpreterBuilder.create_masked_store", self._watch_store),
            Patch("InterpreterBuilder.create_atomic_rmw", self._watch_update),
            Patch("InterpreterBuilder.create_atomic_cas", self._watch_swap),
        ]

    def _watch_launch(self, prepare: Any) -> Any:
        def replacement(launch: Any, *given: Any) -> Any:
            arguments, named = prepare(launch, *given)
            self._kernel = launch.fn.__name__
            self._pointers.start_launch(
                dict(zip(launch.arg_names, arguments, strict=False)) | named
            )
            self._races = Races() if self._finds_races else None
            return arguments, named

        return replacement

    def _watch_program(self, start: Any) -> Any:
        def replacement(builder: Any, x: int, y: int, z: int) -> None:
            start(builder, x, y, z)
            self._program = x, y, z
            if self._races:
                self._races.start_program(self._program)

        return replacement

    def _watch_load(self, load: Any) -> Any:
        def replacement(builder: Any, pointers: Any, mask: Any, *rest: Any, **named: Any) -> Any:
            mask = self._in_bounds(pointers, mask, writes=False)
            if self._races:
                volatile = named["is_volatile"] if "is_volatile" in named else rest[-1]
                for extent, access in self._accesses(pointers, mask):
                    self._report_race("reads", extent, self._races.read(access, volatile))
            return load(builder, pointers, mask, *rest, **named)

        return replacement

    def _watch_store(self, store: Any) -> Any:
        def replacement(builder: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
            mask = self._in_bounds(pointers, mask, writes=True)
            if not self._races:
                return store(builder, pointers, value, mask, *rest)
            with self._noting_changes(pointers, mask) as accesses:
                result = store(builder, pointers, value, mask, *rest)
            for extent, access, changes in accesses:
                self._report_race("writes", extent, self._races.store(access, changes))
            return result

        return replacement

    def _watch_update(self, update: Any) -> Any:
        additions = find("_ir.ATOMIC_OP.ADD"), find("_ir.ATOMIC_OP.FADD")

        def replacement(
            builder: Any, operation: Any, pointers: Any, value: Any, mask: Any, *order: Any
        ) -> Any:
            mask = self._in_bounds(pointers, mask, writes=True)
            with self._atomic(pointers, mask, Write.ADD if operation in additions else Write.SWAP):
                return update(builder, operation, pointers, value, mask, *order)

        return replacement

    def _watch_swap(self, swap: Any) -> Any:
        def replacement(builder: Any, pointers: Any, *rest: Any) -> Any:
            every = handle_of(np.ones(pointers.data.shape, bool), find("tl.int1"))
            mask = self._in_bounds(pointers, every, writes=True)
            safe = np.where(mask.data, pointers.data, np.uint64(self._spare.ctypes.data))
            with self._atomic(pointers, mask, Write.SWAP):
                return swap(builder, handle_of(safe, pointers.dtype), *rest)

        return replacement

    @contextlib.contextmanager
    def _atomic(self, pointers: Any, mask: Any, write: Write) -> Iterator[None]:
        """Reports any race of the atomic operation that runs inside the block."""
        if not self._races:
            yield
            return
        with self._noting_changes(pointers, mask) as accesses:
            yield
        # A sum of floats is no lock or counter, and taking it for one would hide races.
        orders = write == Write.SWAP or not pointers.get_element_ty().is_floating()
        for extent, access, changes in accesses:
            conflict = self._races.atomic(access, write, changes, orders)
            self._report_race("atomically updates", extent, conflict)

    @contextlib.contextmanager
    def _noting_changes(self, pointers: Any, mask: Any) -> Iterator[list[Any]]:
        """Yields a list that afterwards has each access, with the lanes that changed memory."""
        accesses = list(self._accesses(pointers, mask))
        before = [_bits_at(access) for _, access in accesses]
        noted: list[Any] = []
        yield noted
        for (extent, access), bits in zip(accesses, before, strict=True):
            noted.append((extent, access, _bits_at(access) != bits))

    def _in_bounds(self, pointers: Any, mask: Any, writes: bool) -> Any:
        """Reports the lanes that are out of bounds, and returns the mask without them."""
        origin, width = origin_of(pointers), _element_bytes(pointers)
        addresses = _unmasked_addresses(pointers, mask)
        if not addresses.size or _is_plainly_inside(origin, addresses, width, writes):
            return mask
        # To read between the rows of a view is harmless. To write there spoils another view.
        holders = [each.holds(pointers.data, width, in_gaps=not writes) for each in origin]
        inside = np.any(holders, axis=0) if origin else self._pointers.is_mapped(pointers.data)
        used = _lanes(pointers, mask)
        if (outside := pointers.data[used & ~inside]).size:
            kind = hazards.WRITE_OUT_OF_BOUNDS if writes else hazards.READ_OUT_OF_BOUNDS
            self._report(kind, f"{'writes' if writes else 'reads'} {_describe(outside, origin)}")
        return handle_of(used & inside, find("tl.int1"))

    def _accesses(self, pointers: Any, mask: Any) -> Iterator[tuple[Extent, Access]]:
        """Splits a load or store into one access for each tensor that it touches."""
        origin, width = origin_of(pointers), _element_bytes(pointers)
        left, place = _unmasked_addresses(pointers, mask), self._place()
        for extent in origin:
            addresses = left
            if len(origin) > 1:
                held = extent.holds(left, width, in_gaps=True)
                addresses, left = left[held], left[~held]
            if addresses.size:
                yield extent, Access(extent.storage, addresses, width, place)

    def _report_race(self, verb: str, extent: Extent, conflict: Conflict | None) -> None:
        if not conflict:
            return
        file, line = conflict.place
        where = f"line {line}" if file == self._place()[0] else f"{file}:{line}"
        other = "writes" if conflict.was_write else "reads"
        value = " with another value" if verb == other else ""
        self._report(
            hazards.RACE,
            f"{verb} element {_index(conflict.address, extent)} of {extent.name}, which program "
            f"{conflict.program} {other}{value} at {where}, and no lock or atomic orders the two",
        )

    def _report(self, kind: str, what: str) -> None:
        key = (kind, self._kernel, *self._place())
        if all(each[:4] != key for each in self.found):
            self.found.append(Hazard(*key, f"program {self._program} {what}"))

    def _place(self) -> Place:
        """Returns the file and line of the kernel's statement that is running."""
        frame = sys._getframe(1)
        while frame.f_back and (
            frame.f_code.co_filename.startswith(self._not_kernels)
            or frame.f_globals is vars(contextlib)
        ):
            frame = frame.f_back
        return frame.f_code.co_filename, frame.f_lineno


def _is_plainly_inside(origin: Origin, addresses: Any, width: int, writes: bool) -> bool:
    """Whether all addresses lie in one tensor, with no gaps that a write could fall in."""
    if len(origin) != 1 or (writes and origin[0].steps):
        return False
    return origin[0].start <= int(addresses.min()) and int(addresses.max()) + width <= origin[0].end


def _element_bytes(pointers: Any) -> int:
    return max(int(pointers.get_element_ty().primitive_bitwidth) // 8, 1)


def _lanes(pointers: Any, mask: Any) -> Any:
    """Returns the mask as booleans. That of a block pointer or a descriptor is a bare array."""
    return np.asarray(mask.data, bool).reshape(pointers.data.shape)


def _unmasked_addresses(pointers: Any, mask: Any) -> Any:
    return pointers.data[_lanes(pointers, mask)]


def _bits_at(access: Access) -> Any:
    """Reads what memory holds at each address, as unsigned integers."""
    bits = np.zeros(access.addresses.size, f"uint{8 * access.width}")
    return find("_interpreter.load")(access.addresses, np.ones(bits.size, bool), bits, bits.dtype)


def _index(address: int, extent: Extent) -> int:
    return (address - extent.start) // extent.element_bytes


def _describe(outside: Any, origin: Origin) -> str:
    """Says where the first of these addresses lies, from the nearest tensor of its origin."""
    first = int(outside[0])
    more = f" (and {outside.size - 1} more out of bounds)" if outside.size > 1 else ""
    if not origin:
        return f"address {first:#x}, where there is no memory{more}"
    extent = min(origin, key=lambda each: max(each.start - first, first - each.end))
    if extent.start <= first < extent.end and extent.steps:
        where = "in a gap between the elements of that view"
    else:
        where = f"which spans {_index(extent.end, extent)} elements"
    return f"element {_index(first, extent)} of {extent.name}, {where}{more}"
