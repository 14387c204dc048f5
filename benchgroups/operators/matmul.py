"""The product of two square matrices of 16-bit floats, accumulated in float32."""

import torch
import triton
import triton.language as tl

from orchestrator import Context, benchmark

HEIGHT, WIDTH, DEPTH = 128, 256, 64  # of a tile of the result, and of a step along the sum
BAND = 8  # rows of tiles that are visited together


@triton.jit
def matmul_kernel(
    x,
    y,
    out,
    SIZE: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    BAND: tl.constexpr,
):
    # Tiles are visited in bands of rows, so that blocks that run together share operands in L2.
    down, across = tl.cdiv(SIZE, HEIGHT), tl.cdiv(SIZE, WIDTH)
    tile = tl.program_id(0)
    tile_row, tile_column = tl.swizzle2d(tile // across, tile % across, down, across, BAND)
    row = tile_row.to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    column = tile_column * WIDTH + tl.arange(0, WIDTH)[None, :]
    inner = tl.arange(0, DEPTH)
    left = x + row * SIZE + inner[None, :]
    right = y + inner[:, None] * SIZE + column
    total = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for start in range(0, SIZE, DEPTH):
        remains = inner < SIZE - start
        left_tile = tl.load(left, (row < SIZE) & remains[None, :], other=0.0)
        right_tile = tl.load(right, remains[:, None] & (column < SIZE), other=0.0)
        total = tl.dot(left_tile, right_tile, total)
        left += DEPTH
        right += DEPTH * SIZE
    tl.store(out + row * SIZE + column, total, (row < SIZE) & (column < SIZE))


@benchmark(
    params={"size": [4096], "dtype": [torch.bfloat16]},
    cpu_params={"size": 256},
    check_params={"size": 300},
)
def matmul(b: Context, size: int, dtype: torch.dtype) -> None:
    """Tensor cores, fed by a pipeline of three tiles in shared memory."""
    x, y = b.randn(size, size, dtype=dtype), b.randn(size, size, dtype=dtype)
    out = b.output(torch.empty_like(x))
    grid = (triton.cdiv(size, HEIGHT) * triton.cdiv(size, WIDTH),)
    b.work(bytes=3 * x.nbytes, flops=2 * size**3)

    @b.timed(allocations=0)
    def kernel():
        matmul_kernel[grid](x, y, out, size, HEIGHT, WIDTH, DEPTH, BAND, num_warps=8, num_stages=3)
        return out

    @b.reference
    def expected():
        return (x.float() @ y.float()).to(dtype)

    # Inductor is no baseline here: by default it hands a lone product to this same routine.
    @b.baseline("torch-native")
    def native():
        return torch.mm(x, y, out=out)
