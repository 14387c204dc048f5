"""Random look-ups in a table that fits the L1 cache, while indices and results stream past it."""

import torch
import triton
import triton.language as tl

from orchestrator import Context, benchmark

from ._sizes import VECTOR

BLOCK = 1024
TABLE_ENTRIES = 2**14  # 64 KiB of float32


@triton.jit
def lookup_kernel(
    table,
    indices,
    out,
    elements,
    BLOCK: tl.constexpr,
    TABLE_CACHE: tl.constexpr = "",
    TABLE_EVICTION: tl.constexpr = "",
    STREAM_EVICTION: tl.constexpr = "",
):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < elements
    index = tl.load(indices + offsets, inside, other=0, eviction_policy=STREAM_EVICTION)
    found = tl.load(table + index, cache_modifier=TABLE_CACHE, eviction_policy=TABLE_EVICTION)
    tl.store(out + offsets, found, inside, eviction_policy=STREAM_EVICTION)


@triton.jit
def read_only_kernel(table: tl.const, indices: tl.const, out, elements, BLOCK: tl.constexpr):
    lookup_kernel(table, indices, out, elements, BLOCK, "", "", "")


def lookup(b: Context, elements: int, kernel: triton.JITFunction, **hints: str) -> None:
    table = b.randn(TABLE_ENTRIES)
    indices = b.input(torch.randint(TABLE_ENTRIES, (elements,), dtype=torch.int32, device=b.device))
    out = b.output(table.new_empty(elements))
    b.work(bytes=table.nbytes + indices.nbytes + out.nbytes, elements=elements)

    @b.timed(allocations=0)
    def hinted():
        kernel[(triton.cdiv(elements, BLOCK),)](table, indices, out, elements, BLOCK=BLOCK, **hints)
        return out

    @b.reference(rtol=0, atol=0)
    def expected():
        return table[indices]

    @b.baseline("torch-native")
    def native():
        return torch.index_select(table, 0, indices, out=out)


@benchmark(**VECTOR)
def load_plain(b: Context, elements: int) -> None:
    """Loads with no hint: the control for the other three."""
    lookup(b, elements, lookup_kernel)


@benchmark(**VECTOR)
def load_read_only(b: Context, elements: int) -> None:
    """What the compiler makes of pointers that are declared read-only with `tl.const`.

    For sm_90, Triton 3.6 and 3.7 emit the same loads as for `load_plain`, and not `ld.global.nc`.
    The pair shows when a release changes that.
    """
    lookup(b, elements, read_only_kernel)


@benchmark(**VECTOR)
def load_past_l1(b: Context, elements: int) -> None:
    """The `.cg` modifier, which sends every look-up to the L2 cache."""
    lookup(b, elements, lookup_kernel, TABLE_CACHE=".cg")


@benchmark(**VECTOR)
def load_with_eviction_policy(b: Context, elements: int) -> None:
    """Eviction policies that keep the table cached and let the streams go first."""
    lookup(b, elements, lookup_kernel, TABLE_EVICTION="evict_last", STREAM_EVICTION="evict_first")
