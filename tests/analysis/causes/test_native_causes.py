"""Changes to C, C++ and CUDA C++, through `ab` with a build."""

import shutil
import textwrap

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.repositories import commit, verdicts, write

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("native_causes")]
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
needs_binutils = pytest.mark.skipif(
    not (shutil.which("g++") and shutil.which("objdump")), reason="needs g++ and objdump"
)

HOST_CODE = """\
    extern "C" int mix(int state) {{
        for (volatile int i = 0; i < {steps}; i = i + 1) state = (state * 5 + 3) % 7;
        return state / 7;
    }}
    extern "C" int untouched(int state) {{ return mix(state) + 1; }}
"""
HOST_BENCHMARKS = """\
    import ctypes, pathlib, time
    from orchestrator import benchmark

    folder = pathlib.Path(__file__).parent.parent
    named, stripped = (ctypes.CDLL(str(folder / name)) for name in ("named.so", "stripped.so"))

    @benchmark
    def with_symbols(b):
        b.timed(lambda: named.mix(1))

    @benchmark
    def without_symbols(b):
        b.timed(lambda: stripped.mix(1))

    @benchmark
    def only_python(b):
        slow = "9000" in (folder / "mix.cpp").read_text()
        b.timed(lambda: time.sleep(0.005 if slow else 0.001))
"""


@needs_binutils
def test_the_host_function_whose_code_differs_is_named_for_the_rows_that_run_it(tmp_path):
    files = {"benchgroups/g.py": textwrap.dedent(HOST_BENCHMARKS), ".gitignore": "*.so"}
    commit(tmp_path, files | {"mix.cpp": HOST_CODE.format(steps=10_000)})
    write(tmp_path, {"mix.cpp": HOST_CODE.format(steps=90_000)})
    build = "g++ -O2 -shared -fPIC mix.cpp -o named.so && strip named.so -o stripped.so"
    found, _ = verdicts("ab", "HEAD", "--quick", "--build", build, cwd=tmp_path, expect=1)
    said = {row["benchmark"]: row["explanations"] for row in found.values()}
    assert said["with_symbols"][0].endswith("; in named.so, the code of mix differs")
    assert said["without_symbols"][0].endswith(
        "; stripped.so differs, but its functions cannot be named, since it is stripped"
    )
    assert said["only_python"] and ".so" not in " ".join(said["only_python"])


KERNELS = """\
__global__ void __launch_bounds__(256, {blocks}) smooth(const float* x, float* y, int rows) {{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float values[48];
    for (int i = 0; i < 48; i++) values[i] = x[i * rows + row];
    for (int step = 0; step < 16; step++)
        for (int i = 0; i < 48; i++) values[i] = 0.5f * (values[i] + values[(i + 7) % 48]);
    for (int i = 0; i < 48; i++) y[i * rows + row] = values[i];
}}
__global__ void untouched(float* y) {{ y[threadIdx.x] += 1; }}
extern "C" void launch(const float* x, float* y, int rows) {{
    smooth<<<rows / 256, 256>>>(x, y, rows);
    untouched<<<1, 32>>>(y);
}}
extern "C" int on_the_host(int value) {{ return value + 1; }}
"""
SAME_KERNEL = """\
{comment}
namespace {{ __global__ void twice(const float* x, float* y) {{ y[threadIdx.x] = 2 * x[0]; }} }}
extern "C" void launch(const float* x, float* y, int) {{ twice<<<1, 32>>>(x, y); }}
"""
CUDA_BENCHMARKS = """\
    import ctypes, pathlib, torch
    from orchestrator import benchmark

    def library(name):
        return ctypes.CDLL(str(pathlib.Path(__file__).parent.parent / f"{name}.so"))

    @benchmark(params={"name": ["spills", "same"]})
    def kernel(b, name):
        launch, x = library(name).launch, b.randn(48, 2**16)
        y = torch.zeros_like(x)
        pointers = [ctypes.c_void_p(each.data_ptr()) for each in (x, y)]
        b.timed(lambda: (launch(*pointers, 2**16), y)[1])

    @benchmark
    def host(b):
        function = library("spills").on_the_host
        b.timed(lambda: function(1))
        b.reference(lambda: 2)
"""


@pytest.fixture(scope="module")
def cuda(tmp_path_factory, device):
    folder = tmp_path_factory.mktemp("cuda")
    files = {"benchgroups/g.py": textwrap.dedent(CUDA_BENCHMARKS), ".gitignore": "*.so"}
    sources = {"spills.cu": KERNELS.format(blocks=1), "same.cu": SAME_KERNEL.format(comment="")}
    commit(folder, files | sources)
    write(folder, {"spills.cu": KERNELS.format(blocks=8)})
    write(folder, {"same.cu": SAME_KERNEL.format(comment="// a remark\n// of two lines")})
    target = "native" if device == "cuda" else "sm_90"
    nvcc = f"nvcc -O3 -arch={target} -lineinfo -shared -Xcompiler -fPIC"
    build = f"{nvcc} spills.cu -o spills.so && {nvcc} same.cu -o same.so"
    flags = ("--device", device, "--quick", "--explain", "why", "--build", build)
    found, _ = verdicts("ab", "HEAD", *flags, "--threshold", "20%", cwd=folder, expect=1)
    return folder, {row["id"].split("/")[-2]: row for row in found.values()}


@needs_nvcc
def test_a_cuda_kernel_that_spills_fails_and_is_named_with_its_line(cuda, device):
    folder, rows = cuda
    row = rows["name=spills"]
    assert row["verdict"] == "regressed" and "spill_bytes rose from 0" in row["reason"]
    first = row["explanations"][0]
    assert first.startswith("kernel smooth (spills.cu:1)") and "it now spills" in first
    assert "occupancy" not in first and "untouched" not in " ".join(row["explanations"])
    assert row["slower_kernel"] == ("smooth" if device == "cuda" else None)
    (diff,) = folder.glob("why/*spills*/*.sass.diff")
    assert diff.name == "smooth.sass.diff" and "STL" in diff.read_text()


@needs_nvcc
def test_a_comment_in_a_cuda_kernel_changes_nothing(cuda):
    row = cuda[1]["name=same"]
    assert row["verdict"] == "unchanged" and "same machine code" in row["reason"]


@needs_nvcc
def test_a_host_function_beside_kernels_is_still_timed(cuda):
    row = cuda[1]["host"]
    assert row["ratio"] and row["checked"] == "reference" and "spill" not in row["reason"]


STAND_IN_FOR_CUPY = """\
    import os, pathlib

    def compile_using_nvrtc(source):
        pathlib.Path(os.environ["CUPY_CACHE_DIR"], source).touch()

    def kernel(source):
        if not pathlib.Path(os.environ["CUPY_CACHE_DIR"], source).exists():
            compile_using_nvrtc(source)
        return 1
"""
COMPILING = """\
    from cupy.cuda import compiler
    from orchestrator import benchmark

    @benchmark(measure=["compile", "cold_start"])
    def two_kernels(b):
        b.timed(lambda: compiler.kernel("a") + compiler.kernel("b") + compiler.kernel("a"))
        b.reference(lambda: 3)
"""


def test_native_compiling_is_counted_from_an_empty_cache(tmp_path):
    files = {"cupy/cuda/compiler.py": STAND_IN_FOR_CUPY, "benchgroups/g.py": COMPILING}
    write(tmp_path, {name: textwrap.dedent(text) for name, text in files.items()})
    orchestrator("run", "--quick", "--device", "cpu", "--output", "rows.jsonl", cwd=tmp_path)
    rows = {row["measure"]: row for row in read_rows(tmp_path / "rows.jsonl")}
    assert [row["counts"]["compilations"] for row in rows.values()] == [2, 2]
    assert rows["compile"]["phases"]["cupy"] > 0
