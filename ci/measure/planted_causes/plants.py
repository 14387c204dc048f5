"""Regressions of different kinds. The first explanation of each must match its docstring."""

import copy
import time

import torch
import triton
import triton.language as tl
from _variant import AFTER

from orchestrator import benchmark

ROWS, WIDTH = 4096, 2048


def scale_rows(x, out, n, W: tl.constexpr, VARIANT: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, W)
    inside = tl.arange(0, W) < n
    values = tl.load(x + at, inside).to(tl.float32)
    tl.store(out + at, values * 2, inside)


usual, unspecialised = triton.jit(scale_rows), triton.jit(do_not_specialize=["n"])(scale_rows)


def doubled(b, kernel=usual, offset=0, width=WIDTH, **options):
    x = b.randn(ROWS * WIDTH + 16, dtype=torch.bfloat16)[offset : offset + ROWS * WIDTH]
    out = b.output(torch.empty_like(x))
    b.timed(lambda: (kernel[(ROWS,)](x, out, WIDTH, width, 0, **options), out)[1])
    b.reference(lambda: x * 2)


@benchmark
def lost_specialisation(b):
    """n lost its divisibility"""
    doubled(b, unspecialised if AFTER else usual)


@benchmark
def misaligned_pointer(b):
    """x lost its divisibility"""
    doubled(b, offset=int(AFTER))


@benchmark
def more_warps(b):
    """num_warps 4 -> 32"""
    doubled(b, num_warps=32 if AFTER else 4)


@benchmark
def wider_block(b):
    """W 2048 -> 32768"""
    doubled(b, width=32768 if AFTER else WIDTH)


@triton.jit
def product(x, y, out, N: tl.constexpr, PRECISION: tl.constexpr):
    row = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    column = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    inner, total = tl.arange(0, 32), tl.zeros((64, 64), tl.float32)
    for start in range(0, N, 32):
        left = tl.load(x + row * N + start + inner[None, :])
        right = tl.load(y + (start + inner[:, None]) * N + column)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(out + row * N + column, total)


def multiplied(b, dtype=torch.float16, precision="tf32", **options):
    x, y = b.randn(1024, 1024, dtype=dtype), b.randn(1024, 1024, dtype=dtype)
    out = b.output(torch.empty_like(x))
    b.timed(lambda: (product[(16, 16)](x, y, out, 1024, precision, **options), out)[1])
    b.reference(rtol=0.02)(lambda: x @ y)


@benchmark
def no_pipeline(b):
    """num_stages 4 -> 1"""
    multiplied(b, num_stages=1 if AFTER else 4)


@benchmark
def no_tensor_cores(b):
    """tensor core instructions [0-9]+ -> 0"""
    multiplied(b, torch.float32, "ieee" if AFTER else "tf32")


@benchmark
def spills(b):
    """spill_bytes [0-9]+ -> [0-9]+"""
    multiplied(b, torch.float32, "ieee", maxnreg=32 if AFTER else None)


@triton.jit
def wave_in_float32(x, out):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.exp(tl.sin(tl.load(x + at))))


@triton.jit
def wave_in_float64(x, out):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.exp(tl.sin(tl.load(x + at).to(tl.float64))))


@benchmark
def float64_arithmetic(b):
    """float64 instructions [0-9]+ -> [0-9]+"""
    x, kernel = b.randn(2**22), wave_in_float64 if AFTER else wave_in_float32
    out = b.output(torch.empty_like(x))
    b.timed(lambda: (kernel[(2**12,)](x, out), out)[1])
    b.reference(lambda: x.sin().exp())


@triton.autotune(
    [triton.Config({"B": size}) for size in ((16, 32) if AFTER else (16, 32, 2048))], []
)
@triton.jit
def tuned(x, out, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + at, tl.load(x + at) + 1)


@benchmark
def lost_config(b):
    """B 2048 -> 32"""
    x = b.randn(2**22)
    out = b.output(torch.empty_like(x))
    b.timed(lambda: (tuned[lambda meta: (2**22 // meta["B"],)](x, out), out)[1])
    b.reference(lambda: x + 1)


@benchmark
def needless_copy(b):
    """new (kernel|op) .*aten::(contiguous|clone) at .*plants.py:[0-9]+"""
    x = b.randn(2048, 2048).T
    b.timed(lambda: (x.contiguous() if AFTER else x).sum())
    b.reference(lambda: x.sum())


@benchmark
def needless_zeroing(b):
    """new (kernel|op) .*aten::zeros_like at .*plants.py:[0-9]+"""
    x = b.randn(2**22)
    b.timed(lambda: torch.mul(x, 2, out=(torch.zeros_like if AFTER else torch.empty_like)(x)))
    b.reference(lambda: x * 2)


@benchmark
def launched_in_pieces(b):
    """calls 1 -> 16"""
    x = b.randn(2**20)
    out = b.output(torch.empty_like(x))
    pieces = list(zip(*(each.chunk(16 if AFTER else 1) for each in (x, out)), strict=True))
    b.timed(lambda: ([torch.neg(piece, out=target) for piece, target in pieces], out)[1])
    b.reference(lambda: -x)


@benchmark
def larger_product(b):
    """aten::(mm|matmul)"""
    x, y = b.randn(2048 if AFTER else 256, 512), b.randn(512, 512)
    b.timed(lambda: (x @ y)[:256])
    b.reference(lambda: x[:256] @ y)


@benchmark
def compiled_does_more(b):
    """kernel triton_.*sin|new op|function"""
    x = b.randn(2**22)

    def formula(x):
        for _ in range(24 if AFTER else 1):
            x = x.sin()
        return x

    compiled = torch.compile(formula)
    b.timed(lambda: compiled(x))
    b.reference(lambda: formula(x))


def validate(shapes):
    for _ in range(400 if AFTER else 1):
        assert all(size > 0 for size in shapes)


@benchmark(measure="launch")
def slower_wrapper(b):
    """validate|genexpr"""
    x = b.randn(64)
    b.timed(lambda: (validate(x.shape), x + 1)[1])
    b.reference(lambda: x + 1)


@benchmark(measure="launch")
def copied_settings(b):
    """deepcopy, called by .* at .*plants.py:[0-9]+"""
    x, settings = b.randn(64), {str(number): [number] for number in range(50)}
    b.timed(lambda: (copy.deepcopy(settings) if AFTER else None, x + 1)[1])
    b.reference(lambda: x + 1)


@benchmark(measure="launch")
def sleeps(b):
    """sleep, called by"""
    x = b.randn(64)

    @b.timed
    def call():
        if AFTER:
            time.sleep(1e-4)
        return x + 1

    b.reference(lambda: x + 1)


@benchmark(measure="launch", needs="gpu")
def hidden_sync(b):
    """syncs 0 -> 1: .*plants.py:[0-9]+"""
    x = b.randn(2**20)

    @b.timed
    def call():
        count = (x > 0).sum()
        return x * (count.item() if AFTER else count)

    b.reference(lambda: x * (x > 0).sum())


@benchmark(measure=["compile"])
def compiled_for_each_length(b):
    """compiled 3 times, for each W"""
    x = b.randn(256)
    out = b.output(torch.empty_like(x))
    b.timed(
        lambda: (
            [usual[(1,)](x, out, 256, w, 0) for w in ((256, 512, 1024) if AFTER else (256,) * 3)],
            out,
        )[1]
    )
    b.reference(lambda: x * 2)


@benchmark
def higher_peak(b):
    """peak_bytes .*plants.py:[0-9]+"""
    x, weight = b.randn(8, 64, 128), b.randn(128, 1024)

    @b.timed
    def call():
        pieces = (piece @ weight for piece in x)
        return torch.stack([each.sum(1) for each in (list(pieces) if AFTER else pieces)])

    b.reference(lambda: (x @ weight).sum(2))


def two_steps(x):
    y = x.tanh()
    if AFTER:
        print(end="")
    return y * 2


@benchmark
def graph_break(b):
    """graph_breaks 0 -> 1: .*plants.py:[0-9]+"""
    x, compiled = b.randn(2**16), torch.compile(two_steps, backend="eager")
    b.timed(lambda: compiled(x))
    b.reference(lambda: x.tanh() * 2)
