"""Where CUPTI is denied, or another tool holds it, rows are still timed and say how."""

import os

import pytest
from helpers.cupti_holder import ANOTHER_TOOL
from helpers.fake_machine import Benchmark, FakeGpu, fake_fixture  # noqa: F401
from helpers.harness import ROOT, orchestrator
from helpers.suite_runs import Run, write_suite

from orchestrator.protocol.replies import DeviceWork, Evidence, Finding, Inspection, RecordsLost
from orchestrator.protocol.requests import Inspect
from orchestrator.runner.sampling import effort

LOST = RecordsLost("CUPTI recorded nothing")


def untraced(suits_events, **options):
    found = (Finding("untimed_work", LOST), Finding("kernel_names", LOST))
    evidence = Evidence((*found, Finding("allocations", None)))
    reply = Inspection(DeviceWork((), (), False, suits_events), evidence)
    return Benchmark(
        on_gpu=True,
        intercept=lambda request, _: reply if isinstance(request, Inspect) else None,
        options=options,
    )


def test_each_row_gets_the_timer_that_suits_it_and_says_why(fake):
    fake.gpu = FakeGpu()
    suite = {
        "usual": untraced(True),
        "elsewhere": untraced(False),
        "graph": untraced(True, timer="graph"),
        "cupti": untraced(True, timer="cupti"),
    }
    rows = fake.run(suite, effort.QUICK)
    timers = {name: row["timer"] for name, row in rows.items()}
    assert timers == {"usual": "events", "elsewhere": "wall", "graph": "graph"}
    assert fake.failed == []
    assert all(row["untraced"] and "kernel_names" not in row for row in rows.values())
    assert "held by another tool, so events timed it" in rows["usual"]["notes"][0]


SUITE = """
import torch
import another_tool
from calibration import slow_python, spinner

@benchmark
def spin(b):
    b.timed(spinner(b, 100), kernels="spin")

@benchmark
def tiny(b):
    x = b.randn(1)
    b.timed(lambda: x + 1)

@benchmark
def host_only(b):
    x = b.randn(4)
    b.timed(lambda: (slow_python(50), x.view(2, 2))[1])

@benchmark
def side_stream(b):
    x, launch, stream = b.randn(1), spinner(b, 500), torch.cuda.Stream()

    @b.timed
    def call():
        x.neg()  # so that the current stream has work too
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            return launch()
"""


@pytest.mark.gpu
@pytest.mark.xdist_group("gpu")
def test_events_time_the_rows_while_another_tool_holds_cupti(tmp_path):
    write_suite(tmp_path, held=SUITE)
    (tmp_path / "another_tool.py").write_text(ANOTHER_TOOL)
    (tmp_path / "calibration.py").write_text((ROOT / "benchgroups/calibration.py").read_text())
    run = Run(tmp_path, "--quick", device="cuda")
    rows = {row["benchmark"]: row for row in run.rows.values()}
    timers = {name: row["timer"] for name, row in rows.items()}
    assert timers == {
        "spin": "events",
        "tiny": "events",
        "host_only": "wall",
        "side_stream": "wall",
    }
    assert all(row["untraced"] for row in rows.values())
    assert 100e-6 <= rows["spin"]["seconds"] < 130e-6
    assert any("kernels='spin' was not checked" in note for note in rows["spin"]["notes"])


@pytest.mark.gpu
@pytest.mark.xdist_group("gpu")
def test_doctor_tries_cupti(tmp_path):
    assert "ok     CUPTI traces cuda:0" in orchestrator("doctor", cwd=tmp_path).stdout
    in_the_trial = "import sys\nif 'without_cupti' in sys.orig_argv[-1]:\n    import another_tool"
    (tmp_path / "sitecustomize.py").write_text(in_the_trial)
    (tmp_path / "another_tool.py").write_text(ANOTHER_TOOL)
    search_path = f"{tmp_path}:{ROOT}:{os.environ.get('PYTHONPATH', '')}"
    held = orchestrator("doctor", cwd=tmp_path, env={"PYTHONPATH": search_path})
    assert "noisy  CUPTI cannot trace cuda:0" in held.stdout
