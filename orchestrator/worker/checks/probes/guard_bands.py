"""Lays bands of known bytes around tensors, to catch a store just outside one.

That is done for a run of the body of its own, so what is timed keeps its addresses and allocations.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.protocol.findings import GuardBands, Overrun
from orchestrator.worker import compilers, devices, error_reports, user_code
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.compat.wrapping import wrapped
from orchestrator.worker.compilers import launches
from orchestrator.worker.instance import Instance

_BAND = 4096  # bytes, which keeps any alignment
# Temporaries are all held until the call is over, so only so many get bands.
_MOST_BYTES = 2**31
_MOST_TENSORS = 512
_FACTORIES = ("empty", "empty_like", "empty_strided", "zeros", "zeros_like", "full", "full_like")
_METHODS = ("new_empty", "new_zeros", "new_full")


def probe(checker: Checker, instance: Instance) -> GuardBands | None:
    """Runs the body and one call among bands, and returns the bands that were written to."""
    if instance.tag is not None or instance.is_only_compiled or "torch" not in sys.modules:
        return None
    # Compiled code would be compiled again, and a rank that raised would leave the others waiting.
    if compilers.has_made_graphs() or instance.runtime.world_size > 1:
        return None
    bands = _Bands()
    try:
        with bands.laid(), launches.recorded() as kernels:
            own = checker.instance(None)
            own.prelude()
            own.call()
            devices.synchronize()
    except (Exception, Skip) as error:  # such as a resize, which a tensor in bands does not allow
        devices.synchronize()  # raises again if the device has faulted
        return GuardBands(why_not=error_reports.first_line(error, 120))
    return GuardBands(tuple(bands.overruns()), tuple(kernels.values()))


class _Bands:
    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        self._empty = self._torch.empty
        self._blocks: list[tuple[Any, int, str, str]] = []  # with filler, description and place
        self._bytes = 0

    @contextlib.contextmanager
    def laid(self) -> Iterator[None]:
        """Within this context, torch's factories put bands around the tensors that they make."""
        with contextlib.ExitStack() as stack:
            for owner, names in ((self._torch, _FACTORIES), (self._torch.Tensor, _METHODS)):
                for name in names:
                    keeps_values = "empty" not in name
                    make = functools.partial(self._make, keeps_values)
                    stack.enter_context(wrapped(owner, name, make))
            yield

    def overruns(self) -> Iterator[Overrun]:
        for block, filler, tensor, place in self._blocks:
            for band, is_past_end in ((block[-_BAND:], True), (block[:_BAND], False)):
                if changed := int((band != filler).sum()):
                    yield Overrun(tensor, place, is_past_end, changed)

    def _make(
        self, keeps_values: bool, factory: Callable[..., Any], *given: Any, **named: Any
    ) -> Any:
        torch, plain = self._torch, factory(*given, **named)
        is_plain = type(plain) is torch.Tensor and plain.layout == torch.strided
        if not is_plain or plain.is_meta or named.keys() & {"out", "pin_memory"}:
            return plain
        size = plain.untyped_storage().nbytes()
        if not size or self._bytes + size > _MOST_BYTES or len(self._blocks) >= _MOST_TENSORS:
            return plain
        self._bytes += size
        block = self._empty(size + 2 * _BAND, dtype=torch.uint8, device=plain.device)
        filler = 0xF0 + len(self._blocks) % 15  # so that a copy from one band to another shows
        block[:_BAND] = block[-_BAND:] = filler
        inner = block.untyped_storage()[_BAND : _BAND + size]
        banded = self._empty(0, dtype=plain.dtype, device=plain.device)
        banded.set_(inner, 0, plain.shape, plain.stride())
        if keeps_values:
            banded.copy_(plain.detach())
        tensor = f"{str(plain.dtype).removeprefix('torch.')} tensor of shape {tuple(plain.shape)}"
        self._blocks.append((block, filler, tensor, user_code.place(sys._getframe())))
        return banded.requires_grad_(plain.requires_grad)
