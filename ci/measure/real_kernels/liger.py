"""Kernels of Liger-Kernel, which must be installed."""

import torch
import torch.nn.functional as F
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction
from liger_kernel.ops.geglu import LigerGELUMulFunction
from liger_kernel.ops.group_norm import LigerGroupNormFunction
from liger_kernel.ops.kl_div import LigerKLDivLossFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.softmax import LigerSoftmaxFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

from orchestrator import benchmark

from ._steps import BF16, both_passes

ROWS, WIDTH = 256, 2000


@benchmark
def softmax(b):
    both_passes(
        b, LigerSoftmaxFunction.apply, lambda x: x.softmax(-1), b.randn(ROWS, WIDTH, dtype=BF16)
    )


@benchmark
def rms_norm(b):
    both_passes(
        b,
        lambda x, w: LigerRMSNormFunction.apply(x, w, 1e-6),
        lambda x, w: F.rms_norm(x, (WIDTH,), w, 1e-6),
        b.randn(ROWS, WIDTH, dtype=BF16),
        b.randn(WIDTH, dtype=BF16),
    )


@benchmark
def layer_norm(b):
    both_passes(
        b,
        lambda x, w, bias: LigerLayerNormFunction.apply(x, w, bias, 1e-5),
        lambda x, w, bias: F.layer_norm(x, (WIDTH,), w, bias, 1e-5),
        *(b.randn(*shape, dtype=BF16) for shape in ((ROWS, WIDTH), (WIDTH,), (WIDTH,))),
    )


@benchmark
def group_norm(b):
    both_passes(
        b,
        lambda x, w, bias: LigerGroupNormFunction.apply(x, w, bias, 64, 8, 1e-5),
        lambda x, w, bias: F.group_norm(x, 8, w, bias, 1e-5),
        *(b.randn(*shape) for shape in ((16, 64, 500), (64,), (64,))),
    )


@benchmark
def swiglu(b):
    inputs = (b.randn(ROWS, WIDTH, dtype=BF16) for _ in range(2))
    both_passes(b, LigerSiLUMulFunction.apply, lambda x, y: F.silu(x) * y, *inputs)


@benchmark
def geglu(b):
    inputs = (b.randn(ROWS, WIDTH, dtype=BF16) for _ in range(2))
    both_passes(
        b, LigerGELUMulFunction.apply, lambda x, y: F.gelu(x, approximate="tanh") * y, *inputs
    )


@benchmark
def cross_entropy(b):
    labels = b.input(torch.randint(8000, (ROWS,), device=b.device))
    both_passes(
        b,
        lambda x: LigerCrossEntropyFunction.apply(x, labels, None)[0],
        lambda x: F.cross_entropy(x, labels),
        b.randn(ROWS, 8000, dtype=BF16),
    )


@benchmark
def fused_linear_cross_entropy(b):
    labels = b.input(torch.randint(8000, (ROWS,), device=b.device))
    both_passes(
        b,
        lambda x, w: LigerFusedLinearCrossEntropyFunction.apply(x, w, labels)[0],
        lambda x, w: F.cross_entropy(x @ w.T, labels),
        b.randn(ROWS, 512, dtype=BF16),
        b.randn(8000, 512, dtype=BF16) / 512**0.5,
    )


@benchmark
def kl_divergence(b):
    target = b.randn(ROWS, WIDTH, stress=False).softmax(-1)
    both_passes(
        b,
        lambda x: LigerKLDivLossFunction.apply(x, target, "batchmean"),
        lambda x: F.kl_div(x, target, reduction="batchmean"),
        b.randn(ROWS, WIDTH).log_softmax(-1),
    )
