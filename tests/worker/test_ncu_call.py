"""The one warm call that each side marks for Nsight Compute."""

import sys
import tempfile
import textwrap
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
from helpers.repositories import commit, verdicts

from orchestrator.process import environment
from orchestrator.worker import devices
from orchestrator.worker.counters import ncu

MARKED = ["wait", "enter new", "enter profile", "call", "wait", "leave profile", "leave new"]


@pytest.mark.parametrize(
    ("variable", "uses_gpu", "expected"),
    [("1", True, ["prepare", *MARKED]), ("", True, []), ("1", False, [])],
)
def test_one_call_is_profiled_and_only_on_request(monkeypatch, variable, uses_gpu, expected):
    steps = []

    @contextmanager
    def recorded(name):
        steps.append(f"enter {name}")
        yield
        steps.append(f"leave {name}")

    cuda = SimpleNamespace(
        nvtx=SimpleNamespace(range=recorded),
        profiler=SimpleNamespace(profile=lambda: recorded("profile")),
    )
    autograd = SimpleNamespace(set_multithreading_enabled=nullcontext)
    gpu = SimpleNamespace(is_in_use=lambda: uses_gpu, waiter=lambda: lambda: steps.append("wait"))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, autograd=autograd))
    monkeypatch.setattr(devices, "current", gpu)
    monkeypatch.setenv("ORCHESTRATOR_NCU", variable)
    instance = SimpleNamespace(
        runtime=SimpleNamespace(setup=SimpleNamespace(side="new (the working tree)")),
        call=lambda: steps.append("call"),
    )
    ncu.count(instance, iter(lambda: steps.append("prepare"), "never"))
    assert steps == expected


LOGS_ITS_RANGES = """\
    import os, torch
    from orchestrator import benchmark

    def logged_push(name, push=torch.cuda.nvtx.range_push):
        with open(os.environ["RANGES_LOG"], "a") as log:
            print(name, file=log)
        return push(name)

    torch.cuda.nvtx.range_push = logged_push

    @benchmark
    def add(b):
        x = b.randn(1024)
        b.timed(lambda: x + 1)
        b.reference(lambda: x + 1)
"""


@pytest.mark.gpu
def test_each_side_of_a_comparison_marks_a_range_with_its_name(tmp_path):
    project, log = tmp_path / "project", tmp_path / "ranges.log"
    commit(project, {"benchgroups/g.py": textwrap.dedent(LOGS_ITS_RANGES)})
    variables = {"ORCHESTRATOR_NCU": "1", "RANGES_LOG": str(log)}
    verdicts("ab", "HEAD", "--device", "cuda", "--quick", cwd=project, env=variables)
    assert sorted(log.read_text().splitlines()) == ["base", "new"]


@pytest.mark.parametrize(("variable", "is_shared"), [("1", True), ("", False)])
def test_a_profiled_worker_keeps_the_folder_of_ncus_socket(
    tmp_path, monkeypatch, variable, is_shared
):
    monkeypatch.setenv("ORCHESTRATOR_NCU", variable)
    variables = environment.for_worker(1, tmp_path, [], is_warm=True)
    assert (variables["TMPDIR"] == tempfile.gettempdir()) == is_shared
