"""Kernels that misuse memory, and right ones that look alike."""

import linecache

import numpy as np
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from orchestrator.worker.interpreter.memory_accesses import watching

torch.manual_seed(0)
READ, WRITE, RACE = "read_out_of_bounds", "write_out_of_bounds", "race"


def hazards(kernel, programs, *arguments, races=True):
    with watching(races) as found:
        kernel[(programs,)](*arguments)
    return found


def kinds(*launch, **options):
    return [each.kind for each in hazards(*launch, **options)]


def integers(size):
    return torch.zeros(size, dtype=torch.int32)


@triton.jit
def negate(x, out, reads, writes, shift=0, stride=1):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    value = tl.load(x + (at + shift) * stride, at < reads)
    tl.store(out + at * stride, -value, at < writes)


def case_a_store_past_the_end_is_named_and_left_out():
    memory = torch.zeros(64)
    for races in (False, True):
        [found] = hazards(negate, 4, torch.ones(64), memory[:60], 64, 64, races=races)
        assert found[:3] == (WRITE, "negate", __file__)
        assert "tl.store" in linecache.getline(found.file, found.line)
        assert "(3, 0, 0) writes element 60 of `out`, which spans 60 elements" in found.detail
        assert memory.tolist() == [-1] * 60 + [0] * 4


def case_a_load_before_the_start_or_far_away_is_left_out():
    for shift in (-1, 2**44):
        assert kinds(negate, 1, torch.ones(16), out := torch.ones(16), 16, 16, shift) == [READ]
        assert out[0] == 0


def case_running_into_another_argument_is_out_of_bounds():
    memory = torch.ones(32)
    assert kinds(negate, 1, memory[:8], memory[8:], 16, 16) == [READ]


def case_an_empty_tensor_has_no_elements():
    assert kinds(negate, 1, torch.ones(0), torch.ones(0), 0, 0) == []
    assert kinds(negate, 1, torch.ones(0), torch.ones(1), 1, 1) == [READ]


def case_strided_views_are_right_and_their_gaps_are_not_theirs():
    x = torch.randn(32, 3)
    assert kinds(negate, 2, x[:, 0], x[:, 1], 32, 32, 0, 3) == []
    assert torch.equal(x[:, 1], -x[:, 0])
    [found] = hazards(negate, 2, torch.ones(32), x[:, 1], 32, 32)
    assert found.kind == WRITE and "gap" in found.detail


def case_in_place_is_right_unless_programs_overlap():
    x = torch.randn(65)
    assert kinds(negate, 4, x, x, 64, 64) == []
    assert kinds(negate, 4, x, x, 64, 64, 1) == [RACE]
    assert kinds(negate, 4, x, x, 64, 64, 1, races=False) == []


def case_nothing_is_watched_afterwards():
    memory = torch.zeros(16)
    with watching() as found:
        pass
    negate[(1,)](torch.ones(16), memory[:8], 16, 16)
    assert not found and memory[-1] == -1


def case_a_sum_with_no_atomic_races():
    @triton.jit
    def total(x, out):
        tl.store(out, tl.load(out) + tl.load(x + tl.program_id(0)))

    [found] = hazards(total, 4, torch.ones(4), torch.zeros(1))
    assert found.kind == RACE and "which program (0, 0, 0) writes" in found.detail


def case_only_different_values_race():
    @triton.jit
    def mark(out, step):
        tl.store(out, tl.program_id(0) * step)
        tl.store(out + 1 + tl.program_id(0), tl.load(out))

    assert kinds(mark, 3, integers(4) + 5, 0) == []
    assert kinds(mark, 3, integers(4), 1) == [RACE]


def case_bytes_of_one_word_are_apart():
    @triton.jit
    def mark(out, whole):
        if tl.program_id(0) < 4:
            tl.store(out.to(tl.pointer_type(tl.int8)) + tl.program_id(0), 1)
        else:
            tl.store(whole, tl.load(out))

    assert kinds(mark, 4, integers(1), integers(1)) == []
    assert kinds(mark, 5, integers(1), integers(1)) == [RACE]


def case_atomics_are_right_unless_one_program_clears_the_sum():
    @triton.jit
    def total(out, clears, n):
        if clears and tl.program_id(0) == 0:
            tl.store(out, 0.0)
        tl.atomic_add(out + tl.arange(0, 4), 1.0, tl.arange(0, 4) < n)

    for dtype in (torch.float32, torch.bfloat16):
        assert kinds(total, 3, torch.zeros(4, dtype=dtype), False, 4) == []
        assert kinds(total, 3, torch.zeros(4, dtype=dtype), True, 4) == [RACE]
        assert kinds(total, 3, torch.zeros(3, dtype=dtype), False, 4) == [WRITE]


@triton.jit
def locked_sum(out, locks, GROUPS: tl.constexpr, UNLOCKS_EARLY: tl.constexpr):
    lock = locks + tl.program_id(0) % GROUPS
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    part = tl.full((4,), 1.0, tl.float32)
    if tl.load(lock + GROUPS) == 0:
        tl.atomic_xchg(lock + GROUPS, 1)
    else:
        part += tl.load(out + tl.arange(0, 4))
    if UNLOCKS_EARLY:
        tl.atomic_xchg(lock, 0)
    tl.store(out + tl.arange(0, 4), part)
    tl.debug_barrier()
    if not UNLOCKS_EARLY:
        tl.atomic_xchg(lock, 0)


def case_a_lock_orders_only_what_it_guards():
    assert kinds(locked_sum, 6, out := torch.zeros(4), integers(2), 1, False) == []
    assert out.tolist() == [6] * 4
    assert RACE in kinds(locked_sum, 6, out, integers(2), 1, True)
    assert RACE in kinds(locked_sum, 6, out, integers(4), 2, False)  # two locks for one sum


def case_a_lock_out_of_bounds_is_not_taken():
    @triton.jit
    def take(lock):
        tl.atomic_cas(lock + 1, 0, 1)

    memory = integers(2)
    assert kinds(take, 1, memory[:1]) == [WRITE] and not memory.any()


def case_the_last_program_to_finish_may_read_every_part():
    @triton.jit
    def total(parts, done, out, COUNTS: tl.constexpr):
        tl.store(parts + tl.program_id(0), 1.0)
        if (tl.atomic_add(done, 1) if COUNTS else tl.program_id(0)) == 7:
            tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 8))))
            tl.store(done, 0)

    assert kinds(total, 8, torch.zeros(8), integers(1), torch.zeros(1), True) == []
    assert kinds(total, 8, torch.zeros(8), integers(1), torch.zeros(1), False) == [RACE]


def case_a_volatile_flag_orders_a_chain():
    @triton.jit
    def chain(sums, flags):
        me = tl.program_id(0)
        if me > 0:
            while tl.load(flags + me - 1, volatile=True) == 0:
                pass
        tl.store(sums + me, tl.sum(tl.load(sums + tl.arange(0, 4), tl.arange(0, 4) < me)) + 1)
        tl.atomic_xchg(flags + me, 1)

    assert kinds(chain, 4, sums := integers(4), integers(4)) == []
    assert sums.tolist() == [1, 2, 4, 8]


def case_a_block_pointer_needs_its_boundary_check():
    @triton.jit
    def double(x, CHECKED: tl.constexpr):
        block = tl.make_block_ptr(x, (6, 8), (8, 1), (0, 0), (4, 8), (1, 0))
        block = tl.advance(block, (4 * tl.program_id(0), 0))
        tl.store(block, 2 * tl.load(block, boundary_check=CHECKED), boundary_check=(0,))

    assert kinds(double, 2, torch.ones(6, 8), (0,)) == []
    assert kinds(double, 2, torch.ones(6, 8), ()) == [READ]


def case_a_descriptor_needs_the_tensors_shape():
    @triton.jit
    def copy(source, out, rows):
        target = tl.make_tensor_descriptor(out, (rows, 8), (8, 1), (4, 8))
        target.store([4 * tl.program_id(0), 0], source.load([4 * tl.program_id(0), 0]))

    x, out = torch.randn(6, 8).bfloat16(), torch.zeros(6, 8).bfloat16()
    assert kinds(copy, 2, TensorDescriptor.from_tensor(x, [4, 8]), out, 6) == []
    assert torch.equal(out, x)
    assert kinds(copy, 2, TensorDescriptor(x, [8, 8], [8, 1], [4, 8]), out, 8) == [READ, WRITE]


def case_a_table_of_pointers_leads_to_other_tensors():
    @triton.jit
    def fill(table, n):
        tensor = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
        tl.store(tensor + tl.arange(0, 8), tl.program_id(0) + 1.0, tl.arange(0, 8) < n)

    one, other, array = torch.zeros(4), torch.zeros(6), np.zeros(4, np.float32)
    table = torch.tensor([one.data_ptr(), other.data_ptr(), array.ctypes.data])
    assert kinds(fill, 3, table, 4) == [] and array[3] == 3
    assert kinds(fill, 2, table, 6) == [WRITE]
    assert kinds(fill, 2, table[[0, 0]], 4) == [RACE]
    assert kinds(fill, 1, torch.tensor([64]), 4) == [WRITE]


def case_a_pointer_may_be_chosen_from_a_tuple_or_by_where():
    @triton.jit
    def join(pair, out, split):
        at = tl.arange(0, 8)
        tl.store(out + at, tl.load(tl.where(at < split, pair[0] + at, pair[1] + (at - split))))

    pair = torch.ones(3), torch.ones(5)
    assert kinds(join, 1, pair, torch.zeros(8), 3) == []
    [found] = hazards(join, 1, pair, torch.zeros(8), 2)
    assert "element 5 of `pair[1]`" in found.detail
