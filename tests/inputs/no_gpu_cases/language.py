"""Right kernels that Triton's own interpreter gets wrong or cannot run."""

import pytest
import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.language import exp, static_range
from triton.language.extra.cuda import gdc_wait, libdevice

from orchestrator.authoring.context import Skip
from orchestrator.worker.interpreter import limits, patching
from orchestrator.worker.interpreter.patching import Patch

torch.manual_seed(0)
X = torch.randn(256)


@triton.jit
def _apply(x, out, FUNCTION: tl.constexpr, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(out + at, FUNCTION(tl.load(x + at)))


def applied(function, x=X, dtype=None):
    out = torch.empty_like(x, dtype=dtype)
    _apply[(1,)](x, out, triton.jit(function), x.numel())
    return out


def case_bf16_rounds_after_each_operation():
    def function(x):
        return (x * x + x) * -x

    x = X.bfloat16()
    assert torch.equal(applied(function, x), (x * x + x) * -x)


def case_conversions_round_as_torch_does():
    def same(x):
        return x

    x = torch.randn(4096) * torch.logspace(-8, 2, 4096)
    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
        narrow = applied(same, x, dtype)
        assert torch.equal(narrow.view(torch.uint8), x.to(dtype).view(torch.uint8))
        assert torch.equal(applied(same, narrow, torch.float32), narrow.float())


def case_fp8_saturates():
    def same(x):
        return x

    x = torch.tensor([1e6, -torch.inf])
    assert applied(same, x, torch.float8_e4m3fn).float().tolist() == [448, -448]


def case_a_bf16_sum_is_a_tree():
    def function(x):
        return tl.sum(x) + tl.zeros_like(x)

    assert applied(function, torch.ones(1024).bfloat16())[0] == 1024


def case_a_narrow_dot_accumulates_in_float32():
    def function(x):
        square = x.reshape(16, 16)
        return tl.dot(square, square).reshape(256)

    for dtype in (torch.bfloat16, torch.float8_e4m3fn):
        square = X.to(dtype).float().view(16, 16)
        found = applied(function, X.to(dtype), torch.float32)
        torch.testing.assert_close(found.view(16, 16), square @ square)


def case_bf16_atomics_add_numbers():
    @triton.jit
    def total(out):
        tl.atomic_add(out + tl.arange(0, 8) % 2, tl.full((8,), 1.5, tl.bfloat16))

    out = torch.zeros(2).bfloat16()
    total[(3,)](out)
    assert out.tolist() == [18, 18]


def case_a_loops_variable_is_a_tensor():
    def function(x):
        for i in range(1, 3):
            x += i.to(tl.float32)
        for i in tl.range(-3, -2, num_stages=2):
            x += i // 2  # toward zero, unlike Python's
        return x

    torch.testing.assert_close(applied(function), X + 2)


def case_and_or_not_min_and_max_take_blocks():
    def function(x):
        return tl.where((x > -1 and x < 1) or not x < 2, max(min(x, 0.5), -0.5), 9.0)

    kept = ((X > -1) & (X < 1)) | (X >= 2)
    assert torch.equal(applied(function), torch.where(kept, X.clamp(-0.5, 0.5), 9.0))


def case_waiting_for_the_launch_before_does_nothing():
    def function(x):
        gdc_wait()
        return x

    assert torch.equal(applied(function), X)


def case_imported_names_of_the_language_work():
    def function(x):
        for _ in static_range(2):
            x = exp(-tl.abs(x))
        return x

    for _ in range(2):  # the names are restored after each launch
        torch.testing.assert_close(applied(function), (-(-X.abs()).exp()).exp())


def case_libdevice_is_computed():
    def function(x):
        return tl.where(libdevice.isnan(x), 7.0, libdevice.round(x) + libdevice.pow(2.0, x * 0))

    assert applied(function, torch.tensor([0.5, -2.5, 1.2, torch.nan])).tolist() == [2, -2, 2, 7]


def case_inline_ptx_on_floats_is_computed():
    def function(x):
        return tl.inline_asm_elementwise(
            "{ .reg .pred p; setp.gt.f32 p, $1, 0f3F800000; @p mov.f32 $0, $1;"
            "@!p ex2.approx.ftz.f32 $0, $1; @!p add.f32 $0, $0, 1.; }",
            *("=r,r", [x], tl.float32, True, 1),
        )

    torch.testing.assert_close(applied(function), torch.where(X > 1, X, X.exp2() + 1))


def case_other_inline_ptx_is_named():
    def function(x):
        return tl.inline_asm_elementwise(
            "cvt.rna.tf32.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1
        )

    with pytest.raises(Skip, match=r"cvt\.rna\.tf32"):
        applied(function)


@triton.jit
def _fill(out, value, flag, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.where(flag, value, 0.0))


def case_a_grid_is_a_list_or_a_function_of_the_real_arguments():
    for grid in ([2], lambda meta: (meta["out"].numel() // meta["BLOCK"],)):
        out = torch.zeros(8)
        _fill[grid](out, 2.0, True, BLOCK=4, num_warps=2)
        assert out.tolist() == [2] * 8


def case_a_warmup_gives_a_kernel_to_size_a_grid_by():
    out = torch.zeros(4)
    kernel = _fill.warmup(out, 2.0, True, BLOCK=4, grid=(1,))
    kernel._init_handles()
    assert kernel.n_regs > 0 and kernel.metadata.shared > 0 and not out.any()
    kernel[(1, 1, 1)](out, 2.0, True, 4)
    assert out.tolist() == [2] * 4


def case_configs_that_differ_only_in_warps_are_tried_once():
    configs = [triton.Config({"STEP": s}, num_warps=w) for s in (1, 10) for w in (1, 2, 4)]

    @triton.autotune(configs, key=[])
    @triton.jit
    def count(out, STEP: tl.constexpr):
        tl.atomic_add(out, STEP)

    count[(1,)](out := torch.zeros(1, dtype=torch.int32))
    assert out == 1 + 10 + 1


def case_gluon_is_named_as_the_reason():
    @gluon.jit
    def copy(x, out):
        gl.store(out, gl.load(x))

    with pytest.raises(Skip, match="copy is a Gluon kernel"):
        copy[(1,)](X, torch.empty(1))


def case_a_kernels_assertion_is_its_own_and_tritons_is_not():
    def asserts(x):
        tl.static_assert(x.shape[0] == 3)

    def unsupported(x):
        return tl.dot(x.reshape(16, 16), x.reshape(16, 16), input_precision="new")

    reasons = []
    for function in (asserts, unsupported):
        with pytest.raises(triton.TritonError) as caught:
            applied(function)
        reasons.append(limits.reason_to_skip(caught.value))
    assert reasons[0] is None and "input_precision" in reasons[1]


def case_a_missing_name_is_reported_before_anything_is_patched():
    before = patching.find("_implicit_cvt")
    with pytest.raises(Skip, match=r"Triton \d.* lacks triton.runtime.interpreter.Gone.name"):
        patching.apply([Patch("_implicit_cvt", str), Patch("Gone.name", str)])
    assert patching.find("_implicit_cvt") is before
