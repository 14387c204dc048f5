"""Reductions and scans of bf16 and fp8 in Triton's interpreter.

A GPU rounds every step, and combines elements in a tree. One after the other, as the interpreter
would take them, a sum of ones in bf16 stops at 256.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from orchestrator.worker.interpreter.narrow_floats import handle_of, is_narrow, numbers, rounded
from orchestrator.worker.interpreter.patching import Patch, find

# The data of each tensor that is reduced together, with the axis of the reduction first.
Parts = list[Any]
Combine = Callable[[Parts, Parts], Parts]

_WHOLE_ARRAYS = {
    "_sum_combine": np.add,
    "_prod_combine": np.multiply,
    "_elementwise_max": np.fmax,
    "_elementwise_min": np.fmin,
}


def _reduce(reduce: Any) -> Any:
    def replacement(reduction: Any, tensors: Any) -> Any:
        if not any(is_narrow(each.dtype) for each in tensors):
            return reduce(reduction, tensors)
        axis, combine = reduction.axis, _combiner(reduction.combine_fn, tensors)
        parts = [each.handle.data for each in tensors]
        rank = parts[0].ndim
        parts = [each.ravel() if axis is None else np.moveaxis(each, axis, 0) for each in parts]
        while len(parts[0]) > 1:
            parts = combine(_every_other(parts, 0), _every_other(parts, 1))
        results = [part[0] for part in parts]
        if reduction.keep_dims:
            kept = tuple(range(rank)) if axis is None else axis
            results = [np.expand_dims(each, kept) for each in results]
        return [reduction.to_tensor(x, of.dtype) for x, of in zip(results, tensors, strict=True)]

    return replacement


def _scan(scan: Any) -> Any:
    def replacement(scanning: Any, tensors: Any) -> Any:
        if not any(is_narrow(each.dtype) for each in tensors):
            return scan(scanning, tensors)
        axis, direction = scanning.axis, -1 if scanning.reverse else 1
        parts = [np.moveaxis(each.handle.data, axis, 0)[::direction] for each in tensors]
        parts = _prefixes(parts, _combiner(scanning.combine_fn, tensors))
        results = [np.ascontiguousarray(np.moveaxis(part[::direction], 0, axis)) for part in parts]
        return [scanning.to_tensor(x, of.dtype) for x, of in zip(results, tensors, strict=True)]

    return replacement


def _prefixes(parts: Parts, combine: Combine) -> Parts:
    """Returns the inclusive scan along the first axis, with elements combined in a tree."""
    results = [part.copy() for part in parts]
    if len(parts[0]) > 1:
        odd = _prefixes(combine(_every_other(parts, 0), _every_other(parts, 1)), combine)
        even = combine([part[:-1] for part in odd], _every_other(parts, 2))
        for result, odd_part, even_part in zip(results, odd, even, strict=True):
            result[1::2], result[2::2] = odd_part, even_part
    return results


def _every_other(parts: Parts, start: int) -> Parts:
    return [part[start::2] for part in parts]


def _combiner(function: Any, tensors: Any) -> Combine:
    """Returns a function that applies the kernel's combining function to two halves of the data."""
    dtypes = [each.dtype for each in tensors]
    known = (f for name, f in _WHOLE_ARRAYS.items() if function is find(f"tl.standard.{name}"))
    operation = next(known, None)

    def whole_arrays(left: Parts, right: Parts) -> Parts:
        assert operation
        x, y = (numbers(handle_of(side[0], dtypes[0])) for side in (left, right))
        return [rounded(operation(x, y), dtypes[0]).data]

    def element_by_element(left: Parts, right: Parts) -> Parts:
        """Combines one pair at a time, since the function may branch on its operands."""
        if not left[0].size:
            return left
        reduction = find("ReduceOps")(0, function, False)
        pairs = [
            reduction.to_tensor(np.stack([x, y]), dtype)
            for x, y, dtype in zip(left, right, dtypes, strict=True)
        ]
        return [each.handle.data for each in reduction.generic_reduce(pairs)]

    return whole_arrays if operation else element_by_element


PATCHES = [Patch("ReduceOps.apply_impl", _reduce), Patch("ScanOps.apply_impl", _scan)]
USES = [
    "ReduceOps.generic_reduce",
    "ReduceOps.to_tensor",
    "ScanOps.to_tensor",
    *(f"tl.standard.{name}" for name in _WHOLE_ARRAYS),
]
