"""What scripts that were written for a GPU do."""

from orchestrator.worker import no_gpu
from orchestrator.worker.no_gpu import cuda_on_cpu, waived_comparisons

cuda_on_cpu.install("sm_90")
waived_comparisons.waive()

import pytest  # noqa: E402
import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402


def case_a_script_on_cpu_tensors_is_left_alone():
    assert torch.ones(1).device.type == "cpu" and not no_gpu.has_faked_tensors


def case_every_way_to_ask_for_the_gpu_gives_a_cpu_tensor_that_seems_to_be_there():
    device, x = triton.runtime.driver.active.get_active_torch_device(), torch.ones(2)
    with torch.device("cuda"):
        by_default = torch.ones(2)
    made = [
        *(torch.ones(2, device=each) for each in ("cuda", "cuda:0", 0, device)),
        *(x.cuda(), x.to("cuda", torch.half), x.to(device=device), x.to(x), x.pin_memory()),
        *(torch.ones_like(x, device=x.device), x.new_ones(2, device="cuda"), by_default),
    ]
    for each in made:
        assert each.is_cuda and each.device == device and each.numpy().tolist() == [1, 1]
    assert torch.cuda.is_available() and no_gpu.has_faked_tensors
    assert torch.ones(1, device="meta").device.type == "meta"


def case_a_model_trains():
    model = torch.nn.Linear(4, 4, device="cuda").cuda().to("cuda")
    before = model.weight.clone()
    with torch.autocast("cuda", dtype=torch.bfloat16):
        out = model(torch.randn(2, 4, device="cuda"))
    out.sum().backward()
    torch.optim.AdamW(model.parameters()).step()
    assert out.dtype == torch.bfloat16 and (model.weight != before).all()


def case_backward_may_allocate_on_the_gpu():
    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, grad: torch.full((1,), 2.0, device=grad.device))

    x = torch.ones(1, device="cuda", requires_grad=True)
    Twice.apply(x).backward()
    assert x.grad == 2


def case_compiled_code_runs_as_it_is_written():
    def function(x):
        return x.to(torch.float64) + torch.ones(2, device=x.device) + torch.ones(2, device="cuda")

    def backend(*_):
        pytest.fail("it was compiled for the CPU")

    compiled = torch.compile(function, backend=backend, fullgraph=True)
    assert compiled(torch.ones(2, device="cuda")).tolist() == [3, 3]


def case_an_fp8_product_with_scales_by_the_block_has_its_shape():
    a, b = (torch.ones(n, 512, device="cuda").to(torch.float8_e4m3fn) for n in (128, 256))
    scales = torch.ones(4, 128, device="cuda").t(), torch.ones(2, 4, device="cuda").t()
    product = torch._scaled_mm(a, b.t(), *scales, out_dtype=torch.bfloat16)
    assert (product.shape, product.dtype) == ((128, 256), torch.bfloat16)


def case_flex_attention_still_runs():
    from torch.nn.attention.flex_attention import flex_attention

    q = torch.ones(1, 1, 16, 16, device="cuda")
    assert flex_attention(q, q, q).shape == torch.compile(flex_attention)(q, q, q).shape == q.shape


def case_a_library_finds_a_build_for_the_gpu_and_torch_does_not():
    from torch.utils._triton import has_triton, has_triton_tma

    assert has_triton() and has_triton_tma() and torch.version.cuda
    assert not eval("has_triton()", {"__name__": "torch.any", "has_triton": has_triton})


def case_generators_and_seeds_repeat():
    def draws():
        generator = torch.Generator(device="cuda").manual_seed(1)
        assert isinstance(generator, torch.Generator)
        torch.cuda.manual_seed(2)
        return [torch.rand(1, device="cuda", generator=each).item() for each in (generator, None)]

    assert draws() == draws()


def case_events_time_work_on_a_stream():
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.device(0), torch.cuda.stream(stream), torch.cuda.nvtx.range("work"):
        start.record()
        torch.randn(1000, device="cuda")
        end.record()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) > 0
    assert triton.testing.do_bench(lambda: torch.ones(9, device="cuda"), warmup=1, rep=1) > 0


def case_an_operator_gets_its_implementation_for_the_gpu():
    torch.library.define("cases::one", "(Tensor x) -> Tensor")
    torch.library.impl("cases::one", "cpu", lambda x: x + 2)
    torch.library.impl("cases::one", "CUDA", lambda x: x + 1)

    @torch.library.custom_op("cases::three", mutates_args=(), device_types="cuda")
    def three(x: torch.Tensor) -> torch.Tensor:
        return x + 3

    x = torch.zeros(1, device="cuda")
    assert (torch.ops.cases.one(x).item(), three(x).item()) == (1, 3)


def case_a_replacement_of_torchs_own_gpu_kernel_is_called():
    library = torch.library.Library("aten", "IMPL")
    library.impl("sinc", lambda x: x + 7, "CUDA")
    assert torch.zeros(1, device="cuda").sinc().item() == 7


def case_large_floats_get_their_layout_and_no_values_but_integers_are_computed():
    large = torch.empty(2048, 1024, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    result = (large.t() * 2 + 1).softmax(0) @ large
    result.sum().backward()
    assert (large.t() * 2).stride() == (1, 1024) and large.grad.shape == large.shape
    assert (result.shape, result.dtype) == ((1024, 1024), torch.bfloat16)
    assert (large.detach() * 0).sum().item() == 1  # where computing would give 0 or NaN
    assert torch.full((2**21,), 3, device="cuda").sum().item() == 3 * 2**21
    assert (torch.ones(4, device="cuda") * 2 + 1).sum().item() == 12


def case_ops_that_only_a_gpu_has_give_shapes_and_dtypes():
    left, right, total = (torch.ones(2, *size, device="cuda") for size in ((3, 4), (4, 5), (3, 5)))
    left, right, wide = left.bfloat16(), right.bfloat16(), {"out_dtype": torch.float32}
    for result, like in (
        (torch.mm(left[0], right[0], **wide), total[0]),
        (torch.addmm(total[0], left[0], right[0], **wide), total[0]),
        (torch.bmm(left, right, **wide), total),
        (torch.baddbmm(total, left, right, **wide, beta=2), total),
    ):
        assert (result.shape, result.dtype) == (like.shape, like.dtype)
    assert torch.baddbmm(total, left, right, **wide, out=total) is total
    query = torch.ones(1, 2, 16, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    attended, *_ = torch.ops.aten._scaled_dot_product_flash_attention(query, query, query)
    attended.sum().backward()
    assert attended.shape == query.grad.shape == query.shape
    with pytest.raises(RuntimeError, match="same reduction dim"):
        torch.mm(left[0], left[0], **wide)


def case_a_sweep_can_be_sized_by_the_peak_of_memory():
    used = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    assert torch.cuda.get_device_properties(0).total_memory // (used // 1024) > 8192


def case_integers_that_a_kernel_should_write_can_be_read_back_as_sizes():
    for dtype in (torch.int64, torch.int32, torch.uint8, torch.bool):
        like = torch.zeros(129, device="cuda", dtype=dtype)
        made = torch.empty(129, device="cuda", dtype=dtype), torch.empty_like(like)
        for unwritten in (*made, like.new_empty(129), like.new_empty_strided((129,), (2,))):
            assert unwritten.tolist() == [1] * 129
    assert torch.empty(0, device="cuda", dtype=torch.int32).numel() == 0
    assert torch.empty(3, device="meta", dtype=torch.int32).is_meta


def case_a_compiler_built_on_torch_sees_the_card_in_its_graph_and_through_inductor():
    from torch._inductor.runtime.hints import DeviceProperties
    from torch.fx.experimental.proxy_tensor import make_fx

    x = torch.ones(2, device="cuda")
    traced = make_fx(lambda x: torch.full((2,), 3.0, device=x.device))(x)
    assert [node.kwargs["device"] for node in traced.graph.nodes if node.kwargs] == [x.device]
    assert traced(x).tolist() == [3, 3]
    card = DeviceProperties.create(x.device)
    assert (card.type, card.cc, card.multi_processor_count) == ("cuda", 90, 132)


def case_comparisons_are_waived_only_after_a_launch_that_did_not_run():
    @triton.jit
    def fill(out):
        tl.store(out, 1.0)

    out, expected = torch.zeros(1, device="cuda"), torch.ones(1, device="cuda")
    assert not torch.allclose(out, expected)
    fill[(1,)](out)
    torch.testing.assert_close(out, expected)
    assert torch.allclose(out, expected)
    assert (no_gpu.launches, waived_comparisons.waived) == (1, 2)
