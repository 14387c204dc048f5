"""Which kernels are blamed for a change on the device, in which order and in which words."""

import pytest
from helpers.sample_rows import make_row

from orchestrator.analysis.causes import kernels
from orchestrator.analysis.causes.explanations import explain
from orchestrator.analysis.causes.kernel_names import shortened
from orchestrator.analysis.verdicts.commands import ncu_command
from orchestrator.analysis.verdicts.verdict import Verdict

FILL = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<float>, "
    "std::array<char*, 1ul> >(int, at::native::FillFunctor<float>, std::array<char*, 1ul>)"
)
SUM = (
    "void at::native::reduce_kernel<128, 4, at::native::ReduceOp<float, at::native::"
    "func_wrapper_t<float, at::native::sum_functor<float, float, float>::operator()(... 0a1b2c3d"
)


def kernel(name, microseconds, op="", code="launch()", line=9, **facts):
    site = {"op": op, "place": f"lib.py:{line}", "code": code, "function": "backward"}
    return {"name": name, "calls": 1, "seconds": microseconds * 1e-6, **site, **facts}


def row(*kernels, operations=()):
    return make_row() | {
        "timer": "cupti",
        "seconds": sum(each["seconds"] for each in kernels),
        "kernel_details": list(kernels),
        "host_details": {"operations": list(operations)},
    }


def op(name, inner=(), inputs=""):
    site = {"place": "lib.py:9", "code": "launch()", "function": "backward"}
    return {"name": name, "calls": 1, "seconds": 1e-5, "inputs": inputs, "inner": inner, **site}


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (FILL, "vectorized_elementwise_kernel<FillFunctor>"),
        (SUM, "reduce_kernel<sum_functor>"),
        (
            "void at::native::elementwise_kernel<128, 2, at::native::gpu_kernel_impl_nocast<at::"
            "native::direct_copy_kernel_cuda(at::TensorIteratorBase&)::{lambda()#3}::opera... 0a1b",
            "elementwise_kernel<direct_copy_kernel_cuda>",
        ),
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, "
            "float, float, at::native::binary_internal::MulFunctor<float> >, Array<3> >",
            "vectorized_elementwise_kernel<MulFunctor>",
        ),
        (
            "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, 128>, false>(Params)",
            "flash_fwd_kernel",
        ),
        (
            "void cutlass::Kernel2<cutlass_80_simt_sgemm_128x64_8x5_nn_align1>(Params)",
            "Kernel2<cutlass_80_simt_sgemm_128x64_8x5_nn_align1>",
        ),
        ("void (anonymous namespace)::softmax_warp<float, 10>(float*, int)", "softmax_warp"),
        ("std::enable_if<true, void>::type vllm::rms_norm<c10::Half>(c10::Half*)", "rms_norm"),
        ("poly(float const*, float*, int)", "poly"),
        ("Memcpy DtoD (Device -> Device)", "Memcpy DtoD (Device -> Device)"),
        ("_layer_norm_backward_kernel", "_layer_norm_backward_kernel"),
    ],
)
def test_a_template_gets_the_name_that_a_person_would_use(name, short):
    assert shortened(name) == short


def test_the_largest_comes_first_and_unrelated_kernels_are_not_paired():
    base = row(kernel(FILL, 2, "aten::zeros", "zeros()"), kernel("norm", 300, digest="a"))
    new = row(kernel("norm", 100, digest="b"), kernel(SUM, 9, "aten::sum", "dw.sum(0)", line=12))
    assert explain(base, new) == (
        "kernel norm at lib.py:9: 300 us -> 100 us; its machine code differs",
        "new kernel reduce_kernel<sum_functor> from aten::sum at lib.py:12: 9 us",
        f"kernel {shortened(FILL)} from aten::zeros at lib.py:9 is gone: 2 us",
    )
    assert explain(new, base)[0].startswith("kernel norm at lib.py:9: 100 us -> 300 us")


def test_a_large_saving_is_said_before_a_small_cost():
    base = row(
        kernel("a", 100, digest="1"), kernel("b", 300, digest="2"), kernel("c", 5, digest="3")
    )
    new = row(
        kernel("a", 400, digest="4"), kernel("b", 100, digest="5"), kernel("c", 9, digest="6")
    )
    assert [each.split()[1] for each in explain(base, new)] == ["a", "b", "c"]


def test_a_kernel_that_replaces_another_on_its_line_is_compared_with_it():
    base, new = row(kernel("tiled", 10)), row(kernel("naive", 50, code="other()", line=14))
    assert explain(base, new) == (
        "kernel naive at lib.py:14: 10 us -> 50 us; it runs in place of tiled",
    )


@pytest.mark.parametrize(("before", "after"), [(2.0, 2.2), (500, 510)])
def test_a_kernel_within_its_noise_is_not_blamed(before, after):
    said = explain(row(kernel("add", before)), row(kernel("add", after)))
    assert said == ("no kernel, op or function moved by more than its own noise",)


def test_a_neighbour_of_the_edited_kernel_is_not_blamed():
    base = row(kernel("edited", 100, digest="a"), kernel("next", 50, code="x", digest="c"))
    new = row(kernel("edited", 130, digest="b"), kernel("next", 57, code="x", digest="c"))
    assert [each.split()[1] for each in explain(base, new)] == ["edited"]


@pytest.mark.parametrize(("a", "b", "blamed"), [(180, 125, ["a"]), (150, 145, ["a", "b"])])
def test_a_lesser_time_is_said_only_while_the_change_is_unexplained(a, b, blamed):
    said = explain(row(kernel("a", 100), kernel("b", 100)), row(kernel("a", a), kernel("b", b)))
    assert [each.split()[1] for each in said] == blamed


def test_the_variant_that_changed_has_all_the_time_of_its_name():
    base = row(kernel("k", 10, digest="a"), kernel("k", 10, line=20, digest="b"))
    new = row(kernel("k", 30, digest="a"), kernel("k", 30, line=20, digest="c"))
    assert explain(base, new) == (
        "kernel k at lib.py:20: 20 us -> 60 us; its machine code differs",
    )


def test_more_launches_of_a_shared_kernel_name_the_line_that_was_added():
    def site(line, code, calls):
        place = f"lib.py:{line}"
        return {"op": "aten::zeros", "place": place, "code": code, "function": "f", "calls": calls}

    old = kernel(FILL, 10, "aten::zeros", "old()", calls=5, function="f")
    now = old | {"calls": 6, "seconds": 3e-5, "sites": [site(9, "old()", 5), site(30, "new()", 1)]}
    assert "at lib.py:30: 10 us -> 30 us; calls 5 -> 6" in explain(row(old), row(now))[0]


def test_a_spill_does_not_read_as_good_news():
    facts = {"source": "poly.cu:7", "digest": "a", "spill_bytes": 0}
    base = kernel("poly(float*)", 100, registers=96, occupancy=0.25, **facts)
    new = base | {"seconds": 7e-4, "registers": 32, "occupancy": 1.0, "spill_bytes": 552}
    assert explain(row(base), row(new)) == (
        "kernel poly (poly.cu:7) at lib.py:9: 100 us -> 700 us; it now spills to memory, "
        "spill_bytes 0 -> 552; registers 96 -> 32",
    )


def test_code_that_could_not_be_read_is_not_called_the_same():
    base = kernel("poly", 100, unread="cuobjdump is not installed")
    (said,) = explain(row(base), row(base | {"seconds": 2e-4}))
    assert said.endswith("its instructions were not compared, since cuobjdump is not installed")


def test_another_attention_kernel_is_said_first():
    sdpa = "aten::scaled_dot_product_attention"
    base = row(
        kernel("flash_fwd", 40, sdpa),
        operations=[op(sdpa, ["aten::_scaled_dot_product_flash_attention"])],
    )
    new = row(
        *(kernel(name, 100, sdpa) for name in ("gemm", "softmax", "mask", "scale")),
        operations=[op(sdpa, ["aten::_scaled_dot_product_attention_math", "aten::bmm"])],
    )
    assert explain(base, new) == (
        f"op {sdpa} at lib.py:9: another attention kernel runs, math in place of flash_attention; "
        "on the device 40 us -> 400 us",
        f"other kernels from {sdpa} at lib.py:9: 40 us -> 400 us; gemm, softmax, mask and 1 more "
        "in place of flash_fwd",
    )


def test_a_new_op_is_said_once_with_its_kernel():
    base = row(kernel("k", 10))
    new = row(kernel("k", 10), kernel("copy", 9, "aten::clone"), operations=[op("aten::clone")])
    assert explain(base, new) == ("new kernel copy from aten::clone at lib.py:9: 9 us",)


def test_only_a_kernel_with_most_of_the_rise_is_offered_to_ncu():
    def launched(*microseconds):
        named = zip("abc", microseconds, strict=False)
        return [kernel(name, each, code=name, block=[128, 1, 1]) for name, each in named]

    assert kernels.slower(launched(10, 100), launched(50, 101)) == "a"
    assert kernels.slower(launched(10, 10, 10), launched(20, 20, 20)) is None
    assert kernels.slower(launched(10, 100), launched(11, 100, 50)) is None
    assert kernels.slower(launched(10, 100), launched(20, 50)) is None


@pytest.mark.parametrize(
    ("command", "name", "expected"),
    [
        (
            "PYTHONPATH=src python -m orchestrator ab 1a2b --filter g/k/steady",
            "poly",
            "PYTHONPATH=src ORCHESTRATOR_NCU='ncu -k poly --set full' "
            "python -m orchestrator ab 1a2b --filter g/k/steady --quick",
        ),
        ("python -m orchestrator repro results.jsonl g/k/steady", "poly", None),
        ("python -m orchestrator ab 1a2b", "poly; rm x", None),
        ("python -m orchestrator ab 1a2b", None, None),
    ],
)
def test_the_ncu_command_wraps_the_verdicts_own(command, name, expected):
    verdict = Verdict(
        id="g/k/steady", benchmark="k", verdict="regressed", command=command, slower_kernel=name
    )
    assert ncu_command(verdict) == expected


@pytest.mark.parametrize(
    ("change", "is_named"),
    [({"grid": [8]}, True), ({"digest": "b"}, False), ({"seconds": 1e-5}, False)],
)
def test_edited_host_code_is_named_only_if_it_could_have_changed_a_launch(change, is_named):
    before = kernel("k", 10, digest="a", grid=[1])
    new = row(before | {"seconds": 3e-5} | change)
    new["host_details"]["library_differences"] = [{"library": "k.so", "functions": ["launch()"]}]
    assert ("in k.so, the code of launch differs" in explain(row(before), new)) == is_named


def test_a_bystanders_small_move_does_not_bring_in_the_host_code():
    base = row(kernel("k", 16, digest="a"), kernel("bystander", 10, digest="c"))
    new = row(kernel("k", 108, digest="b"), kernel("bystander", 14, digest="c"))
    new["host_details"]["library_differences"] = [{"library": "k.so", "functions": ["other()"]}]
    assert not any("k.so" in each for each in explain(base, new))


def test_what_an_earlier_row_compiled_is_not_the_first_cause_of_a_warm_time():
    base, new = row(kernel("k", 225, digest="a")), row(kernel("k", 290, digest="b"))
    base["host_details"]["recompilations"] = ["k was compiled 2 times, for each N (i32, i32 by 16)"]
    new["host_details"]["recompilations"] = [
        "k was compiled 2 times, for each N (i64, i64 by 16)",
        "other was compiled 2 times, for each M (1, 2)",
    ]
    first, second, *rest = explain(base, new)
    assert first.startswith("kernel k") and second.startswith("other was compiled")
    assert not any("k was compiled" in each for each in rest)
