"""Fills `torch.empty` integers with ones, where kernels are compiled and write nothing.

A launcher may read a kernel's result back as a size or an index. Whatever was in the memory would
make it fail at random, or launch differently on each side. With zeros it would skip its launches.
"""

import ctypes
import sys
from typing import Any

_MOST_BYTES = 2**25  # malloc takes anything larger from the system, as zeros


def fill(torch: Any, tensor: Any) -> None:
    """Writes ones into a tensor of integers. It uses no torch op, which would count as a call's."""
    if torch.compiler.is_compiling() or type(tensor) is not torch.Tensor:
        return
    is_integer = not (tensor.is_floating_point() or tensor.is_complex())
    if is_integer and tensor.is_cpu and tensor.layout == torch.strided:
        storage, size = tensor.untyped_storage(), tensor.element_size()
        if storage.nbytes() <= _MOST_BYTES:
            ones = (1).to_bytes(size, sys.byteorder) * (storage.nbytes() // size)
            ctypes.memmove(storage.data_ptr(), ones, len(ones))
