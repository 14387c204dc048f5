"""Handles tensors, arrays and plain containers alike, a chunk at a time to spare memory."""

import copy
import dataclasses
import hashlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

LARGEST_SCALAR_BYTES = 16  # as of a Python complex, which torch wraps in a tensor
PLAIN_CONTAINERS = (list, dict, set, bytearray)
_HEAD = 2**14  # elements; enough to tell two results apart, and quick to read
_MOST_PARTS_DIGESTED = 1000  # a longer container is hashed too slowly, part by part
# Elements in a chunk. A GPU gets more, since each operation on a chunk costs it a launch.
_GPU_CHUNK = 2**22
_HOST_CHUNK = 2**18
_MOST_GPU_CHUNKS_SUMMED = 128  # a checksum of a huge tensor takes larger ones, for fewer launches
_LARGEST_CHUNK_SUMMED = 2**24  # whose weights and products take 256 MiB
_GOLDEN_MULTIPLIER = 2654435761  # Knuth's, which scatters consecutive numbers
_POISON_BYTES = (0x5A, 0x25)  # no integer is special, so successive checks use different ones


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_array(value: Any) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray)


def is_numeric(value: Any) -> bool:
    """Whether it is a tensor, or a numpy array of numbers or booleans."""
    return is_tensor(value) or (is_array(value) and value.dtype.kind in "biufc")


def is_plain_numeric(value: Any) -> bool:
    """Whether it is a dense tensor or array, and of no subclass whose code runs when it is read."""
    if (torch := sys.modules.get("torch")) and type(value) in (torch.Tensor, torch.nn.Parameter):
        return bool(value.layout == torch.strided and not (value.is_nested or value.is_meta))
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray and value.dtype.kind in "biufc"


def is_inexact(value: Any) -> bool:
    """Whether a tensor or array holds floating-point or complex numbers."""
    if is_tensor(value):
        return bool(value.is_floating_point() or value.is_complex())
    return value.dtype.kind in "fc"


def is_writable(value: Any) -> bool:
    """Whether a tensor or array can be written in place, which a broadcast one cannot."""
    return bool(all(value.stride()) if is_tensor(value) else value.flags.writeable)


def unpacked(value: Any) -> Any:
    """Returns a value in a form that can be compared.

    A dataclass becomes a dict of its fields, a nested tensor a list, and a tensor of packed bits
    its bytes. Anything else is returned as it is.
    """
    if is_tensor(value) and value.is_nested:
        return list(value.detach().unbind())
    if is_tensor(value) and str(value.dtype).startswith(("torch.float4", "torch.bits")):
        return value.detach().view(sys.modules["torch"].uint8)
    if not dataclasses.is_dataclass(type(value)) or isinstance(value, Mapping):
        return value
    return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}


def numeric_parts(value: Any) -> Iterator[Any]:
    """Yields the tensors and arrays in a value's lists, tuples, dicts and dataclasses."""
    value = unpacked(value)
    if is_numeric(value):
        yield value
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from numeric_parts(part)


def containers(value: Any) -> Iterator[Any]:
    """Yields the lists, dicts and dataclasses in a value, whose entries a call could replace."""
    contents = None if is_tensor(value) else unpacked(value)
    if isinstance(contents, list | dict):
        yield value
    if isinstance(contents, list | tuple | dict):
        for part in contents.values() if isinstance(contents, dict) else contents:
            yield from containers(part)


def chunks(value: Any) -> Iterator[Any]:
    """Yields flat pieces in row-major order, cut the same way for any two values of one shape."""
    return _chunks(value, _chunk_size(value))


def paired_chunks(found: Any, expected: Any) -> Iterator[tuple[Any, Any]]:
    """Yields the matching chunks of two values of one shape, both on the device of `found`."""
    limit = _chunk_size(found)
    for ours, theirs in zip(_chunks(found, limit), _chunks(expected, limit), strict=True):
        yield ours, theirs.to(ours.device) if is_tensor(ours) else theirs


def _chunk_size(value: Any) -> int:
    return _GPU_CHUNK if getattr(value, "is_cuda", False) else _HOST_CHUNK


def _chunks(value: Any, limit: int) -> Iterator[Any]:
    size = value.numel() if is_tensor(value) else value.size
    if size <= limit:
        yield value.reshape(-1)
    elif rows := limit // (size // len(value)):
        for start in range(0, len(value), rows):
            yield value[start : start + rows].reshape(-1)
    else:
        for row in range(len(value)):
            yield from _chunks(value[row], limit)


def begin_alike(first: Any, second: Any) -> bool:
    """Whether the first values of two tensors or arrays are the same to the bit."""
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    heads = (next(chunks(dense(each) if is_tensor(each) else each)) for each in (first, second))
    return bool(fingerprint(next(heads)[:_HEAD]) == fingerprint(next(heads)[:_HEAD]))


def shares_memory(first: Any, second: Any) -> bool:
    if is_tensor(first) and is_tensor(second):
        return address(first) == address(second) != 0
    if is_array(first) and is_array(second):
        return bool(sys.modules["numpy"].may_share_memory(first, second))
    return first is second


def overlaps(value: Any, others: list[Any]) -> bool:
    """Whether a value is one of `others`, or shares memory with one."""
    return any(value is other or shares_memory(value, other) for other in others)


def like_view(view: Any, value: Any, saved: Any) -> Any:
    """Returns the part of the snapshot `saved` that `view` is of `value`, or None if it is none."""
    if view is value:
        return saved
    if not (is_tensor(view) and shares_memory(view, value) and view.dtype == value.dtype):
        return None
    start = view.storage_offset() - value.storage_offset()
    reach = sum((size - 1) * stride for size, stride in zip(view.shape, view.stride(), strict=True))
    if saved.stride() == value.stride() and 0 <= start <= start + reach < saved.numel():
        return saved.as_strided(view.shape, view.stride(), start)
    return None


def address(tensor: Any) -> int:
    """Returns the address of a tensor's storage, or 0 if it has none of its own."""
    torch = sys.modules["torch"]
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return int(tensor.untyped_storage().data_ptr()) if is_plain else 0


def fingerprint(value: Any) -> Any:
    """Returns a checksum that shows whether a value has changed, for less memory than a copy."""
    if is_tensor(value):
        return value.shape, _tensor_sums(dense(value))
    if is_array(value):
        import zlib

        return value.shape, [zlib.crc32(chunk.tobytes()) for chunk in chunks(value)]
    return copy.deepcopy(value)


def digest(value: Any) -> str | None:
    """Returns a hash of a result made of tensors, arrays, numbers and text, or else None."""
    value = unpacked(value)
    parts: list[Any]
    if is_plain_numeric(value):
        parts = [str(value.dtype), fingerprint(value)]
    elif type(value) in (bool, int, float, str, bytes, type(None)):
        parts = [value]
    elif isinstance(value, list | tuple | dict) and len(value) <= _MOST_PARTS_DIGESTED:
        parts = list(map(digest, value.items() if isinstance(value, dict) else value))
        if None in parts:
            return None
    else:
        return None
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def short_digest(facts: object) -> str:
    """Returns a hash of a value's repr, short enough to be stored in a row."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def dense(tensor: Any) -> Any:
    """Returns a tensor's values as a plain tensor: not quantised, sparse or lazily negated."""
    tensor = tensor.dequantize() if tensor.is_quantized else tensor
    return tensor.detach().to_dense().resolve_conj().resolve_neg()


def _tensor_sums(tensor: Any) -> list[int]:
    """Returns a weighted sum of the bits of each chunk."""
    torch = sys.modules["torch"]
    word = {1: torch.int8, 2: torch.int16}.get(tensor.element_size(), torch.int32)
    limit = _chunk_size(tensor)
    if tensor.is_cuda:
        limit = max(limit, min(tensor.numel() // _MOST_GPU_CHUNKS_SUMMED, _LARGEST_CHUNK_SUMMED))
    pieces, weights = _chunks(tensor, limit), None
    # Kept in one place, so that a GPU is waited for once, and no small tensor fragments the heap.
    sums = torch.zeros(4 * tensor.numel() // limit + 1, dtype=torch.int64, device=tensor.device)
    for number, chunk in enumerate(pieces):
        # A lone element counts as contiguous whatever its stride, which view() does not accept.
        words = chunk.contiguous().as_strided(chunk.shape, (1,)).view(word)
        if weights is None or len(weights) < len(words):
            # Scattered weights, so that moving values about changes the sum too.
            weights = torch.arange(len(words), device=words.device).mul_(_GOLDEN_MULTIPLIER)
            weights.bitwise_and_(2**31 - 1).bitwise_or_(1)
        sums[number] = (words * weights[: len(words)]).sum()
    return list(sums.tolist())


def snapshot(value: Any) -> Any:
    return value.detach().clone() if is_tensor(value) else copy.deepcopy(value)


def assign(value: Any, saved: Any) -> None:
    """Copies `saved` into `value` in place, unseen by autograd."""
    if is_tensor(value):
        value.data.copy_(saved)
    elif is_array(value):
        value[...] = saved
    else:
        refill(value, copy.deepcopy(saved))


def refill(container: Any, entries: Any) -> None:
    """Replaces a container's entries, or a dataclass's fields, in place."""
    if isinstance(container, dict | set):
        container.clear()
        container.update(entries)
    elif isinstance(container, list | bytearray):
        container[:] = entries
    else:
        for name, entry in entries.items():
            object.__setattr__(container, name, entry)  # a dataclass may be frozen


def poison(value: Any, draw: int) -> None:
    """Fills a tensor or array with values that no call is likely to write, such as NaN."""
    fill(value, float("nan") if is_inexact(value) else integer_poison(value, draw))


def fill(value: Any, filler: float) -> None:
    if is_tensor(value):
        value.data.fill_(filler)
    else:
        value[...] = filler


def integer_poison(value: Any, draw: int) -> int:
    """Returns what `poison` fills whole numbers or booleans with in this draw."""
    if "bool" in str(value.dtype):
        return draw % 2
    return int.from_bytes(bytes([_POISON_BYTES[draw % 2]]) * value.itemsize)
