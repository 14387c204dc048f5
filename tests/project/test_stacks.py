"""What rests on private names of torch and Triton still shows in a row, or a rename is named.

`ci/stacks` runs these on the oldest and the newest supported versions too.
"""

import importlib.util
import re
import tomllib
import types
from pathlib import Path

import pytest
from helpers.harness import ROOT
from helpers.suite_runs import Run, write_suite

from orchestrator.worker.compat import private
from orchestrator.worker.refusal import Refusal
from orchestrator.workflows import doctor

pytestmark = pytest.mark.xdist_group("stacks")

KERNELS = """
import torch, triton
import triton.language as tl

@triton.autotune([triton.Config({"BLOCK": n}) for n in (64, 128)], key=["size"])
@triton.jit
def double(x, out, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, at < size), at < size)

@benchmark(measure="launch")
def tuned(b):
    x = b.randn(200)
    out = b.output(torch.empty_like(x))

    @b.timed
    def call():
        double[lambda config: (triton.cdiv(200, config["BLOCK"]),)](x, out, 200)
        return out

    b.reference(lambda: 2 * x)
"""
GRAPHS = """
import torch

@benchmark
def broken(b):
    x = b.randn(64)

    @torch.compile(backend="aot_eager")
    def halves(x):
        y = x + 1
        torch._dynamo.graph_break()
        return y * 2

    b.timed(lambda: halves(x))
    b.reference(lambda: (x + 1) * 2)

@benchmark
def whole(b):
    x = b.randn(64)
    compiled = torch.compile(lambda x: x + 1, backend="aot_eager", fullgraph=True)
    b.timed(lambda: compiled(x))
    b.reference(lambda: x + 1)

@benchmark(measure="compile")
def staged(b):
    x = b.randn(64)
    compiled = torch.compile(lambda x: x.sin() + 1, backend="aot_eager")
    b.timed(lambda: compiled(x))
    b.reference(lambda: x.sin() + 1)

@benchmark
def allocates(b):
    x = b.randn(1024)
    b.timed(lambda: (x + 1) * 2)
    b.reference(lambda: 2 * x + 2)

@benchmark
def changes_a_setting(b):
    def call():
        torch.backends.cuda.matmul.allow_tf32 = True
        return 1

    b.timed(call)
"""
SCRIPT = """
import torch, triton.testing
from torch.utils.benchmark import Timer

x = torch.randn(256)
triton.testing.do_bench(lambda: x + 1)
Timer("x * 2", globals={"x": x}).timeit(5)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, device):
    project = write_suite(tmp_path_factory.mktemp("stack"), kernels=KERNELS, graphs=GRAPHS)
    return Run(project, "--quick", "--keep-passing", device=device, expect=3)


def row_of(run, name):
    assert name in run.rows, run.stderr
    return run.rows[name]


@pytest.mark.slow
def test_a_tuned_kernel_is_seen_with_its_config_grid_and_registers(run):
    row = row_of(run, "kernels/tuned/launch")
    (kernel,) = row["kernel_details"]
    block = int(re.search(r"BLOCK: (\d+)", row["autotune"]["double"])[1])
    assert (kernel["name"], kernel["grid"]) == ("double", [-(-200 // block), 1, 1])
    assert row["counts"]["kernels"] == 1 and row["counts"]["registers"] > 0
    assert row["checked"] != "none"


@pytest.mark.slow
def test_a_graph_break_is_counted_and_placed(run):
    row = row_of(run, "graphs/broken/steady")
    assert row["counts"]["graph_breaks"] == 1
    assert "graphs.py:" in row["host_details"]["places"]["graph_breaks"][0]
    assert row_of(run, "graphs/whole/steady")["counts"]["graph_breaks"] == 0


@pytest.mark.slow
def test_the_stages_of_torch_compile_are_phases(run):
    assert {"dynamo", "aot_autograd"} <= row_of(run, "graphs/staged/compile")["phases"].keys()


@pytest.mark.slow
def test_allocations_are_counted_and_a_changed_setting_is_refused(run):
    row = row_of(run, "graphs/allocates/steady")
    assert (row["counts"]["allocations"], row["counts"]["peak_bytes"]) == (2, 8192)
    assert row["environment"]["precision"]["cuda.matmul.fp32_precision"] == "ieee"
    assert "fp32_precision" in run.failures["graphs/changes_a_setting/steady"]


@pytest.mark.slow
def test_a_scripts_timers_give_rows(tmp_path):
    (tmp_path / "bench.py").write_text(SCRIPT)
    assert len(Run(tmp_path, "--script", "bench.py").rows) == 2


def renamed_copy(folder, package, file, old, new):
    """Links to the installed package, but for one file, in which a name is another."""
    source, copy = Path(importlib.util.find_spec(package).origin).parent, folder / package
    for step in Path(file).parts:
        copy.mkdir()
        for entry in source.iterdir():
            if entry.name not in (step, "__pycache__"):
                (copy / entry.name).symlink_to(entry)
        source, copy = source / step, copy / step
    assert old in source.read_text()
    copy.write_text(source.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "named"),
    [
        ("runtime/autotuner.py", "best_config", "Autotuner.run that uses best_config"),
        ("runtime/autotuner.py", "cache_results", "Autotuner.run that uses cache_results"),
        ("compiler/compiler.py", "def launch_metadata", "CompiledKernel.launch_metadata"),
    ],
)
def test_a_name_that_triton_has_changed_fails_the_run_by_name(tmp_path, file, old, named):
    write_suite(tmp_path, g="import triton\n\n@benchmark\ndef one(b):\n    b.timed(lambda: 1)\n")
    renamed_copy(tmp_path, "triton", file, old, f"{old}_2")
    said = Run(tmp_path, "--quick", expect=3).stderr
    assert re.search(rf"triton \S+ has no \S+{named}, which the orchestrator relies on", said)


def test_an_inner_function_that_has_moved_or_lost_a_variable_is_named():
    module = types.ModuleType("library")
    exec("def outer(self):\n    def inner():\n        return self", vars(module))
    private.require_code(module, "outer.<locals>.inner", ("self",))
    with pytest.raises(Refusal, match=r"has no library\.outer\.<locals>\.other,"):
        private.require_code(module, "outer.<locals>.other", ())
    with pytest.raises(Refusal, match="inner that uses context"):
        private.require_code(module, "outer.<locals>.inner", ("context",))


def test_a_counter_may_move_to_another_file_but_not_change_its_name(tmp_path):
    (tmp_path / "part").mkdir()
    (tmp_path / "part/moved.py").write_text('counters["graphs_made"] += 1')
    library = types.ModuleType("library")
    library.__file__ = str(tmp_path / "__init__.py")
    private.require_key(library, "part/usual.py", "graphs_made")
    with pytest.raises(Refusal, match="counter named graphs,"):
        private.require_key(library, "part/usual.py", "graphs")


def test_the_package_doctor_and_the_script_agree_on_the_oldest_stack():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for package, (major, minor) in doctor._OLDEST.items():
        assert f"{package}>={major}.{minor}" in declared
        assert f"{package}=={major}.{minor}.0" in (ROOT / "ci/stacks").read_text()
