"""A forward and a backward pass through some of Liger's layers."""

from collections.abc import Callable
from typing import Any

import torch
from liger_kernel import transformers as liger

WIDTH = 64
# The class, its arguments, and the shapes of its inputs.
LAYERS: dict[str, tuple[Any, tuple[Any, ...], list[tuple[int, ...]]]] = {
    "softmax": (liger.LigerSoftmax, (), [(8, WIDTH)]),
    "rms_norm": (liger.LigerRMSNorm, (WIDTH,), [(8, WIDTH)]),
    "relu_squared": (liger.LigerReLUSquared, (), [(8, WIDTH)]),
    "layer_norm": (liger.LigerLayerNorm, (WIDTH,), [(8, WIDTH)]),
    "fused_add_rms_norm": (liger.LigerFusedAddRMSNorm, (WIDTH,), [(8, WIDTH), (8, WIDTH)]),
    "poly_norm": (liger.LigerPolyNorm, (), [(8, WIDTH)]),
    "kl_div": (liger.LigerKLDIVLoss, (), [(8, WIDTH), (8, WIDTH)]),
    "tvd": (liger.LigerTVDLoss, (), [(8, WIDTH), (8, WIDTH)]),
}


def set_up(name: str) -> Callable[[], Any]:
    kind, arguments, shapes = LAYERS[name]
    layer = kind(*arguments)
    inputs = [torch.rand(shape, requires_grad=True) for shape in shapes]

    def step() -> Any:
        result = layer(*inputs)
        first = result[0] if isinstance(result, tuple) else result
        return first.detach(), torch.autograd.grad(first, inputs[0], torch.ones_like(first))

    return step
