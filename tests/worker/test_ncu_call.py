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

from orchestrator.worker import devices, ncu_call

WARM = ["prepare", "call"] * 3 + ["prepare", "wait"]


@pytest.mark.parametrize(
    ("uses_gpu", "expected"),
    [(True, ["enter", "call", "wait", "leave"]), (False, ["call", "wait"])],
)
def test_one_warm_call_is_profiled_without_its_prelude(monkeypatch, uses_gpu, expected):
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
    ncu_call.make(
        SimpleNamespace(call=lambda: steps.append("call"), prelude=lambda: steps.append("prepare"))
    )
    assert steps == WARM + expected


# Like ncu, it writes its report only once its program has ended.
STAND_IN = """\
    #!/bin/sh
    until [ "$1" = --export ]; do shift; done
    report=$2
    shift 2
    echo "start $report" >> "$EVENTS"
    UNDER_NCU=$OUTCOME "$@"
    sleep 0.2
    echo "end $report" >> "$EVENTS"
    touch "$report" && echo "==PROF== Report: $report"
"""
LIBRARY = """
import os

def add():
    if outcome := os.environ.get("UNDER_NCU"):
        print("call", file=open(os.environ["EVENTS"], "a"))
        if outcome == "dies":
            os._exit(9)
    return 1
"""
PLAIN = {
    "library.py": LIBRARY,
    "benchgroups/g.py": "import library\nfrom orchestrator import benchmark\n\n"
    "@benchmark\ndef add(b):\n    b.timed(library.add)\n",
    "bench.py": "import library, timing\n\ntiming.time_it(library.add)\n",
    "timing.py": "def time_it(call):\n    call()\n    return 1.0\n",
    "pyproject.toml": '[tool.orchestrator]\ntimers = ["timing.time_it"]\n',
}


def profiled(tmp_path, flags, outcome):
    """Gives the finished command, and what happened under the stand-in."""
    project, program, events = (tmp_path / each for each in ("project", "ncu", "events"))
    commit(project, PLAIN)
    program.write_text(textwrap.dedent(STAND_IN))
    program.chmod(0o755)
    variables = {"ORCHESTRATOR_NCU": "ncu -k add", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    variables |= {"EVENTS": str(events), "OUTCOME": outcome}
    done = orchestrator(
        "ab", "HEAD", *flags, "--quick", "--advisory=all", cwd=project, env=variables
    )
    return done, events.read_text().replace(f"{project}/", "").splitlines()


@pytest.mark.parametrize("flags", [(), ("--script", "bench.py")])
def test_each_side_is_profiled_alone_and_the_user_is_told_where_its_report_is(tmp_path, flags):
    done, events = profiled(tmp_path, flags, "passes")
    base, new = ([f"start {e}-%i", *["call"] * 4, f"end {e}-%i"] for e in ("base", "new"))
    assert events == base + new
    for side in ("base", "new"):
        assert f"Report: {tmp_path}/project/{side}-%i" in done.stderr


@pytest.mark.parametrize("flags", [(), ("--script", "bench.py")])
def test_a_profiler_that_fails_is_reported_and_fails_no_row(tmp_path, flags):
    done, _ = profiled(tmp_path, flags, "dies")
    assert done.stderr.count("could not be profiled") == 2
    assert "broke" not in done.stdout


def test_a_profiler_that_is_not_installed_is_named(tmp_path):
    commit(tmp_path, PLAIN)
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
@pytest.mark.xdist_group("gpu")  # a card has one set of counters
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
