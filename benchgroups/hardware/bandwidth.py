"""How fast DRAM and the L2 cache deliver data to a kernel that does nothing else."""

import torch
import triton
import triton.language as tl

from orchestrator import Context, benchmark

BLOCK = 1024
CHUNK = 8192  # the elements that one block sums
SCALE = 3.0
ARRAYS = {"copy": 2, "read": 1, "write": 1, "triad": 3}  # how many each operation touches


@triton.jit
def stream_kernel(x, y, out, scale, OPERATION: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    if OPERATION == "write":
        value = tl.zeros((BLOCK,), tl.float32) + scale
    elif OPERATION == "copy":
        value = tl.load(x + offsets)
    else:
        value = tl.load(x + offsets) + scale * tl.load(y + offsets)
    tl.store(out + offsets, value)


@triton.jit(do_not_specialize=["chunks"])
def read_kernel(x, sums, chunks, CHUNK: tl.constexpr):
    block = tl.program_id(0)
    offsets = (block % chunks).to(tl.int64) * CHUNK + tl.arange(0, CHUNK)
    tl.store(sums + block, tl.sum(tl.load(x + offsets, cache_modifier=".cg")))  # .cg skips the L1


def read(b: Context, chunks: int, passes: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Declares a benchmark that sums each chunk `passes` times, and returns its two tensors."""
    x = b.randn(chunks, CHUNK)
    sums = b.output(torch.empty(passes * chunks, device=b.device))
    b.work(bytes=passes * x.nbytes)

    @b.timed(allocations=0)
    def kernel():
        read_kernel[(passes * chunks,)](x, sums, chunks, CHUNK, num_warps=8)
        return sums

    @b.reference
    def expected():
        return x.sum(1).repeat(passes)

    return x, sums


@benchmark(params={"operation": list(ARRAYS), "mib": [1536]}, cpu_params={"mib": 1}, processes=2)
def dram(b: Context, operation: str, mib: int) -> None:
    """One pass over arrays that together are far larger than the L2 cache."""
    chunks = mib * 2**20 // (ARRAYS[operation] * CHUNK * 4)
    if operation == "read":
        x, out = read(b, chunks, passes=1)
    else:
        out = b.output(torch.empty(chunks, CHUNK, device=b.device))
        x = out if operation == "write" else b.randn(chunks, CHUNK)
        y = b.randn(chunks, CHUNK) if operation == "triad" else x
        b.work(bytes=ARRAYS[operation] * out.nbytes)

        @b.timed(allocations=0)
        def kernel():
            stream_kernel[(out.numel() // BLOCK,)](x, y, out, SCALE, operation, BLOCK, num_warps=8)
            return out

        @b.reference
        def expected():
            if operation == "write":
                return torch.full_like(out, SCALE)
            return x + SCALE * y if operation == "triad" else x.clone()

    if b.device.type == "cuda":
        native = {
            "copy": lambda: out.copy_(x),
            "read": lambda: torch.sum(x, 1, out=out),
            "write": lambda: out.fill_(SCALE),
            "triad": lambda: torch.add(x, y, alpha=SCALE, out=out),
        }
        b.baseline("torch-native")(native[operation])


@benchmark(
    params={"kib": [mib * 1024 for mib in (4, 16, 24, 32, 48, 64, 256)], "read_mib": [2048]},
    cpu_params={"kib": 128, "read_mib": 1},
    cache="warm",
    processes=1,
)
def working_set(b: Context, kib: int, read_mib: int) -> None:
    """Reads one array over and over. The rate falls from the L2's to DRAM's as the array grows."""
    read(b, chunks=max(1, kib * 1024 // (CHUNK * 4)), passes=max(1, read_mib * 1024 // kib))
