"""The manual's examples run as they are printed, and the shipped groups pass their gates."""

import importlib.util
import os
import re

import pytest
from harness import ROOT, orchestrator
from suite_runs import Run

from orchestrator.planning.project import SHIPPED_SUITE, groups

LIBRARY = """\
import triton
import triton.language as tl


@triton.jit
def add_kernel(x, y, out, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < size) + tl.load(y + at, at < size), at < size)


def add(x, y, out):
    add_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, out, x.numel(), BLOCK=1024)
"""


def project_with_example(folder, page):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    for name, source in (("benchgroups/vectors.py", example), ("src/mylib.py", LIBRARY)):
        (folder / name).parent.mkdir()
        (folder / name).write_text(source)
    return folder


def test_the_readme_example_runs_in_all_five_measures(tmp_path, device):
    run = Run(project_with_example(tmp_path, "README.md"), "--quick", device=device)
    ours = {row["measure"]: row["checked"] for row in run.rows.values() if not row["baseline"]}
    first_four = ["cold_start", "warm_start", "compile", "launch"]
    if device == "cuda":
        assert ours == dict.fromkeys([*first_four, "steady"], "reference")
    else:
        assert ours == dict.fromkeys(first_four, "interpreter")
        assert "no GPU" in run.skips["vectors/vector_add/size=1048576/steady"]
    assert run.rows["vectors/vector_add/size=1048576/steady@torch"]["throughput"]["bytes"] > 0


def test_the_example_of_a_backward_pass_runs(tmp_path):
    run = Run(project_with_example(tmp_path, "docs/writing.md"), "--quick")
    assert run.rows["vectors/sine_backward/steady"]["checked"] == "reference"


def test_the_worked_example_checks_every_layer_both_ways(tmp_path, device):
    if not importlib.util.find_spec("liger_kernel"):
        pytest.skip("liger-kernel is not installed")
    project = project_with_example(tmp_path, "docs/example.md")
    run = Run(project, "--quick", "--measure", "launch", device=device)
    ours = [row for row in run.rows.values() if not row["baseline"]]
    assert len(ours) == 6 and len(run.rows) == 12
    assert {row["checked"] for row in ours} == {"reference" if device == "cuda" else "none"}
    assert device == "cuda" or all("float32" in row["unchecked_reason"] for row in ours)
    assert all(row["counts"]["registers"] for row in ours)


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{p.name}" for p in sorted(ROOT.glob("docs/*.md")))]
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]


# calibration needs a GPU, and the tests of ranks run collectives.
@pytest.mark.parametrize(
    "group", sorted(groups(SHIPPED_SUITE).keys() - {"calibration", "collectives"})
)
def test_a_shipped_group_passes_check_with_no_gpu(tmp_path, group):
    # On one core "cores" means one thread, so that no case is checked twice.
    cores = sorted(os.sched_getaffinity(0))
    core = cores[int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % len(cores)]
    done = orchestrator(
        *("check", "--group", group, "--device", "cpu"),
        cwd=tmp_path,
        preexec_fn=lambda: os.sched_setaffinity(0, [core]),
    )
    assert "checked by interpreter" in done.stdout
