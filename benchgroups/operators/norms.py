"""RMSNorm over the last dimension, alone and fused with the residual addition before it."""

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from orchestrator import Context, benchmark

from ._baselines import against_formula

EPSILON = 1e-6
ACTIVATIONS: dict[str, Any] = {
    "params": {"rows": [1024, 16384], "hidden": [4096], "dtype": [torch.bfloat16]},
    "cpu_params": {"rows": 64},
    "check_params": {"rows": 5, "hidden": 300},
}


@triton.jit
def rms_norm_kernel(x, residual, weight, out, epsilon, hidden, WIDTH: tl.constexpr):
    """One block a row. `residual` is None, or is added to `x` and overwritten with the sum."""
    column = tl.arange(0, WIDTH)
    offsets = tl.program_id(0).to(tl.int64) * hidden + column
    inside = column < hidden
    values = tl.load(x + offsets, inside, other=0.0).to(tl.float32)
    if residual is not None:
        values += tl.load(residual + offsets, inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / hidden + epsilon)
    gain = tl.load(weight + column, inside).to(tl.float32)
    if residual is not None:
        tl.store(residual + offsets, values, inside)
    tl.store(out + offsets, values * scale * gain, inside)


def launch(
    x: torch.Tensor, residual: torch.Tensor | None, weight: torch.Tensor, out: torch.Tensor
) -> None:
    rows, hidden = x.shape
    width = triton.next_power_of_2(hidden)
    warps = min(max(width // 512, 1), 16)  # two 16-byte loads a thread from each 16-bit input
    rms_norm_kernel[(rows,)](x, residual, weight, out, EPSILON, hidden, width, num_warps=warps)


def normalised(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    scale = torch.rsqrt(values.square().mean(-1, keepdim=True) + EPSILON)
    return (values * scale * weight).to(weight.dtype)


@benchmark(**ACTIVATIONS)
def rms_norm(b: Context, rows: int, hidden: int, dtype: torch.dtype) -> None:
    """A row reduction and a rescaling, with the row held in registers between them."""
    x, weight = b.randn(rows, hidden, dtype=dtype), b.randn(hidden, dtype=dtype)
    out = b.output(torch.empty_like(x))
    b.work(bytes=2 * x.nbytes + weight.nbytes, flops=4 * x.numel())

    @b.timed(allocations=0)
    def kernel():
        launch(x, None, weight, out)
        return out

    against_formula(b, lambda: normalised(x.float(), weight))

    @b.baseline("torch-native")
    def native():
        return F.rms_norm(x, (hidden,), weight, EPSILON)

    @b.baseline("flashinfer", needs=["gpu", "flashinfer"], kernels="RMSNormKernel")
    def theirs():
        import flashinfer

        # A dependent launch (PDL) could start early, and count its wait as device time.
        return flashinfer.rmsnorm(x, weight, EPSILON, out=out, enable_pdl=False)


@benchmark(**ACTIVATIONS)
def fused_add_rms_norm(b: Context, rows: int, hidden: int, dtype: torch.dtype) -> None:
    """Fusion: the sum is normalised as it is written, and both results replace the inputs."""
    x, residual = b.randn(rows, hidden, dtype=dtype), b.randn(rows, hidden, dtype=dtype)
    weight = b.randn(hidden, dtype=dtype)
    b.work(bytes=4 * x.nbytes + weight.nbytes, flops=5 * x.numel())

    @b.timed(allocations=0, mutates=[x, residual])
    def kernel():
        launch(x, residual, weight, x)
        return x, residual

    def formula():
        total = x.float() + residual.float()
        return normalised(total, weight), total.to(dtype)

    against_formula(b, formula)

    @b.baseline("torch-native")
    def native():
        total = x + residual
        return F.rms_norm(total, (hidden,), weight, EPSILON), total

    @b.baseline(
        "flashinfer",
        needs=["gpu", "flashinfer"],
        mutates=[x, residual],
        kernels="FusedAddRMSNormKernel",
    )
    def theirs():
        import flashinfer

        flashinfer.fused_add_rmsnorm(x, residual, weight, EPSILON, enable_pdl=False)
        return x, residual
