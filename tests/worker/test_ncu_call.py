"""The one warm call that Nsight Compute profiles on each side."""

import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from helpers.harness import orchestrator
from helpers.repositories import commit

from orchestrator.worker import devices
from orchestrator.worker.counters import ncu

PROFILED = ["prepare", "wait", "enter", "call", "wait", "leave", "wait"]


@pytest.mark.parametrize(
    ("variable", "uses_gpu", "expected"),
    [("ncu", True, PROFILED), ("", True, []), ("ncu", False, [])],
)
def test_one_call_is_profiled_and_only_on_request(monkeypatch, variable, uses_gpu, expected):
    steps = []

    @contextmanager
    def profile():
        steps.append("enter")
        yield
        steps.append("leave")

    cuda = SimpleNamespace(profiler=SimpleNamespace(profile=profile))
    gpu = SimpleNamespace(is_in_use=lambda: uses_gpu, waiter=lambda: lambda: steps.append("wait"))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(devices, "current", gpu)
    monkeypatch.setenv("ORCHESTRATOR_NCU", variable)
    instance = SimpleNamespace(call=lambda: steps.append("call"))
    ncu.count(instance, iter(lambda: steps.append("prepare"), "never"))
    assert steps == expected


# Like ncu, it writes its report only once its program has ended.
STAND_IN = """\
    #!/bin/sh
    until [ "$1" = --export ]; do shift; done
    report=$2
    shift 2
    "$@"
    sleep 0.2
    echo "$TMPDIR" > "$report" && echo "==PROF== Report: $report"
"""
PLAIN = "from orchestrator import benchmark\n\n@benchmark\ndef add(b):\n    b.timed(lambda: 1)\n"


def test_each_side_gets_to_write_its_report_and_the_user_is_told_where(tmp_path):
    project, program = tmp_path / "project", tmp_path / "ncu"
    commit(project, {"benchgroups/g.py": PLAIN})
    program.write_text(textwrap.dedent(STAND_IN))
    program.chmod(0o755)
    variables = {"ORCHESTRATOR_NCU": "ncu -k add", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    flags = ("--quick", "--advisory", "all")
    done = orchestrator("ab", "HEAD", *flags, cwd=project, env=variables)
    for side in ("base", "new"):
        assert f"Report: {project}/{side}-%i" in done.stderr
    locked_in = {(project / f"{side}-%i").read_text() for side in ("base", "new")}
    assert len(locked_in) == 1


def test_a_profiler_that_is_not_installed_is_named(tmp_path):
    commit(tmp_path, {"benchgroups/g.py": PLAIN})
    done = orchestrator("ab", "HEAD", cwd=tmp_path, env={"ORCHESTRATOR_NCU": "no-ncu"}, expect=2)
    assert "names no-ncu, which is no program on the PATH" in done.stderr


ON_GPU = {
    "benchgroups/g.py": """
        from orchestrator import benchmark

        @benchmark
        def negate(b):
            x = b.randn(1024)
            b.timed(lambda: x.neg())
    """,
    "bench.py": """
        import torch, triton.testing

        x = torch.randn(1024, device="cuda")
        triton.testing.do_bench(lambda: x.neg())
    """,
}


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
@pytest.mark.parametrize("flags", [(), ("--script", "bench.py")])
def test_each_sides_report_holds_one_launch(tmp_path, flags):
    commit(tmp_path, {name: textwrap.dedent(text) for name, text in ON_GPU.items()})
    variables = {"ORCHESTRATOR_NCU": "ncu --section LaunchStats"}
    flags += ("--device", "cuda", "--quick", "--advisory", "all")
    done = orchestrator("ab", "HEAD", *flags, cwd=tmp_path, env=variables)
    for side in ("base", "new"):
        reports = [*tmp_path.glob(f"{side}-*.ncu-rep")]
        assert len(reports) == 1, done.stderr
        shown = subprocess.check_output(["ncu", "--import", *reports], text=True)
        assert shown.count("Grid Size") == 1 and "neg" in shown
