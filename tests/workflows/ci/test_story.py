"""From commits and pull requests to histories, verdicts and comments."""

import gzip
import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from helpers.ci_world import FINE, FLAGS, FORK, PATIENT, SLOW, TOTAL, WRONG, World, git
from helpers.harness import ROOT, orchestrator
from helpers.repositories import TIMED_BY_HAND

pytestmark = pytest.mark.slow

ONLY_TOTAL = f"{PATIENT} --filter {TOTAL}"


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def test_the_whole_story_on_github(world):
    # Main builds a history, and two builds that publish at once both land.
    world.push(world.first)
    second, base = world.commit("Second"), world.commit("Third")
    with ThreadPoolExecutor() as pool:
        builds = list(pool.map(world.push, [second, base]))
    history = sorted([world.first, second, base])
    assert world.published() == history
    assert all("Added to the history" in build.summary for build in builds)

    # A wrong commit on main publishes nothing.
    wrong = world.push(world.commit("Count instead", WRONG), expect=3)
    assert f"FAILED {TOTAL}" in wrong.summary
    assert "Nothing was published" in wrong.summary
    assert world.published() == history

    # Main then gets slower, which is published but is not what a pull request is held to.
    slow_main = world.commit("Slow down", SLOW)
    assert "1 regressed (advisory)" in world.push(slow_main).summary
    history = sorted([*history, slow_main])

    # A slow pull request fails, with its reason and its command first.
    slow = world.commit("$(touch owned) `id` <b>", SLOW, branch="topic", start=base)
    job = world.pull_request(5, slow, expect=1, flags=PATIENT)
    (comment,) = world.comments(5)
    assert "### Benchmarks failed: 1 row got slower" in comment
    assert re.search(r"time rose [\d.]+% over \d+ process pairs", comment)
    assert f"against the history at the merge base, {base[:10]}" in comment
    assert job.summary in comment
    command = shlex.split(re.search(r"```sh\n(.*)\n", comment)[1])
    assert command[3:8] == ["ab", base[:10], slow[:10], "--filter", TOTAL]
    assert "process pairs" in (job.artifact / "report.html").read_text()

    # A wrong one fails its gates, and a clean one passes. Each replaces the same comment.
    world.pull_request(5, world.commit("Count instead", WRONG, branch="topic"), expect=3)
    (comment,) = world.comments(5)
    assert f"    FAILED {TOTAL}" in comment
    assert "No time was judged" in comment
    clean = world.commit("Mend it", branch="topic")
    world.pull_request(5, clean)
    (comment,) = world.comments(5)
    assert "regressed" not in comment
    assert f"at {clean[:10]}" in comment
    assert world.published() == history

    # The history's branch is a folder that the report reads.
    git(world.folder, "clone", "--branch", "benchmark-history", world.origin, "history")
    done = orchestrator("report", "history/benchmarks", cwd=world.folder)
    assert "2 row(s) over 4 run(s)" in done.stderr


def test_a_fork_with_no_history_is_judged_by_ab_and_gets_its_comment_from_another_job(world):
    slow = world.commit("Slow down", SLOW, branch="topic")
    job = world.pull_request(6, slow, source=FORK, expect=1, flags=ONLY_TOTAL)
    assert "Measured side by side with the merge base" in job.summary
    assert not (job.artifact / "results.jsonl").exists()
    assert world.comments(6) == []

    world.workflow_run(6, slow, job.artifact)
    world.workflow_run(6, slow, job.artifact)
    (comment,) = world.comments(6)
    assert f"**regressed** `{TOTAL}`" in comment
    assert world.published() == []


def test_a_slowdown_that_main_already_had_is_not_confirmed(world):
    history = world.folder / "kept runs"
    options = {"history_folder": history, "flags": ONLY_TOTAL}
    world.push(world.first, **options)
    world.commit("Slow down [skip benchmarks]", SLOW)
    innocent = world.commit("Reword", SLOW, branch="topic")
    # GitHub's default checkout is the merge of a pull request into its base.
    tip = world.commit("Go on", SLOW, start=f"{innocent}~")
    merge = git(world.desk, "commit-tree", "HEAD^{tree}", "-p", tip, "-p", innocent, "-m", "Merge")
    git(world.desk, "push", "origin", f"{merge}:refs/pull/7/merge")

    world.pull_request(7, innocent, checkout=merge, **options)
    (comment,) = world.comments(7)
    assert "not confirmed side by side" in comment
    assert f"merge base, {tip[:10]}" in comment
    assert len(list(history.glob("benchmarks/*"))) == 1
    assert world.published() == []


def test_an_intended_slowdown_is_accepted_by_its_commit_message(world):
    slow = world.commit("Check more\n\n[accept benchmark */function=total/*]", SLOW, "topic")
    job = world.pull_request(8, slow, flags=ONLY_TOTAL, token="read-token")
    assert "1 regressed (accepted)" in job.summary
    assert "HTTP 403" in job.stderr


def test_buildkite_merges_its_shards_and_annotates(world):
    shard, finish = yaml.safe_load((ROOT / "ci/buildkite/shards.yml").read_text())["steps"]
    annotation = world.services / "annotation-benchmarks"

    def build(commit, shard_codes, expect, **settings):
        shutil.rmtree(world.services / "artifacts", ignore_errors=True)
        for job, code in shard_codes.items():
            world.on_buildkite(
                shard, commit, code, PARALLEL_JOB=job, PARALLEL_JOB_COUNT=2, **settings
            )
        return world.on_buildkite(finish, commit, expect, **settings)

    done = build(world.first, {0: 0, 1: 0}, expect=0)
    assert world.published() == [world.first]
    assert annotation.read_text().startswith("success\n### Benchmarks")
    assert len(json.loads((done.artifact / "outcome.json").read_text())["verdicts"]) == 2

    wrong = world.commit("Count instead", WRONG)
    build(wrong, {0: 0}, expect=3)
    assert "missing shard(s) 2/2" in annotation.read_text()
    world.on_buildkite(shard, wrong, 3, PARALLEL_JOB=1, PARALLEL_JOB_COUNT=2)
    world.on_buildkite(finish, wrong, 3)
    assert annotation.read_text().startswith("error\n")
    assert f"FAILED {TOTAL}" in annotation.read_text()
    assert world.published() == [world.first]

    # A fork's branch may be called main.
    slow = world.commit("Slow down", SLOW, branch="topic", start=world.first)
    world.open_pull_request(9, slow)
    env = {"GH_TOKEN": "write-token", "BENCHMARK_FLAGS": PATIENT}
    build(slow, {0: 0, 1: 0}, expect=1, PULL_REQUEST=9, PULL_REQUEST_BASE_BRANCH="main", env=env)
    assert annotation.read_text().startswith("error\n### Benchmarks failed: 1 row got slower")
    assert f"--filter {TOTAL}" in world.comments(9)[0]
    assert world.published() == [world.first]


def test_a_script_s_wrong_result_fails_a_pull_request_even_if_its_time_is_usual(world):
    script = "import numpy, library\nfrom triton.testing import do_bench\n"
    (world.desk / "bench.py").write_text(script + "do_bench(library.full)\n")
    library = "import numpy\ndef full():\n    return numpy.full(8, {})\n"
    flags = f"{FLAGS} --script bench.py"
    world.push(world.commit("Add a script", library.format(1.0)), flags=flags)

    wrong = world.commit("Fill with twos", library.format(2.0), branch="topic")
    assert "FAILED bench/full/steady" in world.pull_request(3, wrong, expect=3, flags=flags).summary


def test_a_program_with_no_timer_fails_the_pull_request_that_slows_it(world):
    (world.desk / "bench.py").write_text(TIMED_BY_HAND)
    library, flags = "import time\ndef nap():\n    time.sleep({})\n", f"{FLAGS} --script bench.py"
    world.push(world.commit("Add a program", library.format(0.002)), flags=flags)

    slow = world.commit("Nap longer", library.format(0.03), branch="topic")
    summary = world.pull_request(3, slow, expect=1, flags=flags).summary
    assert "1 row got slower" in summary and "bench/nap/steady" in summary


def test_a_script_s_secrets_reach_neither_the_history_nor_the_comment(world):
    script = "import os, library\nfrom triton.testing import do_bench\n"
    script += "for key in [os.environ['HF_TOKEN']]:\n    do_bench(library.nap)\n"
    (world.desk / "bench.py").write_text(script)
    library = "import time\ndef nap():\n    time.sleep({})\n"
    options = {
        "flags": f"{FLAGS} --script 'bench.py --api-key s3cret-of-the-flag'",
        "env": {"HF_TOKEN": "s3cret-of-the-job"},
    }
    world.push(world.commit("Add a script", library.format(0.001)), **options)
    slow = world.commit("Nap longer", library.format(0.02), branch="topic")
    summary = world.pull_request(3, slow, expect=1, **options).summary

    git(world.folder, "clone", "--branch", "benchmark-history", world.origin, "history")
    files = [path for path in (world.folder / "history/benchmarks").rglob("*") if path.is_file()]
    history = b"".join(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in files
    ).decode()
    for text in (history, summary, *world.comments(3)):
        assert "$API_KEY" in text and "s3cret" not in text


SIZES = """
import library
from orchestrator import benchmark

@benchmark(params={"n": library.SIZES})
def sized(b, n):
    b.timed(lambda: 1 // (n - library.BAD_SIZE))
"""


def sizes(listed, bad=0):
    return f"{FINE}\nSIZES, BAD_SIZE = {listed}, {bad}\n"


def test_with_a_history_a_pull_request_is_blamed_only_for_what_it_broke_or_lost(world):
    flags = f"{FLAGS} --group sizes --budget 0.01 --threshold 900"
    (world.desk / "benchgroups/sizes.py").write_text(SIZES)
    good = world.commit("Add sizes", sizes([1, 2]))
    world.push(good, flags=flags)

    fewer = world.commit("Drop a size", sizes([1]), branch="fewer", start=good)
    assert "1 row vanished" in world.pull_request(1, fewer, flags=flags, expect=3).summary
    broken = world.commit("Break a size", sizes([1, 2], bad=2), start=good)
    innocent = world.commit("Reword", sizes([1, 2], bad=2), branch="topic", start=broken)
    assert "1 broken on both sides" in world.pull_request(2, innocent, flags=flags).summary


KERNEL = """
import torch, triton, triton.language as tl
import library
from orchestrator import benchmark

@triton.jit(do_not_specialize=library.UNSPECIALISED)
def double(x, out, n):
    at = tl.arange(0, 1024)
    tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)

@benchmark
def doubling(b):
    x = b.randn(1008)
    out = b.output(torch.empty_like(x))
    b.timed(lambda: (double[(1,)](x, out, 1008), out)[1])
    b.reference(lambda: 2 * x)
"""


def test_a_runner_with_no_gpu_tells_a_pull_request_what_it_did_to_a_kernel(world):
    (world.desk / "benchgroups/kernels.py").write_text(KERNEL)
    world.commit("Add a kernel", "UNSPECIALISED = []\n")
    edited = world.commit("Take any length", "UNSPECIALISED = ['n']\n", branch="topic")
    job = world.pull_request(4, edited, flags=f"{FLAGS} --group kernels --thorough")

    assert "changed, but not timed" in job.summary
    assert "n lost its divisibility by 16" in job.summary
    assert list(job.artifact.rglob("double.ptx.diff"))


@pytest.mark.parametrize("others", ["", f"--filter {TOTAL}"])
def test_a_kernel_alone_in_its_shard_gets_that_verdict_too(world, others):
    (world.desk / "benchgroups/kernels.py").write_text(KERNEL)
    world.push(world.commit("Add a kernel", "UNSPECIALISED = []\n" + FINE), flags=ONLY_TOTAL)
    edited = world.commit("Take any length", "UNSPECIALISED = ['n']\n" + FINE, branch="topic")
    folder, event = world.checkout(edited), world.pull_request_event(4, edited)
    common = {"ref": "refs/pull/4/merge", "flags": f"{PATIENT} --filter doubling {others}"}
    for number in (1, 2):
        world.on_github(
            folder, "pull_request", event, step="shard", shard=number, shards=2, **common
        )

    job = world.on_github(folder, "pull_request", event, step="finish", **common)

    assert "n lost its divisibility by 16" in job.summary


FOR_TWO_LENGTHS = """
import torch, triton, triton.language as tl
from orchestrator import benchmark

@triton.jit
def double(x, out, n{annotation}):
    at = tl.arange(0, 1024)
    tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)

@benchmark(params={{"n": [1001, 1003]}})
def doubling(b, n):
    x = b.randn(n)
    out = b.output(torch.empty_like(x))
    b.timed(lambda: (double[(1,)](x, out, n), out)[1])
    b.reference(lambda: 2 * x)
"""


def test_a_compilation_for_each_length_fails_though_each_shard_has_one_length(world):
    kernels = world.desk / "benchgroups/kernels.py"
    kernels.write_text(FOR_TWO_LENGTHS.format(annotation=""))
    world.commit("Add a kernel")
    kernels.write_text(FOR_TWO_LENGTHS.format(annotation=": tl.constexpr"))
    edited = world.commit("Make the length a constant", branch="topic")
    folder, event = world.checkout(edited), world.pull_request_event(4, edited)
    common = {"ref": "refs/pull/4/merge", "flags": f"{PATIENT} --filter doubling"}
    for number in (1, 2):
        world.on_github(
            folder, "pull_request", event, step="shard", shard=number, shards=2, **common
        )

    job = world.on_github(folder, "pull_request", event, expect=1, step="finish", **common)

    assert "across the sweep rose from 1 to 2" in job.summary


TWO = """
def total(numbers):
    return sum(numbers)
def largest(numbers):
    return max(numbers)
def smallest(numbers):
    return min(numbers)
"""
SLOWER_TOTAL = TWO.replace("sum(numbers)", "[sum(numbers) for _ in range(30)][0]")
AFFECTED = f"{FLAGS} --affected"


def test_main_s_record_lets_a_pull_request_measure_only_what_it_reaches(world):
    world.push(base := world.commit("Write them out", TWO), flags=FLAGS)
    (world.desk / "README.md").write_text("Folds lists.")
    worded = world.commit("Add a README", TWO, branch="words", start=base)
    assert "benchmarks=false" in world.pull_request(1, worded, step="plan", flags=AFFECTED).output
    assert "benchmarks=true" in world.pull_request(1, worded, step="plan").output
    no_card = f"{AFFECTED} --device cuda --thorough"
    assert "only documents" in world.pull_request(1, worded, flags=no_card).summary

    slow = world.commit("Slow down", SLOWER_TOTAL.replace("min(", "max("), "topic", start=base)
    assert "benchmarks=true" in world.pull_request(2, slow, step="plan", flags=AFFECTED).output
    job = world.pull_request(2, slow, flags=AFFECTED, expect=1)
    (comment,) = world.comments(2)
    assert "Skipped 1 row: the change to library.py does not reach them." in comment
    assert "- `library.py::smallest`" in comment
    assert (job.artifact / "report.html").exists()


def test_shards_compare_their_own_parts_and_the_last_job_runs_no_benchmark(world):
    def build(commit, event, payload, expect, **settings):
        folder = world.checkout(commit)
        for number in (1, 2):
            options = {"step": "shard", "shard": number, "shards": 2, "flags": AFFECTED}
            world.on_github(folder, event, payload, **options, **settings)
        flags = f"{AFFECTED} --device cuda"  # which any measuring would refuse here
        return world.on_github(
            folder, event, payload, expect=expect, step="finish", flags=flags, **settings
        )

    build(world.commit("Write them out", TWO), "push", {}, 0)
    slow = world.commit("Slow down", SLOWER_TOTAL, "topic")
    event = world.pull_request_event(3, slow)
    summary = build(slow, "pull_request", event, 1, ref="refs/pull/3/merge").summary
    assert "1 row got slower" in summary
    assert "Skipped 1 row" in summary
    assert "No row runs" not in summary


def test_a_script_runs_only_side_by_side_on_a_pull_request(world):
    script = (
        "import library\ndef timer(call):\n    return call()\ntimer(lambda: library.total([1]))\n"
    )
    settings = '[tool.orchestrator]\nscripts = ["bench.py"]\ntimers = ["__main__.timer"]\n'
    (world.desk / "bench.py").write_text(script)
    (world.desk / "pyproject.toml").write_text(settings)
    flags = f"{FLAGS} --group bench --budget 0.01 --threshold 900"
    world.push(world.commit("Add a script"), flags=flags)

    job = world.pull_request(4, world.commit("Reword", branch="topic"), flags=flags)
    assert "Measured side by side with the merge base" in job.summary
