"""The arithmetic ceilings: a large matrix product in each precision, by Triton and by cuBLAS."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from orchestrator import Context, benchmark

from ._card import require_capability


class Precision(NamedTuple):
    operands: torch.dtype
    result: torch.dtype
    capability: tuple[int, int]
    tile: tuple[int, int, int]  # height, width, and depth of a step along the sum
    size: int
    products: int  # enough to keep a Hopper card busy for a tenth of a second
    rtol: float | None = None


PRECISIONS = {
    "fp16": Precision(torch.float16, torch.float16, (7, 0), (128, 256, 64), 8192, 64),
    "bf16": Precision(torch.bfloat16, torch.bfloat16, (8, 0), (128, 256, 64), 8192, 64),
    # tf32 keeps ten bits of each operand, and Hopper sums fp8 products in fewer bits than float32.
    "tf32": Precision(torch.float32, torch.float32, (8, 0), (128, 256, 32), 8192, 32, 0.01),
    "fp32": Precision(torch.float32, torch.float32, (7, 0), (128, 128, 16), 4096, 32),
    "fp8": Precision(torch.float8_e4m3fn, torch.bfloat16, (8, 9), (128, 256, 128), 8192, 128, 0.1),
}
BURSTS = [{"precision": name, "size": each.size} for name, each in PRECISIONS.items()]


@triton.jit
def gemm_kernel(
    x,
    y,
    out,
    SIZE: tl.constexpr,
    Y_DOWN: tl.constexpr,
    Y_ACROSS: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    FLOAT32_AS: tl.constexpr,
):
    # Bands of eight rows of tiles, so that blocks that run together share operands in L2.
    down, across = SIZE // HEIGHT, SIZE // WIDTH
    tile = tl.program_id(0)
    tile_row, tile_column = tl.swizzle2d(tile // across, tile % across, down, across, 8)
    row = tile_row.to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    column = tile_column.to(tl.int64) * WIDTH + tl.arange(0, WIDTH)[None, :]
    inner = tl.arange(0, DEPTH)
    left = x + row * SIZE + inner[None, :]
    right = y + inner[:, None] * Y_DOWN + column * Y_ACROSS
    total = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for _ in range(SIZE // DEPTH):
        total = tl.dot(tl.load(left), tl.load(right), total, input_precision=FLOAT32_AS)
        left += DEPTH
        right += DEPTH * Y_DOWN
    tl.store(out + row * SIZE + column, total)


def gemm(b: Context, precision: str, size: int, products: int) -> None:
    chosen = PRECISIONS[precision]
    require_capability(b, chosen.capability, precision)
    height, width, _ = chosen.tile
    if size % width:
        b.skip(f"the kernel has no masks, so the size must be a multiple of {width}")
    x, y = b.randn(size, size, dtype=chosen.operands), b.randn(size, size, dtype=chosen.operands)
    if precision in ("tf32", "fp8"):  # tensor cores take these only with the sum's axis contiguous
        y = y.t()
    out = b.output(torch.empty(size, size, dtype=chosen.result, device=b.device))
    one = torch.ones((), device=b.device)
    grid = (size // height * (size // width),)
    constants = (size, *y.stride(), *chosen.tile, "ieee" if precision == "fp32" else "tf32")
    b.work(flops=2 * size**3 * products)

    @b.timed(allocations=0)
    def kernel():
        for _ in range(products):
            gemm_kernel[grid](x, y, out, *constants, num_warps=8, num_stages=3)
        return out

    @b.reference(rtol=chosen.rtol)
    def expected():
        return (x.float() @ y.float()).to(chosen.result)

    def cublas():
        flags = torch.backends.cuda.matmul
        before, flags.allow_tf32 = flags.allow_tf32, precision == "tf32"
        for _ in range(products):
            if precision == "fp8":
                torch._scaled_mm(x, y, one, one, out_dtype=out.dtype, use_fast_accum=True, out=out)
            else:
                torch.mm(x, y, out=out)
        flags.allow_tf32 = before
        return out

    if b.device.type == "cuda":
        b.baseline("cublas")(cublas)


@benchmark(params=BURSTS, cpu_params={"size": 256}, processes=2)
def gemm_burst(b: Context, precision: str, size: int) -> None:
    """One product a call. The harness rests the card between calls, so it keeps its top clock."""
    gemm(b, precision, size, products=1)


@benchmark(
    params=[each | {"products": PRECISIONS[str(each["precision"])].products} for each in BURSTS],
    needs="gpu",
    warmup=2,
    samples=3,
    processes=1,
)
def gemm_sustained(b: Context, precision: str, size: int, products: int) -> None:
    """Calls so long that the card gets no rest, and falls to the clock that its power allows."""
    gemm(b, precision, size, products)
