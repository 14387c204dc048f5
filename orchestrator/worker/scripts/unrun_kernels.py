"""Lets a script go on with no GPU, where its Triton kernels are compiled and write nothing."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from orchestrator.worker import user_code
from orchestrator.worker.checks import fresh_memory
from orchestrator.worker.compat import no_gpu
from orchestrator.worker.loading import imports

_LARGEST_DRAWN = 2**20  # elements

waived_checks = False


def install(pretends_gpu: bool) -> None:
    fresh_memory.is_pointless = pretends_gpu
    imports.after("torch", functools.partial(_set_up_torch, pretends_gpu))
    imports.after("triton.testing", lambda testing: _waive(testing, "assert_close", None))


def _set_up_torch(pretends_gpu: bool, torch: Any) -> None:
    for owner, name, answer in (
        (torch, "allclose", True),
        (torch, "equal", True),
        (torch.testing, "assert_close", None),
    ):
        _waive(owner, name, answer)
    for name in ("randn", "rand", "randn_like", "rand_like") if pretends_gpu else ():
        empty = torch.empty_like if name.endswith("like") else torch.empty
        setattr(torch, name, _undrawn_if_large(getattr(torch, name), empty))


def _waive(owner: Any, name: str, answer: Any) -> None:
    check = getattr(owner, name)

    @functools.wraps(check)
    def waived(*arguments: Any, **named: Any) -> Any:
        global waived_checks
        if not no_gpu.launches or user_code.nearest(caller := sys._getframe(1)) is not caller:
            return check(*arguments, **named)
        waived_checks = True
        return answer

    setattr(owner, name, waived)


def _undrawn_if_large(draw: Callable[..., Any], empty: Callable[..., Any]) -> Callable[..., Any]:
    """Nothing is timed or checked, and a CPU takes seconds to draw what a GPU would hold."""

    @functools.wraps(draw)
    def drawn(*arguments: Any, **named: Any) -> Any:
        is_like = draw.__name__.endswith("like")
        if "out" not in named and (is_like or "cuda" in str(named.get("device"))):
            tensor = empty(*arguments, **{k: v for k, v in named.items() if k != "generator"})
            if tensor.numel() > _LARGEST_DRAWN:
                return tensor
        return draw(*arguments, **named)

    return drawn
