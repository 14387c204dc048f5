"""What import-linter cannot see: private names of torch and Triton, and what is really loaded."""

import ast
import re
import subprocess
import sys
import types

import pytest
from helpers.harness import ROOT, environment
from helpers.suite_runs import Run, write_suite

from orchestrator.protocol import catalog
from orchestrator.worker import compilers
from orchestrator.worker.compat import torch_internals
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.refusal import Refusal

pytestmark = pytest.mark.quick

PACKAGE = ROOT / "orchestrator"
# What a new release of torch or Triton may break. Nothing that times, checks or counts is here.
ADAPTERS = [
    *("compat/*.py", "compilers/*.py", "interpreter/*.py", "no_gpu/*.py", "shortcuts/*.py"),
    *("in_place/profiling.py", "script_timers/timer_internals.py"),
]
# What Python itself documents, despite the underscore.
PYTHONS_OWN = {
    "_asdict",
    "_exit",
    "_field_defaults",
    "_fields",
    "_getframe",
    "_make",
    "_replace",
    "_current_frames",
}
IMPORTLIBS_OWN = {"_find_and_load", "_find_spec", "_gcd_import", "_run_code"}
PRIVATE = re.compile(r"_[A-Za-z]\w*")
# Triton marks little as private, but promises nothing below these.
PRIVATE_PATH = re.compile(
    r"(torch|triton)(\.\w+)*\._[A-Za-z][\w.]*|triton\.(backends|compiler|knobs|runtime)\b[\w.]*"
)
# Only imported ahead of time, and passed over if they are gone.
HARMLESS = {"torch._dynamo", "torch._inductor.compile_fx"}


def private_names(source):
    """Types are not known here, so any private attribute counts unless its own module sets it."""
    nodes = list(ast.walk(ast.parse(source)))
    own = {each.name for each in nodes if isinstance(each, ast.FunctionDef)} | {
        each.attr
        for each in nodes
        if isinstance(each, ast.Attribute) and ast.unparse(each.value) in ("self", "cls", "super()")
    }
    own |= PYTHONS_OWN | IMPORTLIBS_OWN
    for node in nodes:
        names, paths = [], []
        match node:
            case ast.Attribute(attr=name):
                names, paths = [name], [ast.unparse(node)] * (name not in own)
            case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(name), *_]):
                names = [name]
            case ast.Call(ast.Name("lookup"), [_, ast.Constant(str(name))]):
                names = name.split(".")
            case ast.Import(aliases):
                paths = [each.name for each in aliases]
            case ast.ImportFrom(module, aliases):
                paths = [f"{module}.{each.name}" for each in aliases]
            case ast.Constant(str(text)):
                paths = [text] * (text not in HARMLESS)
        yield from (n for n in names if PRIVATE.fullmatch(n) and n not in own)
        yield from filter(PRIVATE_PATH.fullmatch, paths)


@pytest.mark.parametrize(
    "source",
    [
        "tensor._version",
        "torch._C.DisableTorchFunction()",
        "import torch._dynamo",
        "from torch import _inductor",
        "from triton.runtime import jit",
        "triton.knobs.runtime",
        "sys.modules['torch._dynamo.utils']",
        "getattr(kernel, '_init_handles')",
        "lookup(torch, 'cuda._sleep')",
    ],
)
def test_the_search_finds_each_way_to_reach_a_private_name(source):
    assert list(private_names(source))


def test_only_the_adapters_of_torch_and_triton_touch_private_names():
    adapters = {file for pattern in ADAPTERS for file in PACKAGE.glob(f"worker/{pattern}")}
    files = {*PACKAGE.rglob("*.py")} - adapters
    found = {str(file.relative_to(PACKAGE)): {*private_names(file.read_text())} for file in files}
    assert {file: names for file, names in found.items() if names} == {}


def test_no_module_of_the_parent_loads_torch_triton_or_the_worker():
    script = """
import pathlib, sys
for file in pathlib.Path("orchestrator").rglob("*.py"):
    if file.parts[1] not in ("worker", "__main__.py"):
        __import__(".".join(file.with_suffix("").parts).removesuffix(".__init__"))
print(*sys.modules)
"""
    command = [sys.executable, "-c", script]
    loaded = set(subprocess.check_output(command, cwd=ROOT, env=environment(), text=True).split())
    assert "orchestrator.workflows.live.comparison" in loaded
    assert not loaded & {"torch", "triton", "orchestrator.worker"}


def test_every_entry_of_the_catalog_has_its_modules():
    named = {
        "runner/measures": catalog.MEASURES,
        "worker/measures": {each.first_call for each in catalog.MEASURES.values()} - {None},
        "gates": catalog.GATES,
        "worker/checks/probes": [name for name, each in catalog.GATES.items() if each.stage],
        "worker/timers": catalog.TIMERS,
        "worker/counters": catalog.COUNTERS,
        "worker/devices": catalog.DEVICES,
    }
    files = [f"{folder}/{name}.py" for folder, names in named.items() for name in names]
    assert [file for file in files if not (PACKAGE / file).exists()] == []


def test_every_module_that_a_string_or_a_comment_names_exists():
    """Much of the package runs only on a GPU, where a stale name would first be noticed."""
    text = "".join(file.read_text() for file in PACKAGE.rglob("*.py"))
    modules = re.findall(r'"orchestrator\.([\w.]+)"', text)
    paths = [
        *re.findall(r"\b(?:worker|runner|protocol)/[a-z_/]+\.py", text),
        *(f"{name.replace('.', '/')}.py" for name in modules),
        *(f"worker/{path}" for path in compilers._RUN_BY_TRACE_FUNCTIONS),
    ]
    assert "worker/devices/process_group.py" in paths
    assert [path for path in paths if not (PACKAGE / path).exists()] == []


@pytest.fixture
def later_torch(monkeypatch):
    torch = types.ModuleType("torch")
    torch.__version__, torch.cuda = "99.1.0", types.ModuleType("torch.cuda")
    monkeypatch.setitem(sys.modules, "torch", torch)
    return torch


def test_a_name_that_a_module_has_lost_is_refused_with_the_version(later_torch):
    with pytest.raises(Refusal, match=r"torch 99\.1\.0 has no torch\.cuda\._sleep, which"):
        torch_internals.spin_gpu(1)


def test_a_name_that_an_object_has_lost_is_refused_with_the_version(later_torch):
    tensor = type("Tensor", (), {"__module__": "torch"})()
    with pytest.raises(Refusal, match=r"torch 99\.1\.0 has no torch\.Tensor\._version, which"):
        lookup(tensor, "_version")


def test_a_triton_that_lacks_what_a_worker_hooks_fails_the_run_and_is_named(tmp_path):
    (tmp_path / "triton.py").write_text("__version__ = '99.1.0'\n")
    source = """
        @benchmark
        def uses_triton(b):
            import triton
            b.timed(lambda: 1)
    """
    run = Run(write_suite(tmp_path, g=source), "--quick", expect=3)
    assert "triton 99.1.0 has no triton." in run.failures["g/uses_triton/steady"]
