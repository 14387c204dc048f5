"""The five measures with no GPU, on a library outside the suite, and the proofs about caches."""

import pytest
from helpers.stack_versions import AMD_LINKER, skip_outside
from helpers.suite_runs import Run, write_suite

from orchestrator.protocol.catalog import MEASURES

pytestmark = pytest.mark.xdist_group("measures")

LIBRARY = """
import triton
import triton.language as tl

@triton.jit
def kernel(x, residual, weight, out, flags, N: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, N)
    at = row * N + columns
    total = tl.load(x + at) + tl.load(residual + at)
    tl.store(residual + at, total)
    wide = total.to(tl.float32)
    scale = tl.rsqrt(tl.sum(wide * wide) / N + 1e-6)
    tl.store(out + at, wide * scale * tl.load(weight + columns).to(tl.float32))
    tl.store(flags + row, 1.0)

def add_norm(x, residual, weight, out, flags):
    kernel[(len(x),)](x, residual, weight, out, flags, x.shape[1])

@triton.jit
def fill(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)
"""
EXAMPLE = f"""
import torch
from mylib import add_norm

@benchmark(params={{"rows": [1024, 8192], "dtype": [torch.float16, torch.bfloat16]}},
           measure={list(MEASURES)})
def fused_add_norm(b, rows, dtype):
    x = b.randn(rows, 4096, dtype=dtype)
    residual = b.randn(rows, 4096, dtype=dtype)
    weight = b.input(torch.ones(4096, dtype=dtype, device=b.device))
    out = b.output(torch.empty_like(x))
    flags = torch.zeros(rows, device=b.device)
    b.work(bytes=4 * x.nbytes, flops=5 * x.numel())

    @b.before_each
    def clear():
        flags.zero_()

    @b.timed(allocations=0, mutates=[residual])
    def fused():
        add_norm(x, residual, weight, out, flags)
        return out, residual

    @b.reference
    def expected():
        total = x + residual
        return torch.nn.functional.rms_norm(total, (4096,), weight, 1e-6), total

    @b.baseline("flashinfer", needs="no_flashinfer_here", mutates=[x, residual])
    def theirs():
        raise AssertionError
"""
ON_THE_CPU = """
import time
import torch

@benchmark(params={"dtype": [torch.float16, torch.float64]})
def ordered(b, dtype):
    state, out = b.input(torch.zeros(1, dtype=dtype)), b.output(torch.zeros(1, dtype=dtype))

    @b.before_each
    def first():
        assert state == 0, "restoring comes before before_each"
        state.add_(1)
        out.fill_(5)

    @b.timed(mutates=[state], allocations=9)
    def call():
        assert torch.get_num_threads() == 1
        state.add_(1)
        return out.add_(state)  # poison that came after before_each would show

    b.reference(lambda: torch.full((1,), 7, dtype=dtype))

@benchmark(measure=["cold_start", "steady"])
def single_use(b):
    x = b.randn(8, requires_grad=True)
    forwards = []

    def forward(name, function):
        assert set(forwards) <= {name}, "only this implementation's is run"
        forwards[:] = [name]
        time.sleep(0.02)
        return function(x).sum()

    def backward(loss):
        return torch.autograd.grad(loss, x)  # it frees the graph, so a second one would raise

    b.timed(given=lambda: forward("ours", torch.square))(backward)
    b.baseline("product", given=lambda: forward("theirs", lambda x: x * x))(backward)
    b.baseline("wrong", given=lambda: forward("wrong", torch.sin))(backward)
    b.reference(lambda: (2 * x.detach(),))

@benchmark
def whole_graph(b):
    x = b.randn(8)
    b.timed(lambda: x + 1)
    b.reference(lambda: x + 1)
    b.baseline("compiled", compile=True)(lambda: x + int(torch.compiler.is_compiling()))

@benchmark
def broken_graph(b):
    x = b.randn(8)
    b.timed(lambda: x + 1)

    @b.baseline("compiled", compile=True)
    def compiled():
        torch._dynamo.graph_break()
        return x + 1
"""
CACHES = """
import os, torch

def fills(b, value):
    out = b.output(torch.zeros(1, dtype=torch.int32))

    @b.timed
    def call():
        from mylib import fill
        fill[(1,)](out, value)
        return out

@benchmark(measure="compile")
def lazy(b):
    fills(b, 1)
    b.reference(lambda: torch.ones(1, dtype=torch.int32))

@benchmark(measure="warm_start")
def new_key(b):
    fills(b, os.getpid())

@benchmark(measure="cold_start")
def own_cache(b):
    os.environ["TRITON_CACHE_DIR"] = os.environ["OWN_CACHE"]
    fills(b, 2)
"""
CASE = "example/fused_add_norm/rows=4/dtype=float16"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("library")
    (project / "src").mkdir()
    (project / "src/mylib.py").write_text(LIBRARY)
    return write_suite(project, example=EXAMPLE, cpu=ON_THE_CPU, caches=CACHES)


@pytest.fixture(scope="module")
def example(project):
    filters = ("--filter", CASE, "--filter", "example/*=bfloat16/launch")
    return Run(project, "--quick", "--param", "rows=4", "--target", "sm_80", *filters)


@pytest.mark.parametrize("measure", ["cold_start", "warm_start", "compile", "launch"])
def test_a_kernel_is_compiled_for_the_target_and_checked_by_the_interpreter(example, measure):
    row = example.rows[f"{CASE}/{measure}"]
    assert (row["timer"], row["checked"]) == ("compile-only", "interpreter")
    assert row["params"] == {"rows": 4, "dtype": "float16"}
    assert row["environment"]["target"] == "sm_80"
    assert row["counts"]["allocations"] == 0
    assert row["counts"]["compilations"] == (measure in ("cold_start", "compile"))
    assert "not installed" in example.skips[f"{CASE}/{measure}@flashinfer"]


def test_interpreter_time_is_never_reported_as_speed(example):
    assert "not run" in example.skips[f"{CASE}/steady"]


def test_bfloat16_is_checked_with_no_gpu(example):
    row = example.rows["example/fused_add_norm/rows=4/dtype=bfloat16/launch"]
    assert row["checked"] == "interpreter"
    assert row["error"] < 2**-8


@pytest.mark.parametrize("measure", ["cold_start", "warm_start"])
def test_the_phases_of_a_start_add_up_to_it(example, measure):
    row = example.rows[f"{CASE}/{measure}"]
    phases = row["phases"]
    whole = sum(phases[name] for name in ("interpreter", "import", "setup", "first_call"))
    assert whole == pytest.approx(row["seconds"], rel=1e-4)
    assert {"import.torch", "import.triton", "first_call.key_hash"} <= phases.keys()
    assert ("first_call.cubin" in phases) == (measure == "cold_start")
    assert row["counts"]["modules"] > 100


def test_compile_has_a_phase_for_each_stage_and_none_for_loading_the_compiler(example):
    row = example.rows[f"{CASE}/compile"]
    assert {"frontend", "ttir", "ttgir", "llir", "ptx", "cubin"} <= row["phases"].keys()
    assert not {"key_hash", "driver_build"} & row["phases"].keys()
    assert row["counts"]["registers"] > 0


@pytest.mark.slow
def test_an_amd_target_has_its_own_stages(project):
    skip_outside(*AMD_LINKER)
    arguments = ("--quick", "--target", "gfx942", "--filter", "caches/lazy")
    row = Run(project, *arguments).rows["caches/lazy/compile"]
    assert row["environment"]["target"] == "gfx942"
    assert "hsaco" in row["phases"]
    # Triton is first imported inside the timed call here.
    assert (row["checked"], row["counts"]["compilations"]) == ("interpreter", 1)
    assert "key_hash" not in row["phases"]


@pytest.mark.slow
def test_a_warm_start_that_compiles_fails(project):
    failures = Run(project, "--quick", "--filter", "caches/new_key", expect=3).failures
    assert "warm cache" in failures["caches/new_key/warm_start"]


@pytest.mark.slow
def test_a_cold_start_that_a_disk_cache_serves_fails(project):
    variables = {"OWN_CACHE": project / "own"}
    run = Run(project, "--filter", "caches/own_cache", expect=3, env=variables)
    assert "nothing from a disk cache" in run.failures["caches/own_cache/cold_start"]


@pytest.fixture(scope="module")
def on_the_cpu(project):
    arguments = ("--quick", "--keep-passing", "--group", "cpu", "--param", "dtype=float64,float32")
    return Run(project, *arguments, expect=3)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.slow
def test_the_order_is_restore_poison_before_each_call(on_the_cpu, dtype):
    row = on_the_cpu.rows[f"cpu/ordered/dtype={dtype}/steady"]
    assert (row["timer"], row["checked"]) == ("wall", "reference")


@pytest.mark.slow
def test_each_call_is_given_a_new_value_of_its_own_off_the_clock(on_the_cpu):
    for tag in ("", "@product"):
        start = on_the_cpu.rows[f"cpu/single_use/cold_start{tag}"]
        steady = on_the_cpu.rows[f"cpu/single_use/steady{tag}"]
        assert start["checked"] == steady["checked"] == "reference"
        assert steady["stats"]["min"] < 0.02 <= start["phases"]["setup"]
    assert "8 of 8 elements wrong" in on_the_cpu.failures["cpu/single_use/steady@wrong"]


@pytest.mark.slow
def test_a_baseline_that_cannot_be_compiled_whole_fails(on_the_cpu):
    assert sorted(on_the_cpu.failures) == [
        "cpu/broken_graph/steady@compiled",
        "cpu/single_use/cold_start@wrong",
        "cpu/single_use/steady@wrong",
    ]
    assert "graph_break" in on_the_cpu.failures["cpu/broken_graph/steady@compiled"]


@pytest.mark.slow
def test_a_baseline_with_compile_runs_under_the_compiler(on_the_cpu):
    assert on_the_cpu.rows["cpu/whole_graph/steady@compiled"]["checked"] == "reference"
