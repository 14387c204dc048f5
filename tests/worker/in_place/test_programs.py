"""Programs that call no timer, through the real command."""

import pytest
from helpers.cupti_holder import ANOTHER_TOOL
from helpers.harness import orchestrator, read_rows
from helpers.repositories import COARSE, commit, library, verdicts, write

BY_HAND = """\
from time import perf_counter
import time
import library

class Timer:
    def __enter__(self):
        self.start = time.monotonic_ns()
    def __exit__(self, *_):
        print(time.monotonic_ns() - self.start)

def bench(fn, repeats=8):
    start = perf_counter()
    for _ in range(repeats):
        fn()
    return (perf_counter() - start) / repeats

began = time.time()
for size in (1, 2):
    bench(library.nap, repeats=3)  # to warm up
    print(bench(library.nap))
for step in range(8):
    time.sleep(0.03)
    with Timer():
        library.nap()
print(time.time() - began)
"""
LAYERS = """\
import torch

class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient + gradient

def layer(x, weight):
    return Double.apply(x @ weight)

def layer_reference(x, weight):
    return torch.einsum("ij,jk", x, weight) * 2
"""
TRAIN = """\
import sys, torch, layers
weight = torch.nn.Parameter(torch.randn(64, 64, device=sys.argv[1]))
optimizer = torch.optim.SGD([weight], lr=0.01)
for batch in torch.utils.data.DataLoader(torch.randn(8 * 64, 64), batch_size=64):
    layers.layer(batch.to(sys.argv[1]), weight).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
TESTS = """\
import pytest, torch, layers

@pytest.mark.parametrize("size", [4, pytest.param(512, id="large")])
def test_layer(size, device):
    x = torch.randn(size, size, device=device, requires_grad=True)
    result = layers.layer(x, x)
    torch.testing.assert_close(result, layers.layer_reference(x, x), atol=0.1, rtol=0.1)
    result.sum().backward()

def test_arithmetic():
    assert torch.ones(2).sum() == 2
"""
KERNEL = """\
import triton, triton.language as tl
@triton.autotune([triton.Config({"BLOCK": size}) for size in (128, 256)], key=[])
@triton.jit
def fill(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 1.0)
def filled(x):
    fill[(1,)](x)
    return x * 2
"""
FILLING = """\
import library, torch
x = torch.empty(256, device="cuda")
for _ in range(6):
    library.filled(x)
"""


def conftest(device):
    return f"import pytest\n\n@pytest.fixture\ndef device():\n    return {device!r}\n"


def run(folder, script, *flags, device="cpu"):
    orchestrator("run", "--device", device, "--script", script, *flags, cwd=folder)
    return {row["id"]: row for row in read_rows(folder / "results.jsonl")}


def places(row, phase):
    return {each["place"] for each in row["kernel_details"] if each.get("phase") == phase}


def test_each_stretch_is_a_row_whose_samples_are_the_repeats_of_its_loop(tmp_path):
    write(tmp_path, {"bench.py": BY_HAND, "library.py": library(2)})
    rows = run(tmp_path, "bench.py")
    assert [*rows] == ["bench/nap/size=1/steady", "bench/nap/size=2/steady", "bench/nap/steady"]
    for row in rows.values():
        assert (row["timer"], row["checked"], row["in_place"]["repeats"]) == ("in-place", "none", 8)
        assert 0.001 < row["stats"]["min"] < 0.016  # one nap, and nothing around it


def test_a_loop_over_batches_is_a_sweep_if_they_are_sizes(tmp_path):
    loop = (
        "for batch in batches:\n    t = time.time()\n    time.sleep(0.002)\n    time.time() - t\n"
    )
    source = f"import time\nbatches = [1, 8]\n{loop}"
    write(tmp_path, {"sizes.py": source, "data.py": source.replace("[1, 8]", "['a', 'b', 'c']")})
    listed = orchestrator("list", "--script", "*.py", cwd=tmp_path).stdout.split()
    assert listed == ["data/sleep/steady", *(f"sizes/sleep/batch={n}/steady" for n in (1, 8))]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("total -= time.time()", "total += time.time()"),
        ("t = -time.perf_counter_ns()", "t += time.perf_counter_ns()"),
        ("t = time.time() * 1000", "1e3 * time.time() - t"),
        ("t = {'start': time.time()}", "time.time() - t['start']"),
        ("t = datetime.now()", "datetime.now() - t; t.replace(day=1) - (t + timedelta(1))"),
    ],
)
def test_other_ways_to_subtract_two_readings_make_a_stretch_too(tmp_path, before, after):
    source = "import pickle, time\nfrom datetime import datetime, timedelta\nt = total = 0\n"
    source += f"for _ in range(4):\n    {before}\n    time.sleep(0.002)\n    {after}\n"
    source += "assert b'orchestrator' not in pickle.dumps((t, total))\n"
    write(tmp_path, {"bench.py": source})
    listed = orchestrator("list", "--script", "bench.py", cwd=tmp_path).stdout
    assert listed.split() == ["bench/sleep/steady"]


def test_a_slower_stretch_fails_and_its_command_measures_only_that_row(tmp_path):
    commit(tmp_path, {"bench.py": BY_HAND, "library.py": library(2)})
    write(tmp_path, {"library.py": library(12)})
    flags = ("--script", "bench.py", "--filter", "bench/nap/size=2/steady", *COARSE)
    rows, _ = verdicts("ab", "HEAD", *flags, cwd=tmp_path, expect=1)
    assert [(name, row["code"]) for name, row in rows.items()] == [(flags[3], "slower")]


def test_a_program_that_raises_on_new_fails(tmp_path):
    commit(tmp_path, {"bench.py": BY_HAND, "library.py": library(2)})
    write(tmp_path, {"library.py": library(2, result="1 / 0")})
    done = orchestrator("ab", "HEAD", "--script", "bench.py", *COARSE, cwd=tmp_path, expect=3)
    assert "ZeroDivisionError" in done.stdout


def test_a_program_that_never_ends_is_stopped_though_it_takes_turns(tmp_path):
    source = (
        "import time\nwhile True:\n    t = time.time()\n    time.sleep(0.02)\n    time.time() - t"
    )
    write(tmp_path, {"serve.py": source})
    done = orchestrator("run", "--script", "serve.py", "--timeout", 2, cwd=tmp_path, expect=3)
    assert "timed out" in done.stderr


def test_a_script_that_only_names_a_timer_is_timed_in_place_after_all(tmp_path):
    source = BY_HAND + "def unused():\n    return triton.testing.do_bench(library.nap)\n"
    write(tmp_path, {"bench.py": source, "library.py": library(2)})
    assert len(orchestrator("list", "--script", "bench.py", cwd=tmp_path).stdout.split()) == 3


def test_a_script_with_a_timer_runs_once_and_its_own_clocks_give_no_row(tmp_path):
    timers = "from time import time\ndef do_bench(fn):\n    t = time(); fn(); return time() - t\n"
    source = BY_HAND + "import timers\ngetattr(timers, 'do_' + 'bench')(library.nap)\n"
    source += f"print('ran', file=open({str(tmp_path / 'log')!r}, 'a'))\n"
    write(tmp_path / "project", {"bench.py": source, "library.py": library(2), "timers.py": timers})
    assert [row["timer"] for row in run(tmp_path / "project", "bench.py").values()] == ["wall"]
    assert (tmp_path / "log").read_text() == "ran\n"


@pytest.mark.slow
def test_the_ranges_of_nvidias_package_are_rows(tmp_path):
    source = """\
import nvtx, torch
@nvtx.annotate()
def forward(x):
    return x @ x
for _ in range(4):
    forward(torch.ones(8, 8))
    nvtx.push_range("update", color="red")
    torch.ones(8).exp()
    nvtx.pop_range()
"""
    package = "annotate = push_range = pop_range = None\n"
    write(tmp_path, {"main.py": source, "nvtx.py": package})
    assert [*run(tmp_path, "main.py")] == ["main/forward/steady", "main/update/steady"]


def test_a_training_step_has_its_forward_and_its_backward_by_the_projects_lines(tmp_path, device):
    write(tmp_path, {"train.py": TRAIN, "layers.py": LAYERS})
    (row,) = run(tmp_path, f"train.py {device}", device=device).values()
    assert (row["id"], row["in_place"]["repeats"]) == ("train/step/steady", 7)
    assert places(row, "forward") >= {"layers.py:6", "layers.py:13"}
    assert places(row, "backward") >= {"layers.py:10", "layers.py:13"}
    assert "train.py:4" not in places(row, "forward")  # the loading of data
    assert ("host_seconds" in row) == (device == "cuda")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "ids"),
    [
        (
            "for step in range(5):\n"
            "    with torch.profiler.record_function(f'step {step}'):\n"
            "        layers.layer(x, x)\n"
            "    with torch.cuda.nvtx.range('other'):\n"
            "        x.exp()\n",
            ["main/step/steady", "main/other/steady"],
        ),
        ("n = 0\nwhile n < 5:\n    layers.layer(x, x)\n    n += 1\n", ["main/step/steady"]),
        ("layers.layer(x, x)\n", ["main/program/steady"]),
        (
            "def body(x):\n    for _ in range(3):\n        x = x.sin()\n    return x\n"
            "compiled = torch.compile(body, backend='eager', fullgraph=True)\n"
            "with torch.profiler.profile() as profile:\n"
            "    for _ in range(5):\n        compiled(x)\n"
            "assert any('sin' in each.key for each in profile.key_averages())\n",
            ["main/step/steady"],
        ),
    ],
)
def test_ranges_come_before_a_step_and_that_before_the_whole_program(tmp_path, source, ids):
    header = "import torch, layers\nx = torch.randn(64, 64)\n"
    write(tmp_path, {"main.py": header + source, "layers.py": LAYERS})
    rows = run(tmp_path, "main.py")
    assert [*rows] == ids
    assert rows[ids[0]]["counts"]["compilations"] == ("compile" in source)


@pytest.mark.slow
def test_a_program_that_profiles_only_the_gpu_is_judged_with_none(tmp_path):
    profile = "torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])"
    source = FILLING.replace("for _", f"with {profile}:\n  for _")
    commit(tmp_path, {"main.py": source, "library.py": KERNEL})
    rows, _ = verdicts("ab", "HEAD", "--script", "main.py", "--device", "cpu", cwd=tmp_path)
    assert [row["id"] for row in rows.values()] == ["main/step/steady"]


def test_a_test_is_timed_without_its_reference_and_its_assertion(tmp_path, device):
    files = {"tests/test_it.py": TESTS, "tests/conftest.py": conftest(device), "layers.py": LAYERS}
    write(tmp_path, files)
    rows = run(tmp_path, "-m pytest tests", device=device)
    assert [name.split("/", 1)[1] for name in rows] == [
        "test_layer/file=tests.test_it/size=4/steady",
        "test_layer/file=tests.test_it/size=512/id=large/steady",
    ]
    row = [*rows.values()][-1]
    assert (row["in_place"]["test"], row["checked"]) == (
        "tests/test_it.py::test_layer[large]",
        "none",
    )
    assert places(row, "forward") == {"layers.py:6", "layers.py:13"}
    assert places(row, "backward") == {"layers.py:10", "layers.py:13"}


@pytest.mark.slow
def test_tests_fail_a_slower_library_and_a_wrong_one(tmp_path, device):
    commit(tmp_path, {"layers.py": LAYERS})
    write(tmp_path, {"tests/test_it.py": TESTS, "tests/conftest.py": conftest(device)})
    # So much slower that a pause in BASE's one call, on a busy machine, cannot hide it.
    waste = "x.repeat(32, 1).mm(weight.repeat(1, 2))"
    slow = f"{waste}\n    return Double.apply(x @ weight + (len(x) < 9))"
    write(tmp_path, {"layers.py": LAYERS.replace("return Double.apply(x @ weight)", slow)})
    flags = ("--script", "-m pytest -x tests", "--same-suite", "--device", device)
    rows, _ = verdicts("ab", "HEAD", *flags, cwd=tmp_path, expect=3)
    wrong, slower = rows.values()
    assert (wrong["code"], slower["code"]) == ("broke", "slower"), slower["reason"]
    assert "layers.py:13" in slower["explanations"][0]


@pytest.mark.slow
def test_tests_fail_a_library_whose_python_is_slower_and_name_the_function(tmp_path, device):
    files = {"tests/test_it.py": TESTS, "tests/conftest.py": conftest(device), "layers.py": LAYERS}
    commit(tmp_path, files)
    slow = LAYERS.replace("return Double", "check(x)\n    return Double")
    write(tmp_path, {"layers.py": f"{slow}def check(x):\n    __import__('time').sleep(0.02)\n"})
    flags = ("--script", "-m pytest tests -k 'not large'", "--device", device)
    (row,) = verdicts("ab", "HEAD", *flags, cwd=tmp_path, expect=1)[0].values()
    assert row["code"] == "slower_host"
    assert row["explanations"][0].startswith("function check at layers.py:19")


@pytest.mark.gpu
def test_tests_fail_a_sync_in_every_call_and_pass_one_in_the_first(tmp_path):
    library = "def once(x):\n    return x + 1\ndef always(x):\n    return x + 1\n"
    tests = "import library, torch\n" + "".join(
        f"def test_{name}():\n    library.{name}(torch.ones(8, device='cuda'))\n"
        for name in ("once", "always")
    )
    commit(tmp_path, {"library.py": library, "test_it.py": tests})
    with_syncs = library.replace("x + 1", "x + (seen or seen.append(x[0].item()) or seen)[0]", 1)
    write(tmp_path, {"library.py": "seen = []\n" + with_syncs.replace("x + 1", "x + x[0].item()")})
    rows, _ = verdicts("ab", "HEAD", "--script", "-m pytest", cwd=tmp_path, expect=1)
    once, always = rows.values()
    assert not once["fails"]
    assert "syncs rose from 0 to 1" in always["reason"]


def test_tests_that_cannot_be_loaded_say_why(tmp_path):
    write(tmp_path, {"test_it.py": "import missing_module\n"})
    done = orchestrator("run", "--script", "-m pytest", cwd=tmp_path, expect=3)
    assert "pytest cannot load test_it.py: ModuleNotFoundError" in done.stderr


def test_the_verdict_of_a_program_that_exits_has_what_it_printed_last(tmp_path):
    commit(tmp_path, {"test_it.py": "def test_it(): pass\n", "conftest.py": ""})
    write(tmp_path, {"conftest.py": "import missing_module\n"})
    done = orchestrator("ab", "HEAD", "--script", "-m pytest", cwd=tmp_path, expect=3)
    assert "No module named 'missing_module'" in done.stdout


@pytest.mark.slow
def test_with_no_gpu_tests_are_judged_by_their_kernels_machine_code(tmp_path):
    names = ("same", "other_code", "other_grid", "other_config", "other_operator", "broken")
    tests = "import torch\n" + "".join(
        f"import {name}\ndef test_{name}():\n"
        f"    assert {name}.filled(torch.zeros(256, device='cuda')).sum() > 0\n"
        for name in names
    )
    commit(tmp_path, {"test_it.py": tests} | {f"{name}.py": KERNEL for name in names})
    edits = {
        "same": ("x, BLOCK", "x,\n BLOCK"),
        "other_code": ("1.0", "2.0"),
        "other_grid": ("(1,)", "(2,)"),
        "other_config": ("256", "64"),
        "other_operator": ("x * 2", "x[:8] * 2"),
        "broken": ("1.0", "missing"),
    }
    write(tmp_path, {f"{name}.py": KERNEL.replace(*edit) for name, edit in edits.items()})
    flags = ("--script", "-m pytest", "--device", "cpu", "--explain", "why")
    rows, _ = verdicts("ab", "HEAD", *flags, cwd=tmp_path, expect=3)
    codes = [row["code"] for row in rows.values()]
    assert codes == ["same_machine_code", *["not_timed"] * 4, "broke"]
    (diff,) = (tmp_path / "why").glob("*other_code*/fill.ttir.diff")
    assert "2.000000e+00" in diff.read_text()


@pytest.mark.slow
def test_with_no_gpu_one_more_launch_fails_a_step(tmp_path):
    commit(tmp_path, {"main.py": FILLING, "library.py": KERNEL})
    twice = KERNEL.replace("    fill[(1,)](x)\n", "    fill[(1,)](x)\n" * 2)
    write(tmp_path, {"library.py": twice})
    flags = ("--script", "main.py", "--device", "cpu")
    (row,) = verdicts("ab", "HEAD", *flags, cwd=tmp_path, expect=1)[0].values()
    assert "kernels rose from 1 to 2" in row["reason"]


@pytest.mark.gpu
def test_an_autotuned_kernel_is_counted_and_described(tmp_path):
    write(tmp_path, {"main.py": FILLING, "library.py": KERNEL})
    (row,) = run(tmp_path, "main.py", device="cuda").values()
    assert (row["counts"]["autotunings"], row["counts"]["kernels"]) == (1, 2)
    (kernel,) = (each for each in row["kernel_details"] if each["name"] == "fill")
    assert (kernel["place"], kernel["spill_bytes"]) == ("library.py:7", 0)


@pytest.mark.gpu
@pytest.mark.parametrize("script", ["main.py", "-m pytest"])
def test_where_another_tool_holds_cupti_the_wall_clock_times_a_program(tmp_path, script):
    library = ANOTHER_TOOL + "def filled(x):\n    torch.cuda._sleep(10**7)\n    return x + 1\n"
    test = "import library, torch\ndef test_it():\n    library.filled(torch.ones(8).cuda())\n"
    write(tmp_path, {"main.py": FILLING, "test_it.py": test, "library.py": library})
    (row,) = run(tmp_path, script, device="cuda").values()
    assert (row["untraced"], row["in_place"]["basis"]) == (True, "wall")
    assert row["seconds"] > 1e-3  # so it has waited for the GPU


@pytest.mark.gpu
def test_events_around_graphs_and_streams_give_the_devices_time(tmp_path):
    source = """\
import torch
x = torch.randn(2**24, device="cuda")
graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
with torch.cuda.graph(graph):
    x.sin().cos()
start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
for _ in range(20):
    x.exp()
    start.record()
    graph.replay()
    with torch.cuda.stream(side):
        x.tanh()
    end.record()
    torch.cuda.synchronize()
    print(start.elapsed_time(end))
"""
    write(tmp_path, {"bench.py": source})
    (row,) = run(tmp_path, "bench.py", device="cuda").values()
    assert (row["id"], row["in_place"]["basis"]) == ("bench/replay/steady", "device")
    assert (row["counts"]["kernels"], row["counts"]["syncs"]) == (3, 0)
    assert row["host_seconds"] > 0


@pytest.mark.slow
def test_the_other_commands_take_a_program(tmp_path):
    first = commit(tmp_path, {"bench.py": BY_HAND, "library.py": library(2), ".gitignore": "*.*l"})
    flags = ("--script", "bench.py", "--filter", "bench/nap/steady", "--device", "cpu")
    orchestrator("check", *flags, cwd=tmp_path)
    orchestrator("run", *flags, "--output", "before.jsonl", cwd=tmp_path)
    slower = commit(tmp_path, {"library.py": library(20)})
    commit(tmp_path, {"notes.txt": "later"})
    orchestrator("run", *flags, "--output", "after.jsonl", cwd=tmp_path)
    orchestrator("compare", "before.jsonl", "after.jsonl", cwd=tmp_path, expect=1)
    orchestrator("report", "before.jsonl", "after.jsonl", "--output", "page.html", cwd=tmp_path)
    orchestrator("repro", "after.jsonl", "bench/nap/steady", cwd=tmp_path)
    done = orchestrator(
        "bisect", first, "HEAD", *flags, "--threshold", "50", cwd=tmp_path, expect=None
    )
    assert slower[:10] in done.stdout, done.stdout + done.stderr
