"""The first line of a verdict's explanation names what was changed."""

import json
import textwrap

import pytest
from helpers.harness import read_rows
from helpers.repositories import commit, verdicts, write

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("causes")]

PLANTS = """\
    import time, torch, triton, triton.language as tl
    from _variant import AFTER
    from orchestrator import benchmark

    @triton.jit(do_not_specialize=["n"] if AFTER else [])
    def scale(x, out, n, W: tl.constexpr):
        at = tl.program_id(0) * n + tl.arange(0, W)
        tl.store(out + at, tl.load(x + at) * 2)

    @benchmark
    def lost_specialisation(b):
        x = b.randn(4096 if b.device.type == "cuda" else 2, 4096, dtype=torch.float16)
        out = b.output(torch.empty_like(x))
        b.timed(lambda: (scale[(len(x),)](x, out, 4096, 4096), out)[1])
        b.reference(lambda: x * 2)

    @benchmark
    def commented(b):
        from _variant import negate
        x = b.randn(256)
        out = b.output(torch.empty_like(x))
        b.timed(lambda: (negate[(1,)](x, out), out)[1])
        b.reference(lambda: -x)

    @benchmark
    def needless_copy(b):
        x = b.randn(*[4096 if b.device.type == "cuda" else 256] * 2)  # or L2 hides the copy
        b.timed(lambda: (x.t().contiguous() if AFTER else x).sum())

    @benchmark
    def higher_peak(b):
        x = b.randn(8, 4096)
        def call():
            parts = (row * 2 for row in x)
            return sum(each.sum() for each in (list(parts) if AFTER else parts))
        b.timed(call)

    def validate():
        time.sleep(0.003)

    @benchmark(measure="launch")
    def slower_wrapper(b):
        x = b.randn(8)
        b.timed(lambda: (AFTER and validate(), x + 1)[1])

    @benchmark(measure="launch", needs="gpu")
    def hidden_sync(b):
        x = b.randn(8)
        b.timed(lambda: (AFTER and x[0].item(), x + 1)[1])
"""
VARIANT = """\
    import triton, triton.language as tl
    AFTER = {after}
    {comment}
    @triton.jit
    def negate(x, out):
        {comment}
        tl.store(out + tl.arange(0, 256), -tl.load(x + tl.arange(0, 256)))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory, device):
    return tmp_path_factory.mktemp("causes")


@pytest.fixture(scope="module")
def rows(project, device):
    def variant(after, comment):
        text = textwrap.dedent(VARIANT).format(after=after, comment=comment)
        return {"benchgroups/_variant.py": text}

    commit(project, {"benchgroups/g.py": textwrap.dedent(PLANTS)} | variant(False, ""))
    write(project, variant(True, "# a remark\n    # of two lines"))
    flags = ("--device", device, "--explain", "why", "--output", "new.jsonl", "--quick")
    found, _ = verdicts("ab", "HEAD", *flags, "--threshold", "10%", cwd=project, expect=1)
    return {row["benchmark"]: row for row in found.values()}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("lost_specialisation", "n lost its divisibility by 16; loads: 4 of 16 bytes -> 32 of 2"),
        ("needless_copy", "aten::contiguous at benchgroups/g.py:28"),
        ("higher_peak", "peak of memory was made at benchgroups/g.py:34"),
        ("slower_wrapper", "sleep, called by validate at benchgroups/g.py:39"),
    ],
)
def test_the_first_line_names_the_cause(rows, name, words):
    assert words in rows[name]["explanations"][0]
    assert len(rows[name]["explanations"]) <= 3


def test_a_comment_in_a_kernel_changes_nothing(rows, device):
    assert rows["commented"]["verdict"] == "unchanged"
    assert ("same machine code" if device == "cpu" else "same code") in rows["commented"]["reason"]


def test_what_only_a_gpu_can_show(rows, project, device):
    if device == "cpu":
        assert rows["lost_specialisation"]["verdict"] == "inconclusive"
        assert "changed, but not timed" in rows["lost_specialisation"]["reason"]
        return
    assert "syncs rose from 0 to 1" in rows["hidden_sync"]["reason"]
    assert "benchgroups/g.py:49" in rows["hidden_sync"]["explanations"][0]
    (kernel,) = read_rows(project / "new.jsonl")[0]["kernel_details"]
    assert (kernel["name"], kernel["calls"], kernel["grid"]) == ("scale", 1, [4096, 1, 1])
    assert kernel["seconds"] > 0 and 0 < kernel["occupancy"] <= 1 and kernel["digest"]


def test_explain_keeps_the_diffs_and_a_trace_of_each_side(rows, project):
    (folder,) = project.glob("why/*lost_specialisation*")
    assert "-\tld.global.v4" in (folder / "scale.ptx.diff").read_text()
    assert (folder / "scale.sass.diff").stat().st_size
    (folder,) = project.glob("why/*needless_copy*")
    base, new = (
        {event["name"] for event in json.loads(file.read_text())["traceEvents"]}
        for file in (folder / "base.trace.json", folder / "new.trace.json")
    )
    assert "aten::contiguous" in new - base
    assert not list(project.glob("why/*commented*"))
