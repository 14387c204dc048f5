"""A loop that keeps 64 values alive in each thread, under a cap on the thread's registers."""

import torch
import triton
import triton.language as tl

from orchestrator import Context, benchmark

WARPS = 4
BLOCK = WARPS * 32 * 64  # 64 values for each thread
ROUNDS = 256
RATE = 2**-8  # so that the result still depends on the input after all the rounds


@triton.jit
def relax_kernel(x, out, rate, rounds, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + offsets)
    kept = 1 - rate
    for _ in range(rounds):
        value = value * kept + rate
    tl.store(out + offsets, value)


@benchmark(params={"registers": [32, 128], "blocks": [1024]}, cpu_params={"blocks": 2}, processes=1)
def register_spills(b: Context, registers: int, blocks: int) -> None:
    """What does not fit goes to local memory and back in every round. See the spill_bytes count."""
    x = b.randn(blocks, BLOCK)
    out = b.output(torch.empty_like(x))
    b.work(bytes=2 * x.nbytes, flops=2 * ROUNDS * x.numel())

    @b.timed(allocations=0)
    def kernel():
        relax_kernel[(blocks,)](x, out, RATE, ROUNDS, BLOCK, num_warps=WARPS, maxnreg=registers)
        return out

    @b.reference
    def expected():
        return 1 + (x - 1) * (1 - RATE) ** ROUNDS
