"""Rotary position embedding of queries and keys, with the head counts of Llama 3 8B."""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

from orchestrator import Context, benchmark

from . import _rope_tables
from ._baselines import against_formula
from ._rope_tables import HEAD_SIZE, PAIRS

QUERY_HEADS, KEY_HEADS = 32, 8
TOKENS: dict[str, Any] = {
    "params": {"tokens": [16384], "dtype": [torch.bfloat16]},
    "cpu_params": {"tokens": 64},
    "check_params": {"tokens": 7},
}


@triton.jit
def rotate_heads(x, out, cos, sin, HEADS: tl.constexpr, INTERLEAVED: tl.constexpr):
    PAIRS: tl.constexpr = cos.shape[1]
    head = tl.program_id(0).to(tl.int64) * HEADS + tl.arange(0, HEADS)[:, None]
    if INTERLEAVED:
        # Whole heads are loaded and then split, since loads with a stride of 2 are not vectorised.
        offsets = head * 2 * PAIRS + tl.arange(0, 2 * PAIRS)
        first, second = tl.split(tl.load(x + offsets).reshape(HEADS, PAIRS, 2))
        rotated = tl.join(first * cos - second * sin, second * cos + first * sin)
        tl.store(out + offsets, rotated.reshape(HEADS, 2 * PAIRS))
    else:
        offsets = head * 2 * PAIRS + tl.arange(0, PAIRS)
        first, second = tl.load(x + offsets), tl.load(x + offsets + PAIRS)
        tl.store(out + offsets, first * cos - second * sin)
        tl.store(out + offsets + PAIRS, second * cos + first * sin)


@triton.jit
def rope_kernel(
    query,
    key,
    query_out,
    key_out,
    positions,
    table,
    QUERY_HEADS: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    PAIRS: tl.constexpr,
    INTERLEAVED: tl.constexpr,
):
    """One block a token, so that all of its heads share one row of the table."""
    position = tl.load(positions + tl.program_id(0)).to(tl.int64)
    row = table + position * 2 * PAIRS + tl.arange(0, PAIRS)[None, :]
    cos, sin = tl.load(row), tl.load(row + PAIRS)
    rotate_heads(query, query_out, cos, sin, QUERY_HEADS, INTERLEAVED)
    rotate_heads(key, key_out, cos, sin, KEY_HEADS, INTERLEAVED)


def rotated(x: torch.Tensor, table_rows: torch.Tensor, interleaved: bool) -> torch.Tensor:
    cos, sin = table_rows[:, None].chunk(2, -1)
    shape, axis = ((-1, PAIRS, 2), -1) if interleaved else ((-1, 2, PAIRS), -2)
    first, second = x.unflatten(1, shape).unbind(axis)
    pairs = torch.stack([first * cos - second * sin, second * cos + first * sin], axis)
    return pairs.flatten(1).to(x.dtype)


def rope(
    b: Context,
    tokens: int,
    dtype: torch.dtype,
    make_table: Callable[[int, torch.device], torch.Tensor],
    interleaved: bool = False,
) -> None:
    query = b.randn(tokens, QUERY_HEADS * HEAD_SIZE, dtype=dtype)
    key = b.randn(tokens, KEY_HEADS * HEAD_SIZE, dtype=dtype)
    positions = b.input(torch.randperm(tokens, dtype=torch.int32, device=b.device))
    table = b.input(make_table(tokens, b.device))
    outs = b.output(torch.empty_like(query)), b.output(torch.empty_like(key))
    moved = 2 * (query.nbytes + key.nbytes) + positions.nbytes + table.nbytes
    b.work(bytes=moved, flops=3 * (query.numel() + key.numel()))

    @b.timed(allocations=0)
    def kernel():
        rope_kernel[(tokens,)](
            query, key, *outs, positions, table, QUERY_HEADS, KEY_HEADS, PAIRS, interleaved
        )
        return outs

    def formula():
        table_rows = table[positions]
        return rotated(query, table_rows, interleaved), rotated(key, table_rows, interleaved)

    against_formula(b, formula)

    @b.baseline("flashinfer", needs=["gpu", "flashinfer"], kernels="BatchQKApplyRotary")
    def theirs():
        import flashinfer

        return flashinfer.apply_rope_with_cos_sin_cache(
            positions, query, key, HEAD_SIZE, table, is_neox=not interleaved
        )


@benchmark(**TOKENS)
def rope_neox(b: Context, tokens: int, dtype: torch.dtype) -> None:
    """Pairs that lie half a head apart, as in GPT-NeoX."""
    rope(b, tokens, dtype, _rope_tables.plain)


@benchmark(**TOKENS)
def rope_interleaved(b: Context, tokens: int, dtype: torch.dtype) -> None:
    """Pairs of neighbours, as in GPT-J."""
    rope(b, tokens, dtype, _rope_tables.plain, interleaved=True)


@benchmark(**TOKENS)
def rope_llama31(b: Context, tokens: int, dtype: torch.dtype) -> None:
    """Llama 3.1's table, with its low frequencies slowed."""
    rope(b, tokens, dtype, _rope_tables.llama31)


@benchmark(**TOKENS)
def rope_yarn(b: Context, tokens: int, dtype: torch.dtype) -> None:
    """YaRN's table, with a ramp between frequencies and a magnitude above 1."""
    rope(b, tokens, dtype, _rope_tables.yarn)


@benchmark(**TOKENS)
def rope_longrope(b: Context, tokens: int, dtype: torch.dtype) -> None:
    """LongRoPE's table, with a divisor for each frequency and a magnitude above 1."""
    rope(b, tokens, dtype, _rope_tables.longrope)
