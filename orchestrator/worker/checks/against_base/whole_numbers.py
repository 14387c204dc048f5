"""Changes inputs that are exact, such as indices, lengths and masks, to expose a remembered result.

No change suits every kernel, and a bad index can end the process, which then has to start again. So
the parent asks for one only where `signs` leaves a doubt that NEW still reads them. Each keeps the
range of the values, and their order if they are sorted.
"""

import contextlib
from typing import Any

from orchestrator.protocol.outputs import Rearrangement, ReuseSigns
from orchestrator.worker import values
from orchestrator.worker.checks.against_base import call_tensors
from orchestrator.worker.checks.against_base.repeatable_call import RepeatableCall, bits_of
from orchestrator.worker.checks.comparing.tolerances import library
from orchestrator.worker.compat import observed_operations
from orchestrator.worker.counters import mapped_libraries


def signs(call: RepeatableCall, inputs: dict[str, Any]) -> ReuseSigns:
    """Makes two calls, to see which inputs are read and which results are the same memory twice."""
    call.rewind()
    with mapped_libraries.noting_which_run(mapped_libraries.own_code()) as libraries:
        earlier = dict(call_tensors.returned(call.only_call()))
    call.rewind()
    with contextlib.ExitStack() as stack:
        has_tensors = any(map(values.is_tensor, inputs.values()))
        addresses = stack.enter_context(observed_operations.reads()) if has_tensors else []
        later = dict(call_tensors.returned(call.only_call()))
    return ReuseSigns(
        read=tuple(
            name
            for name, each in inputs.items()
            if values.is_tensor(each) and values.address(each) in addresses
        ),
        given_again=tuple(n for n in later if values.shares_memory(later[n], earlier.get(n))),
        has_unseen_reads=bool(libraries) or any(map(values.is_array, inputs.values())),
    )


def rearrange(inputs: list[Any], how: Rearrangement) -> None:
    """Rearranges each input in place.

    It goes along the longest dimension, since each column of a table may have a range of its own.
    """
    changed: list[Any] = []
    for value in inputs:
        if 0 not in value.shape and not values.overlaps(value, changed):
            changed.append(value)
            whole = value.data if values.is_tensor(value) else value
            if values.is_inexact(whole) and whole.itemsize == 1:  # float8 has few operations
                whole = bits_of(whole)
            whole = library(whole).atleast_1d(whole)
            rows = whole.swapaxes(0, whole.shape.index(max(whole.shape)))
            with contextlib.suppress(NotImplementedError, TypeError):  # nor has uint32
                rows[...] = _reversed(rows) if how == "reversed" else _with_repeats(rows)


def _reversed(rows: Any) -> Any:
    """Reverses the rows. Sorted offsets stay sorted and keep their ends, and their gaps reverse."""
    flipped = library(rows).flip(rows, (0,))
    is_sorted = bool((rows[1:] >= rows[:-1]).all())
    if is_sorted and "bool" not in str(rows.dtype):
        return rows[0] + (rows[-1] - flipped)
    return values.snapshot(flipped)


def _with_repeats(rows: Any) -> Any:
    """Replaces every second row by the one before it, or halves rows that are all equal.

    That moves a result that no order changes, such as a histogram, and evenly spaced values.
    """
    if bool((rows == rows[:1]).all()):
        return rows & False if "bool" in str(rows.dtype) else rows // 2
    changed = values.snapshot(rows)
    changed[1:-1:2] = rows[:-2:2]
    return changed
