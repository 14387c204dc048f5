"""Kernels of flash-linear-attention, which must be installed."""

import torch
import torch.nn.functional as F
from fla.modules.activations import logsigmoid, swiglu, swish
from fla.modules.fused_cross_entropy import cross_entropy_loss
from fla.modules.l2norm import l2norm
from fla.modules.layernorm import layer_norm, rms_norm
from fla.ops.gla import fused_recurrent_gla
from fla.ops.hgrn import fused_recurrent_hgrn

from orchestrator import benchmark

from ._steps import BF16, both_passes

ROWS, WIDTH = 256, 1000


@benchmark
def l2_norm(b):
    both_passes(
        b,
        l2norm,
        lambda x: x * (x.square().sum(-1, True) + 1e-6).rsqrt(),
        b.randn(ROWS, WIDTH, dtype=BF16),
    )


@benchmark
def fla_rms_norm(b):
    both_passes(
        b,
        lambda x, w: rms_norm(x, w, None, eps=1e-5),
        lambda x, w: F.rms_norm(x, (WIDTH,), w, 1e-5),
        b.randn(ROWS, WIDTH, dtype=BF16),
        b.randn(WIDTH, dtype=BF16),
    )


@benchmark
def fla_layer_norm(b):
    both_passes(
        b,
        lambda x, w, bias: layer_norm(x, w, bias, eps=1e-5),
        lambda x, w, bias: F.layer_norm(x, (WIDTH,), w, bias, 1e-5),
        *(b.randn(*shape, dtype=BF16) for shape in ((ROWS, WIDTH), (WIDTH,), (WIDTH,))),
    )


@benchmark(params={"name": ["swish", "logsigmoid"]})
def activation(b, name):
    kernel, formula = {"swish": (swish, F.silu), "logsigmoid": (logsigmoid, F.logsigmoid)}[name]
    both_passes(b, kernel, formula, b.randn(ROWS, WIDTH, dtype=BF16))


@benchmark
def fla_swiglu(b):
    both_passes(
        b, swiglu, lambda x, y: F.silu(x) * y, *(b.randn(ROWS, WIDTH, dtype=BF16) for _ in range(2))
    )


@benchmark
def fla_cross_entropy(b):
    labels = b.input(torch.randint(8000, (ROWS,), device=b.device))
    both_passes(
        b,
        lambda x: cross_entropy_loss(x, labels)[0],
        lambda x: F.cross_entropy(x, labels, reduction="none"),
        b.randn(ROWS, 8000, dtype=BF16),
    )


@benchmark
def recurrent_hgrn(b):
    def formula(x, gate):
        states = [torch.zeros_like(x[:, 0])]
        for step in range(x.shape[1]):
            states.append(gate[:, step].exp() * states[-1] + x[:, step])
        return torch.stack(states[1:], 1)

    x, gate = b.randn(2, 40, 128, dtype=BF16), F.logsigmoid(b.randn(2, 40, 128, dtype=BF16))
    both_passes(b, lambda x, gate: fused_recurrent_hgrn(x, gate)[0], formula, x, gate)


@benchmark
def recurrent_gla(b):
    def formula(q, k, v, gate):
        state, outputs = q.new_zeros(2, 2, 64, 64), []
        for step in range(q.shape[1]):
            state = (
                state * gate[:, step, ..., None].exp() + k[:, step, ..., None] * v[:, step, :, None]
            )
            outputs.append((q[:, step, ..., None] * state).sum(-2) / 8)
        return torch.stack(outputs, 1)

    q, k, v, gate = (b.randn(2, 24, 2, 64, dtype=BF16) for _ in range(4))
    both_passes(
        b, lambda *given: fused_recurrent_gla(*given)[0], formula, q, k, v, F.logsigmoid(gate) / 16
    )
