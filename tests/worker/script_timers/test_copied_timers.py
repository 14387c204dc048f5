"""Other libraries' timers, as short imitations with the parameters of the real ones.

`ci/measure/timer_answers.py` holds the stand-ins against those libraries' own source.
"""

import textwrap
import types

import pytest
import torch
from helpers.harness import orchestrator, read_rows
from helpers.repositories import write

from orchestrator.worker.script_timers import outline, table
from orchestrator.worker.script_timers.replacing import Replacer
from orchestrator.worker.script_timers.stand_ins import do_bench, flashinfer, kineto, unknown

NEEDS_A_GPU = "    return needs_a_gpu().elapsed_time()\n"
TILELANG = "def do_bench(fn, rep=100, quantiles=None, backend='event', return_mode='mean'):\n"
HELION = (
    "def do_bench(fn, rep=100, return_mode='mean', *, l2_flush_mode=None, prelude=None):\n"
    f"{NEEDS_A_GPU}"
    "def do_bench_cuda_graph(fn, rep=100, return_mode='mean', *, reset=None,\n"
    "                        l2_flush_mode='replay', pre_timing=None):\n"
)
FLASHINFER = (
    "def bench_gpu_time(fn, dry_run_iters=None, repeat_iters=None, l2_flush=None,\n"
    "                   enable_cupti=False, use_cuda_graph=False, input_args=(),\n"
    "                   input_kwargs=None, cold_l2_cache=True):\n"
)
SGLANG = """
import collections
BenchResult = collections.namedtuple("BenchResult", "metrics times memory_footprint")

def _process_metrics(times, metrics):
    return [(min if each == 0 else max)(times) / 1000 for each in metrics]

def _get_nbytes_recursive(value):
    if isinstance(value, (list, tuple, dict)):
        parts = value.values() if isinstance(value, dict) else value
        return sum(map(_get_nbytes_recursive, parts))
    return getattr(value, "nbytes", 0)

def do_bench(fn, *, input_args=(), input_kwargs={}, use_cuda_graph=True, metrics=(0, 1),
             graph_clone_args="all", graph_clone_kwargs="all", disable_log_bandwidth=False,
             memory_args="all", memory_output="out", extra_memory_args=None,
             extra_memory_footprint=0):
    BenchResult(_process_metrics(needs_a_gpu()), _get_nbytes_recursive())
"""


class ThreeSamples:
    """A recipient that measures every row at 1, 2 and 6 ms."""

    def __init__(self, source):
        self.rows, self.library = [], types.ModuleType("library")
        self.library.__file__ = "/project/library.py"
        exec(source + NEEDS_A_GPU, vars(self.library))
        Replacer(self, []).replace_in(self.library)

    def is_scripts_call(self):
        return True

    def samples_of(self, timed):
        self.rows.append(timed)
        if timed.real_timer:
            timed.real_timer()
        return [0.001, 0.002, 0.006]


@pytest.mark.parametrize(
    ("backend", "answer", "cache"),
    [("event", [1, 6], None), ("cudagraph", [1, 6], "warm"), ("cupti", 3, None)],
)
def test_tilelangs_backend_decides_the_cache_and_the_form(backend, answer, cache):
    seen = ThreeSamples(TILELANG)
    assert seen.library.do_bench(dict, quantiles=[0, 1], backend=backend) == answer
    assert [row.cache for row in seen.rows] == [cache]


def test_helions_steps_run_before_each_call_and_what_they_warm_stays_warm():
    seen, log = ThreeSamples(HELION), []
    reset, prime = lambda: log.append("reset"), lambda: log.append("prime")
    seen.library.do_bench(dict, prelude=types.SimpleNamespace(run=prime))
    seen.library.do_bench(dict, l2_flush_mode="off")
    seen.library.do_bench_cuda_graph(dict, reset=reset)
    seen.library.do_bench_cuda_graph(dict, reset=reset, pre_timing=prime)

    def steps_of(row):
        log.clear()
        for step in row.before_each:
            step()
        return " ".join(log), row.cache

    expected = [("prime", "warm"), ("", "warm"), ("reset", None), ("reset prime reset", "warm")]
    assert list(map(steps_of, seen.rows)) == expected


@pytest.mark.parametrize(
    ("options", "cache"),
    [
        ({}, None),
        ({"cold_l2_cache": False}, "warm"),
        ({"l2_flush": False}, "warm"),
        ({"use_cuda_graph": True}, "warm"),
        ({"use_cuda_graph": True, "enable_cupti": True}, None),
        ({"use_cuda_graph": True, "input_kwargs": {"x": [torch.ones(1)]}}, None),
    ],
)
def test_flashinfers_options_decide_the_cache(options, cache):
    seen = ThreeSamples(FLASHINFER)
    assert seen.library.bench_gpu_time(dict, **options) == [1, 2, 6]
    assert [row.cache for row in seen.rows] == [cache]


def test_flashinfer_gives_its_inputs_to_the_row_and_as_many_samples_as_were_asked_for():
    seen = ThreeSamples(FLASHINFER)
    inputs = {"input_args": ([("a", 1)],), "input_kwargs": {"b": 2}}
    assert seen.library.bench_gpu_time(dict, repeat_iters=6, **inputs) == [1, 1, 2, 2, 6, 6]
    assert seen.rows[0].call() == {"a": 1, "b": 2}


def test_sglang_gets_seconds_and_the_bytes_that_were_moved():
    seen, x = ThreeSamples(SGLANG), torch.ones(10)
    answer = seen.library.do_bench(torch.neg, input_args=(x,), extra_memory_footprint=1)
    assert answer == ((0, 1), [0.001, 0.006], 81)
    options = {"graph_clone_args": None, "disable_log_bandwidth": True}
    assert seen.library.do_bench(torch.neg, input_args=(x,), **options).memory_footprint is None
    assert [row.cache for row in seen.rows] == [None, "warm"]
    assert seen.rows[0].call().equal(-x)


SGLANG_SWEEP = """
class BenchSkip(Exception):
    pass

def skip(reason):
    raise BenchSkip(reason)

class Benchmark:
    def __init__(self, fn, line_arg, line_vals, *, unit):
        self.fn, self.line_arg, self.line_vals = fn, line_arg, line_vals

    def run(self):
        for system in self.line_vals:
            for size in (1, 2):
                try:
                    self.fn(size=size, **{self.line_arg: system}).times
                except BenchSkip:
                    pass
"""


def test_a_sweep_of_sglangs_has_parameters_and_baselines(tmp_path):
    script = """
        from sglang.kernels.jit.benchmark import marker

        def add(size, provider):
            assert size == 2, "the set-up of a point that was not selected"
            return marker.do_bench(dict)

        marker.Benchmark(add, "provider", ["jit", "torch"], unit="us").run()
    """
    marker = {"sglang/kernels/jit/benchmark/marker.py": SGLANG + SGLANG_SWEEP}
    write(tmp_path, marker | {"bench.py": textwrap.dedent(script)})
    chosen = ("--script", "bench.py", "--baseline", "torch", "--param", "size=2")
    listed = orchestrator("list", *chosen, cwd=tmp_path).stdout.split()
    assert listed == [f"bench/add/size=2/provider=jit/steady{tag}" for tag in ("", "@torch")]


@pytest.mark.parametrize(
    ("source", "stand_in"),
    [
        ("def do_bench(fn, rep, quantiles): return 1000 * a.elapsed_time(b)", do_bench.do_bench),
        ("def do_bench_cudagraph(fn, rep): return a.elapsed_time(b)", do_bench.do_bench),
        ("def do_bench(fn, rep): return 1000 * a.elapsed_time(b)", unknown.timer),
        ("def do_bench(fn, rep): return a.elapsed_time(b), 0", unknown.timer),
        ("def do_bench(fn, rep, percentiles): return tuple(a.elapsed_time(b))", unknown.timer),
        ("def do_bench_us(fn, rep, quantiles): return a.elapsed_time(b)", unknown.timer),
        ("def do_bench(fn, *arguments, rep): return a.elapsed_time(b)", unknown.timer),
        ("def do_bench(fn, rep): return time.perf_counter()", unknown.timer),
        ("def do_bench(fn, rep): return triton.testing.do_bench(fn)", None),
        ("def do_benchmarks(fn): return time.time()", None),
        ("def do_bench(sizes): return time.time()", None),
        (FLASHINFER + NEEDS_A_GPU, flashinfer.bench_gpu_time),
        ("def bench_gpu_time(func, logits): return a.elapsed_time(b)", None),
        ("def bench_kineto(fn, kernel_names): pass", kineto.bench_kineto),
        (SGLANG.replace("memory_output", "output") + NEEDS_A_GPU, unknown.timer),
    ],
)
def test_a_copy_gets_a_made_answer_only_if_nothing_shows_it_to_differ(source, stand_in):
    functions = outline.functions_in(compile(source, "library.py", "exec"))
    assert next(iter(table.copies_among(functions).values()), None) is stand_in


KINETO = """
    import torch

    def bench_kineto(fn, kernel_names, num_tests=3, flush_l2=True):
        torch.empty(1, device={device!r})
        with torch.profiler.profile() as profiler:
            for _ in range(num_tests):
                fn()
        events = {{each.key: each for each in profiler.key_averages()}}
        if isinstance(kernel_names, str):
            return events[kernel_names].cpu_time / 1e6
        return tuple(events[name].cpu_time / 1e6 for name in kernel_names)
"""


@pytest.mark.slow
def test_bench_kineto_is_a_row_and_still_gives_the_time_of_each_kernel(tmp_path, device):
    script = """
        x = torch.ones(512, 512, device={device!r})

        def both():
            return x @ x, x[:1, :1] + 1

        product, total = bench_kineto(both, ("aten::mm", "aten::add"))
        assert 0 < product != total > 0 and product < 1
        assert 0 < bench_kineto(both, "aten::mm", flush_l2=False) < 1
    """
    source = textwrap.dedent(KINETO) + textwrap.dedent(script)
    write(tmp_path, {"bench.py": source.format(device=device)})
    orchestrator("run", "--quick", "--device", device, "--script", "bench.py", cwd=tmp_path)
    rows = read_rows(tmp_path / "results.jsonl")
    assert [row["id"] for row in rows] == ["bench/both/steady", "bench/both/call=2/steady"]
    if device == "cuda":
        assert [row["environment"]["cache"] for row in rows] == ["cold", "warm"]


@pytest.mark.slow
def test_with_no_gpu_bench_kineto_still_answers_in_its_form(tmp_path):
    script = "first, second = bench_kineto(dict, ('a', 'b'))\nfloat(bench_kineto(list, 'a'))\n"
    write(tmp_path, {"bench.py": textwrap.dedent(KINETO).format(device="cuda") + script})
    listed = orchestrator("list", "--script", "bench.py", cwd=tmp_path).stdout.split()
    assert listed == ["bench/dict/steady", "bench/list/steady"]


@pytest.mark.gpu
def test_a_prelude_and_its_flush_are_off_the_clock(tmp_path):
    script = """
        import types, torch
        x = torch.ones(1024, device="cuda")
        prelude = types.SimpleNamespace(run=lambda: torch.cuda._sleep(2_000_000))
        assert do_bench(x.neg, prelude=prelude) < 0.1
    """
    write(tmp_path, {"bench.py": HELION + NEEDS_A_GPU + textwrap.dedent(script)})
    orchestrator("run", "--quick", "--device", "cuda", "--script", "bench.py", cwd=tmp_path)
    (row,) = read_rows(tmp_path / "results.jsonl")
    assert (row["timer"], row["environment"]["cache"]) == ("cupti", "warm")
