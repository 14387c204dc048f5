"""Lets a script go on with no GPU, where its Triton kernels are compiled and write nothing."""

import functools
from collections.abc import Callable
from typing import Any

from orchestrator.worker.checks import fresh_memory
from orchestrator.worker.compat import no_gpu_comparisons, wide_products
from orchestrator.worker.loading import imports

_LARGEST_DRAWN = 2**20  # elements


def install(pretends_gpu: bool) -> None:
    fresh_memory.is_pointless = pretends_gpu
    imports.after("torch", functools.partial(_set_up_torch, pretends_gpu))
    no_gpu_comparisons.waive()


def _set_up_torch(pretends_gpu: bool, torch: Any) -> None:
    if pretends_gpu:
        wide_products.install(torch)
    for name in ("randn", "rand", "randn_like", "rand_like") if pretends_gpu else ():
        empty = torch.empty_like if name.endswith("like") else torch.empty
        setattr(torch, name, _undrawn_if_large(getattr(torch, name), empty))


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
