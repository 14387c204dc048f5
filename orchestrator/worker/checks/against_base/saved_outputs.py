"""Carries BASE's outputs to NEW's worker in a file."""

import ctypes
import pickle
import sys
from typing import Any

from orchestrator.worker import values


def write(file: str, outputs: object) -> None:
    with open(file, "wb") as saved:
        _Pickler(saved, protocol=5).dump(outputs)


def read(file: str) -> Any:
    with open(file, "rb") as saved:
        return pickle.load(saved)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Pickles a tensor, which is never an empty one, as its bytes.

        torch's own way copies them twice more, and cannot unpickle newer dtypes like float8.
        """
        if not values.is_tensor(value) or value.is_quantized:
            return NotImplemented
        flat = values.dense(value).contiguous().as_strided((value.numel(),), (1,))
        on_host = flat.view(sys.modules["torch"].uint8).cpu()
        # Not through numpy, which the benchmark's environment may lack.
        raw: Any = (ctypes.c_ubyte * len(on_host)).from_address(on_host.data_ptr())
        raw.owner = on_host  # keeps that memory alive
        return _tensor, (pickle.PickleBuffer(raw), value.dtype, tuple(value.shape), value.device)


def _tensor(raw: bytearray, dtype: Any, shape: tuple[int, ...], device: Any) -> Any:
    torch = sys.modules["torch"]
    return torch.frombuffer(raw, dtype=torch.uint8).to(device).view(dtype).view(shape)
