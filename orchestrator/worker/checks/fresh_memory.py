"""Fills memory that is about to be allocated with NaN bytes.

Otherwise torch.empty can hand a kernel the block that held the reference's result a moment ago,
and a kernel that writes nothing looks right.
"""

import contextlib
import ctypes
import sys
from collections.abc import Iterator

from orchestrator.worker import devices

_M_PERTURB = -6  # from glibc's malloc.h
_FILL_WITH_FF = 0x100  # glibc fills new blocks with the complement of this value's low byte

_is_disabled = False


def disable() -> None:
    """Stops all poisoning, for a script whose kernels are not run and whose tensors are huge."""
    global _is_disabled
    _is_disabled = True


@contextlib.contextmanager
def poisoned(on_gpu: bool = True) -> Iterator[None]:
    """Within this context new host memory is NaN bytes, and with `on_gpu` so is the GPU's."""
    if _is_disabled or ("torch" not in sys.modules and "numpy" not in sys.modules):
        yield
        return
    if on_gpu:
        devices.current.poison_free_memory()
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_PERTURB, _FILL_WITH_FF)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)
