"""Follows each pointer in Triton's interpreter back to the tensor that it came from.

An address alone would not do: one that has run off its own tensor often lands in the next.
"""

import gc
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from orchestrator.worker.interpreter.patching import Patch

# Operations whose result points where their operands do.
_DERIVED = ("addptr", "splat", "broadcast", "expand_dims", "reshape", "trans", "bitcast")
_DERIVED_IN_SOME_VERSIONS = ("unsplat", "cat", "join", "gather")


class Extent(NamedTuple):
    """The addresses of one tensor."""

    name: str
    start: int
    end: int
    element_bytes: int
    storage: tuple[int, int]  # its start and end, which views of the same memory share
    steps: tuple[tuple[int, int], ...] = ()  # if it has gaps: (bytes, count), the longest first

    def holds(self, addresses: Any, width: int, in_gaps: bool) -> Any:
        """Says of each address whether `width` bytes from there lie in the tensor.

        With `in_gaps`, the gaps between the elements of a strided view count as inside it.
        """
        inside = (addresses >= self.start) & (addresses < max(self.end - width + 1, 0))
        if self.steps and not in_gaps:
            rest = addresses - np.uint64(self.start)
            for step, count in self.steps:
                index, rest = np.divmod(rest, np.uint64(step))
                inside &= index < count
            inside &= rest < self.element_bytes
        return inside


Origin = tuple[Extent, ...]  # the tensors that a block of pointers may point into; () if unknown


def origin_of(handle: Any) -> Origin:
    return getattr(handle, "origin", ())


def extent_of(tensor: Any, name: str) -> Extent:
    width, start, storage = tensor.element_size(), tensor.data_ptr(), tensor.untyped_storage()
    axes = zip(tensor.stride(), tensor.shape, strict=True)
    steps = sorted((step * width, count) for step, count in axes if step and count > 1)
    span, has_gaps, interleaves = width, False, False
    for step, count in steps:
        has_gaps |= step > span
        interleaves |= step < span  # then an address has no single index
        span += step * (count - 1)
    return Extent(
        name,
        start,
        start + span if tensor.numel() else start,
        width,
        (storage.data_ptr(), storage.data_ptr() + storage.nbytes()),
        tuple(reversed(steps)) if has_gaps and not interleaves else (),
    )


class Pointers:
    """Gives each block of pointers in the running launch an `origin`, the tensors it came from."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}  # of the arguments, by their id
        self._storages: list[tuple[int, int]] | None = None
        self._mapped: Any = None

    def start_launch(self, arguments: dict[str, Any]) -> None:
        self._names = {id(t): name for each in arguments.items() for name, t in _tensors(*each)}
        self._storages = self._mapped = None

    def is_mapped(self, addresses: Any) -> Any:
        """Says of each address whether it is readable, the only test if no tensor owns it."""
        if self._mapped is None:
            with open("/proc/self/maps") as maps:
                usable = [line.split()[0] for line in maps if line.split()[1].startswith("r")]
            edges = [int(edge, 16) for span in usable for edge in span.split("-")]
            self._mapped = np.array(edges, np.uint64)
        return np.searchsorted(self._mapped, addresses, "right") % 2 == 1

    def patches(self) -> list[Patch]:
        return [
            Patch("_implicit_cvt", self._mark_argument),
            Patch("InterpreterBuilder.create_int_to_ptr", self._mark_address),
            Patch("InterpreterBuilder.create_select", _mark_derived),
            *(Patch(f"InterpreterBuilder.create_{name}", _mark_derived) for name in _DERIVED),
            *(
                Patch(f"InterpreterBuilder.create_{name}", _mark_derived, "optional")
                for name in _DERIVED_IN_SOME_VERSIONS
            ),
            Patch("TensorDescHandle.materialize_pointers", _mark_block),
            Patch("BlockPointerHandle.materialize_pointers", _mark_block, "optional"),
        ]

    def _mark_argument(self, convert: Any) -> Any:
        def replacement(argument: Any) -> Any:
            value = convert(argument)
            if name := self._names.get(id(argument)):
                # `triton.reinterpret` wraps a tensor.
                value.handle.origin = (extent_of(getattr(argument, "base", argument), name),)
            return value

        return replacement

    def _mark_address(self, convert: Any) -> Any:
        """Finds the origin of a pointer made from an integer, as from a table of pointers."""

        def replacement(builder: Any, integers: Any, dtype: Any) -> Any:
            pointers = convert(builder, integers, dtype)
            pointers.origin = self._owners(pointers.data, max(_element_bits(dtype) // 8, 1))
            return pointers

        return replacement

    def _owners(self, addresses: Any, width: int) -> Origin:
        """Returns the live storages that hold the addresses, or () if one lies in none."""
        if self._storages is None:
            self._storages = _live_storages()
        owners = []
        left = addresses[addresses != 0]  # a masked load of the table gives zeros
        while left.size:
            first = int(left[0])
            owner = next((each for each in self._storages if each[0] <= first < each[1]), None)
            if not owner:
                return ()
            owners.append(Extent("a tensor given by its address", *owner, width, owner))
            left = left[(left < owner[0]) | (left >= owner[1])]
        return tuple(owners)


def _element_bits(pointer_type: Any) -> int:
    return int(pointer_type.scalar.element_ty.primitive_bitwidth)


def _tensors(name: str, argument: Any) -> Iterator[tuple[str, Any]]:
    """Yields each tensor in a kernel's argument, with the name that messages give it."""
    if hasattr(argument, "data_ptr"):
        yield f"`{name}`", argument
    elif hasattr(argument, "block_shape"):  # a tensor descriptor
        yield from _tensors(name, getattr(argument, "base", None))
    elif isinstance(argument, tuple):
        for number, each in enumerate(argument):
            yield from _tensors(f"{name}[{number}]", each)


def _live_storages() -> list[tuple[int, int]]:
    """Returns the start and end of every CPU tensor's storage, the largest first.

    One that was made by `from_numpy` or `from_blob` can lie within another.
    """
    import torch

    spans = set()
    for each in gc.get_objects():
        if issubclass(type(each), torch.Tensor):  # isinstance would wake lazy objects
            try:
                storage = each.untyped_storage()
                if storage.device.type == "cpu":
                    spans.add((storage.data_ptr(), storage.data_ptr() + storage.nbytes()))
            except RuntimeError:  # sparse, or a wrapper with no memory of its own
                continue
    return sorted(spans, key=lambda span: span[0] - span[1])


def _mark_derived(create: Any) -> Any:
    def replacement(builder: Any, *operands: Any) -> Any:
        result = create(builder, *operands)
        if result.data.dtype == np.uint64:
            origins = [origin_of(each) for each in operands if _is_pointer(each)]
            if len(origins) == 1:
                result.origin = origins[0]
            elif all(origins):
                result.origin = tuple(dict.fromkeys(sum(origins, ())))
        return result

    return replacement


def _is_pointer(operand: Any) -> bool:
    return hasattr(operand, "data") and operand.dtype.scalar.is_ptr()


def _mark_block(materialize: Any) -> Any:
    def replacement(block: Any, where: Any) -> Any:
        pointers, mask = materialize(block, where)
        pointers.origin = origin_of(block.base)
        return pointers, mask

    return replacement
