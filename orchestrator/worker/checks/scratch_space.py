"""Tells the tensors that a call writes for its own use from those that it writes for its caller.

A tensor is scratch space if the call reads it back after its last write: whatever matters in it
then shows in the other outputs. So is a buffer of raw bytes, which only a kernel can make sense of.
"""

import sys
from collections.abc import Callable
from typing import Any

from orchestrator.worker import values
from orchestrator.worker.compat import observed_operations


def find(call: Callable[[], dict[str, Any]], has_result: bool) -> dict[str, str]:
    """Gives the reason for each such tensor. `call` makes the call, and returns what it wrote."""
    if not (torch := sys.modules.get("torch")):
        return {}
    is_read_back: dict[int, bool] = {}  # by the address of each tensor that has been written

    def observe(read: list[Any], written: list[Any]) -> None:
        for address in is_read_back.keys() & map(values.address, read):
            is_read_back[address] = True
        is_read_back.update(dict.fromkeys(map(values.address, written), False))

    with observed_operations.observing(observe):
        written = call()
    found = {}
    for name, tensor in written.items():
        if not values.is_tensor(tensor):
            continue
        if is_read_back.get(values.address(tensor)):
            found[name] = "the call reads it back, so it is scratch space"
        elif has_result and tensor.dim() == 1 and tensor.dtype in (torch.uint8, torch.int8):
            found[name] = "it is a workspace of raw bytes"
        elif has_result and tensor.requires_grad and type(tensor) is not torch.nn.Parameter:
            # As a fused loss does, which keeps the gradient in the logits.
            found[name] = "it is an input of autograd's that the call overwrites"
    return found if has_result or len(found) < len(written) else {}
