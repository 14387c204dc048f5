"""Saves and restores torch's modes for gradients, inference and autocast."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple


class GradModes(NamedTuple):
    has_grad: bool = True
    is_inference: bool = False
    cpu_autocast: Any = None  # the dtype, if it is on
    cuda_autocast: Any = None

    @staticmethod
    def now() -> "GradModes":
        if not (torch := sys.modules.get("torch")):
            return GradModes()
        cpu, cuda = (
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
            for device in ("cpu", "cuda")
        )
        return GradModes(torch.is_grad_enabled(), torch.is_inference_mode_enabled(), cpu, cuda)

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Puts torch in these modes inside the block."""
        torch: Any = sys.modules.get("torch")
        now = GradModes.now()
        with contextlib.ExitStack() as stack:
            if (self.has_grad, self.is_inference) != (now.has_grad, now.is_inference):
                stack.enter_context(torch.inference_mode(self.is_inference))
                stack.enter_context(torch.set_grad_enabled(self.has_grad))
            for device, dtype, current in (
                ("cpu", self.cpu_autocast, now.cpu_autocast),
                ("cuda", self.cuda_autocast, now.cuda_autocast),
            ):
                if dtype != current:
                    stack.enter_context(torch.autocast(device, dtype, enabled=dtype is not None))
            yield
