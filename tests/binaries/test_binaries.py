"""Reading cubins and native libraries, on what the real compilers make."""

import ctypes
import random
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from orchestrator.binaries import cubins, elf, fatbins, host_code, names, sass, tools
from orchestrator.protocol.replies import Counts, DeviceWork
from orchestrator.worker.counters import loaded_cubins, native_kernels

pytestmark = pytest.mark.xdist_group("binaries")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
needs_binutils = pytest.mark.skipif(
    not (shutil.which("g++") and shutil.which("objdump")), reason="needs g++ and objdump"
)
TOOLS = tools.folder_in_triton()

KERNELS = """\
__global__ void __launch_bounds__(256, 8) spilling(float* x, int n) {
    float values[48];
    for (int i = 0; i < 48; i++) values[i] = x[i * n + threadIdx.x];
    for (int step = 0; step < n; step++)
        for (int i = 0; i < 48; i++) values[i] += values[(i + 7) % 48] * 0.5f;
    for (int i = 0; i < 48; i++) x[i * n + threadIdx.x] = values[i];
}
namespace {
template <typename T> __global__ void copy(const T* x, T* y) { y[threadIdx.x] = x[threadIdx.x]; }
}
extern "C" __global__ void product(float* y, unsigned a) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%4},{%4},{%0,%1,%2,%3};"
        : "+f"(y[0]), "+f"(y[1]), "+f"(y[2]), "+f"(y[3]) : "r"(a));
}
void use() { copy<float4><<<1, 1>>>(0, 0); copy<short><<<1, 1>>>(0, 0); }
"""
WIDE, NARROW = (
    f"void (anonymous namespace)::copy<{kind}>({kind} const*, {kind}*)"
    for kind in ("float4", "short")
)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binaries")
    (folder / "k.cu").write_text(KERNELS)
    targets = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in (80, 90)]
    flags = ["-O3", "-lineinfo", "-shared", "-Xcompiler=-fPIC", "-Xfatbin=-compress-all"]
    subprocess.run(["nvcc", *flags, *targets, "k.cu", "-o", "libk.so"], cwd=folder, check=True)
    return folder / "libk.so"


def kernels_of(library, target):
    with elf.opened(str(library)) as opened:
        return {
            names.demangled(kernel.symbol): kernel
            for place in fatbins.places(opened)
            for kernel in fatbins.kernels(opened.image[place], target, TOOLS)
        }


@pytest.mark.slow
@needs_nvcc
def test_each_kernel_has_the_figures_that_cuobjdump_prints(library):
    usage = tools.output("cuobjdump", "-res-usage", "-arch=sm_90", str(library), folder=TOOLS)
    printed = re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+)", usage)
    read = kernels_of(library, 90)
    assert len(read) == 4 and read["spilling(float*, int)"].stack_bytes > 0
    assert {(e.symbol, str(e.registers), str(e.stack_bytes)) for e in read.values()} == set(printed)


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize(("target", "built"), [(90, {90}), (89, {80}), (75, set()), (100, set())])
def test_the_cubin_is_the_one_that_the_driver_would_load(library, target, built):
    assert {cubins.architecture(e.cubin) for e in kernels_of(library, target).values()} == built


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize(
    ("name", "kind", "source"),
    [
        (WIDE, "loads of 16 bytes", "k.cu:9"),
        (NARROW, "stores of 2 bytes", "k.cu:9"),
        ("product", "tensor core instructions", "k.cu:11"),
    ],
)
def test_the_instructions_and_the_line_are_the_kernels_own(library, name, kind, source):
    facts = sass.facts(sass.listing(kernels_of(library, 90)[name], TOOLS), str(library.parent))
    assert (facts["instructions"][kind], facts["source"]) == (1, source)
    assert "local memory accesses" not in facts["instructions"]


@pytest.mark.slow
@needs_nvcc
def test_a_kernel_in_no_file_is_found_in_memory(library):
    held = kernels_of(library, 90)[WIDE]
    facts = native_kernels.described([{"name": WIDE}, {"name": "never_compiled"}], 90)
    assert (facts[WIDE]["digest"], facts[WIDE]["spill_bytes"]) == (held.digest, 0)
    assert facts["never_compiled"] == {"unread": "it is in no cubin that could be found"}
    assert loaded_cubins.in_memory({WIDE}, 120) == {}


@pytest.fixture
def inspected(library, monkeypatch):
    """What an inspection makes of the kernels that a profiler named, with the library loaded."""
    ctypes.CDLL(str(library))
    monkeypatch.setattr(native_kernels.devices.current, "target", lambda: "sm_90")
    monkeypatch.setattr(native_kernels, "_of_triton", lambda _: [{"name": "t", "spill_bytes": 8}])
    tracer = SimpleNamespace(saw_graph_launch=False)
    monkeypatch.setattr(native_kernels.cupti, "tracer", lambda: tracer)
    runtime = SimpleNamespace(on_any_rank=bool, setup=SimpleNamespace(artifacts=""))

    def inspect(*names):
        work = DeviceWork(names, tuple({"name": name, "seconds": 1.0} for name in names))
        details = {"kernels_of_torch": ["of_an_aten_op"]}
        instance = SimpleNamespace(runtime=runtime)
        work, counts = native_kernels.with_machine_code(instance, work, Counts({}, {}), details)
        return {each["name"]: each for each in work.kernels}, counts.most

    return inspect


@pytest.mark.slow
@needs_nvcc
def test_a_native_kernels_spills_are_counted_with_tritons(inspected, library):
    kernels, counts = inspected(name := "spilling(float*, int)", "t")
    stack_bytes = kernels_of(library, 90)[name].stack_bytes
    assert counts == {"spill_bytes": stack_bytes + 8}
    assert kernels[name]["source"] == "k.cu:1" and "unread" not in kernels["t"]


@pytest.mark.slow
@needs_nvcc
def test_the_kernels_of_torch_and_triton_start_no_search(inspected, monkeypatch):
    monkeypatch.setattr(loaded_cubins, "in_libraries", None)
    monkeypatch.setattr(loaded_cubins, "in_memory", None)
    names = "of_an_aten_op", "void at::native::fill<4>(int)", "nvjet_tst_128x256", "Memset", "t"
    kernels, counts = inspected(*names)
    assert counts == {} and all(each.keys() == {"name", "seconds"} for each in kernels.values())


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize("name", ["void vllm::norm<c10::Half>(at::PhiloxCudaState)", "gemm_kernel"])
def test_a_kernel_that_only_looks_like_torchs_is_searched_for(inspected, name):
    assert "unread" in inspected(name)[0][name]


@pytest.mark.slow
@needs_nvcc
def test_without_the_disassembler_a_kernel_still_has_its_spills(inspected, monkeypatch):
    real = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name, **how: name != "nvdisasm" and real(name, **how)
    )
    kernels, _ = inspected("product")
    assert kernels["product"]["unread"] == "nvdisasm is not installed"
    assert kernels["product"]["spill_bytes"] == 0 and kernels["product"]["digest"]


@pytest.mark.slow
@needs_nvcc
def test_a_damaged_cubin_is_read_or_refused_and_nothing_else(library):
    cubin, draw, refused = kernels_of(library, 90)[WIDE].cubin, random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(cubin[: draw.choice([len(cubin), draw.randrange(len(cubin))])])
        for _ in range(min(40, len(damaged))):
            damaged[draw.randrange(len(damaged))] = draw.randrange(256)
        try:
            cubins.kernels(bytes(damaged))
        except elf.Unreadable:
            refused += 1
    assert 0 < refused < 300


def test_a_missing_or_failing_tool_says_so():
    with pytest.raises(elf.Unreadable, match=r"^no-such-tool is not installed$"):
        tools.output("no-such-tool", folder=TOOLS)
    with pytest.raises(elf.Unreadable, match=r"^nvdisasm failed: \w"):
        sass.disassembled(b"not a cubin", TOOLS)


FUNCTIONS = """\
#include <cstdio>
#include <vector>
extern "C" float scale(float* x, int n) {{ {edit} return x[0] * {factor}f; }}
__attribute__((noinline)) static double mean(const std::vector<double>& v) {{
    double total = 0.25;
    for (double each : v) total += each;
    return total / v.size();
}}
double report(int n) {{ std::puts(__FILE__); return mean(std::vector<double>(n, 1.5)); }}
"""


def built(folder, *flags, edit="", factor="2.5"):
    folder.mkdir()
    (folder / "f.cpp").write_text(FUNCTIONS.format(edit=edit, factor=factor))
    command = ["g++", "-O2", "-shared", "-fPIC", *flags, folder / "f.cpp", "-o", folder / "f.so"]
    subprocess.run(command, check=True)
    return str(folder / "f.so")


@needs_binutils
@pytest.mark.parametrize(
    ("change", "differing"),
    [
        ({}, []),
        ({"edit": 'for (int i = 0; i < n; i++) std::printf("%f", x[i] * 7.5f);'}, ["scale"]),
        ({"factor": "3.5"}, ["scale"]),
    ],
)
def test_only_the_edited_function_differs_though_the_others_move(tmp_path, change, differing):
    before = host_code.function_digests(built(tmp_path / "a"))
    after = host_code.function_digests(built(tmp_path / ("a longer path" * 3), **change))
    assert "_Z6reporti" in after
    assert [name for name in after if before.get(name) != after[name]] == differing


@needs_binutils
def test_a_stripped_library_says_that_it_is(tmp_path):
    with pytest.raises(elf.Unreadable, match="it is stripped"):
        host_code.function_digests(built(tmp_path / "a", "-s"))


@pytest.mark.parametrize("symbol", ["_ZNK3ops5Clock3napEv", "_ZN3ops3napB5cxx11Ev", "_Z3napi"])
def test_a_qualifier_is_not_taken_for_a_functions_name(symbol):
    assert names.unqualified(names.demangled(symbol)) == "nap"
