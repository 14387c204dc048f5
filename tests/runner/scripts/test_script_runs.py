"""Scripts that were written for other timers, as groups."""

import csv
import io
import shutil
import textwrap

import pytest
from helpers.harness import INPUTS, orchestrator, read_rows
from helpers.repositories import COARSE, DO_BENCH, commit, git, verdicts, write

from orchestrator.analysis.stats.stalls import call_cost

SCRIPTS = INPUTS / "scripts"
HEADER = "import time\nfrom triton.testing import do_bench\n"


def run(project, *arguments, **options):
    done = orchestrator("run", "--device", "cpu", *arguments, cwd=project, **options)
    return {row["id"]: row for row in read_rows(project / "results.jsonl")}, done


def run_on_gpu(project, source, **options):
    commit(project, {"bench.py": textwrap.dedent(source)})
    return orchestrator("run", "--device", "cuda", "--script", "bench.py", cwd=project, **options)


def test_every_timer_gives_rows_and_the_script_a_true_answer(tmp_path):
    commit(tmp_path, {"bench.py": (SCRIPTS / "every_timer.py").read_text()})
    rows, _ = run(tmp_path, "--script", "bench.py --label 'two words'")

    assert [name.split("/", 1)[1] for name in rows] == [
        "nap/steady",
        "nap/call=2/steady",
        "backward/width=8/steady",
        "backward/width=16/steady",
        "timer/description=naps/steady",
    ]
    assert {row["timer"] for row in rows.values()} == {"wall"}
    assert git(tmp_path, "status", "--short") == "?? results.jsonl"


@pytest.mark.xdist_group("sweep")
class TestSweep:
    @pytest.fixture(scope="class")
    @classmethod
    def swept(cls, tmp_path_factory):
        pytest.importorskip("matplotlib", reason="perf_report imports it")
        project, log = tmp_path_factory.mktemp("sweep"), tmp_path_factory.mktemp("log") / "log"
        shutil.copy(SCRIPTS / "sweep.py", project)
        write(project, {"pyproject.toml": "[tool.orchestrator]\nscripts = ['sw*.py']\n"})
        chosen = ("--baseline", "Theirs", "--filter", "*size=[12]/*")
        return project, log, *run(project, *chosen, env={"SET_UP_LOG": log})

    def test_perf_report_gives_the_parameters_and_the_baseline(self, swept):
        _, _, rows, _ = swept
        assert list(rows) == [
            f"sweep/naps/size={size}/provider=ours/steady{tag}"
            for size in (1, 2)
            for tag in ("", "@theirs")
        ]

    def test_a_filter_skips_the_set_up_too_and_the_plot_is_not_written(self, swept):
        project, log, _, _ = swept
        assert log.read_text().splitlines() == ["1 ours", "1 theirs", "2 ours", "2 theirs"]
        names = {each.name for each in project.iterdir()}
        assert names == {"sweep.py", "pyproject.toml", "results.jsonl"}

    def test_it_prints_and_exports_as_a_line_for_each_shape(self, swept):
        project, _, rows, done = swept
        assert "speed-up over theirs" in done.stdout
        exported = orchestrator("export", "results.jsonl", "--format", "sweep-csv", cwd=project)
        table = list(csv.DictReader(io.StringIO(exported.stdout)))
        assert [line["size"] for line in table] == ["1", "2"]
        ours, theirs = map(call_cost, list(rows.values())[:2])
        assert float(table[0]["speed-up over theirs"]) == pytest.approx(theirs / ours, rel=0.02)


@pytest.mark.slow
def test_sides_that_make_other_calls_are_paired_by_name_alone(tmp_path):
    def script(**naps):
        defined = (f"def {name}():\n    time.sleep({ms / 1000})\n" for name, ms in naps.items())
        calls = (f"do_bench({name})\n" for name in naps)
        return "".join(["import time\n", DO_BENCH, *defined, *calls])

    commit(tmp_path, {"bench.py": script(gone=1, same=1, slower=1)})
    write(tmp_path, {"bench.py": "# a line above\n" + script(same=1, fresh=5, slower=5)})
    rows, _ = verdicts("ab", "HEAD", "--script", "bench.py", *COARSE, cwd=tmp_path, expect=1)

    assert {row["benchmark"]: row["verdict"] for row in rows.values()} == {
        "gone": "removed",
        "same": "unchanged",
        "fresh": "added",
        "slower": "regressed",
    }
    assert "--script=bench.py" in rows["bench/slower/steady"]["command"]


def test_a_glob_selects_the_second_call_of_a_point(tmp_path):
    pytest.importorskip("matplotlib", reason="perf_report imports it")
    twice = "    triton.testing.do_bench(time.time)\n    return 1000"
    write(tmp_path, {"s.py": (SCRIPTS / "sweep.py").read_text().replace("    return 1000", twice)})
    flags = ("--script", "s.py", "--filter", "*size=2/provider=ours/call=2/*")
    listed = orchestrator("list", *flags, cwd=tmp_path, env={"SET_UP_LOG": tmp_path / "log"})
    assert listed.stdout == "s/naps/size=2/provider=ours/call=2/steady\n"


def test_a_module_is_listed_without_being_timed(tmp_path):
    source = HEADER + "for n in (1, 2):\n    do_bench(lambda: 1 / 0)\n"
    write(tmp_path, {"benchmarks/__init__.py": "", "benchmarks/naps.py": source})
    listed = orchestrator("list", "--script", "-m benchmarks.naps", cwd=tmp_path).stdout
    assert [line.split("/")[-2] for line in listed.splitlines()] == ["n=1", "n=2"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1\nraise KeyError('no such shape')", ["KeyError", 'bench.py", line 2']),
        ("import sys\nsys.exit()", ["timed nothing", "exited at bench.py:2"]),
        ("import sys\nsys.exit(4)", ["4", 'bench.py", line 2']),
        ("import argparse\nargparse.ArgumentParser().error('no --size')", ["error: no --size"]),
        ("print('hello')", ["timed nothing", "do_bench"]),
        ("import time\ntime.sleep(99)", ["timed out", 'bench.py", line 2']),
    ],
)
def test_a_script_that_gives_no_row_is_told_its_own_line(tmp_path, source, words):
    write(tmp_path, {"bench.py": source})
    # The limit covers the worker's start too, which can take seconds on a busy machine.
    limit = ("--timeout", 5) if "timed out" in words else ()
    done = orchestrator("run", "--script", "bench.py", *limit, cwd=tmp_path, expect=3)
    assert [each for each in words if each not in done.stderr] == [], done.stderr
    assert not (tmp_path / "results.jsonl").exists()


@pytest.mark.slow
def test_a_hang_shows_its_line_after_triton_has_compiled(tmp_path):
    source = """\
        import time, triton

        @triton.jit
        def nothing():
            pass

        nothing[(1,)]()
        time.sleep(999)
    """
    write(tmp_path, {"bench.py": textwrap.dedent(source)})
    flags = ("--script", "bench.py", "--device", "cpu", "--timeout", 15)
    assert 'bench.py", line 8' in orchestrator("run", *flags, cwd=tmp_path, expect=3).stderr


def test_a_script_that_is_not_there_is_bad_input(tmp_path):
    write(tmp_path, {"bench.py": ""})
    assert "bnch.py" in orchestrator("run", "--script", "bnch.py", cwd=tmp_path, expect=2).stderr


LIBRARY = """
    import torch

    def reordered(x):
        return {summed}

    def wrong(x):
        return x * {factor}

    def wrong_in_place(x, out):
        out.copy_(x * {factor})

    class WrongBackward(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * 2)
        backward = staticmethod(lambda context, gradient: gradient * {factor})

    def random(x):
        return x + torch.rand(1).item() * {factor}
"""
OUTPUTS = """
    import sys, torch, library
    from triton.testing import do_bench

    x = torch.randn(64, 512, device=sys.argv[1])
    out, leaf = torch.empty_like(x), x.clone().requires_grad_()
    y = library.WrongBackward.apply(leaf)
    do_bench(lambda: library.reordered(x))
    do_bench(lambda: library.wrong(x))
    do_bench(lambda: library.wrong_in_place(x, out))
    do_bench(lambda: y.backward(x, retain_graph=True), grad_to_none=[leaf])
    do_bench(lambda: library.random(x))
    do_bench(lambda: x.numel() and None)
"""
SUITE = """
    import library
    from orchestrator import benchmark

    @benchmark(params={"name": ["reordered", "wrong"]})
    def unreferenced(b, name):
        x = b.randn(64, 512)
        b.timed(lambda: getattr(library, name)(x))
"""


@pytest.mark.xdist_group("base outputs")
@pytest.mark.slow
class TestOutputsOfBase:
    @pytest.fixture(scope="class")
    @classmethod
    def compared(cls, tmp_path_factory, device):
        project, library = tmp_path_factory.mktemp("outputs"), textwrap.dedent(LIBRARY)
        files = {"bench.py": OUTPUTS, "benchgroups/g.py": SUITE}
        commit(project, {name: textwrap.dedent(text) for name, text in files.items()})
        commit(project, {"library.py": library.format(summed="x.sum(1)", factor=2)})
        write(project, {"library.py": library.format(summed="x.flip(1).sum(1)", factor=2.1)})
        chosen = ("--script", f"bench.py {device}", "--group", "g")
        flags = ("--device", device, "--budget", "0.01")
        done = orchestrator("ab", "HEAD", *chosen, *flags, cwd=project, expect=3)
        blocks = (block.partition("\n") for block in done.stderr.split("FAILED ")[1:])
        return {name: text for name, _, text in blocks}, done

    def test_what_a_call_returns_writes_or_leaves_as_a_gradient_is_checked(self, compared):
        failures, _ = compared
        assert len(failures) == 4, failures.keys()
        for name, place in {
            "/wrong/": "result",
            "/wrong_in_place/": "out",
            "/backward/": "grad_to_none[0].grad",
            "name=wrong/": "result",
        }.items():
            (text,) = (text for failed, text in failures.items() if name in failed)
            assert f"expected: {place} within" in text
            assert "repeat:   python -m orchestrator ab " in text
            assert "--accept" in text and "@b.reference" not in text

    def test_it_says_where_nothing_could_be_compared(self, compared):
        _, done = compared
        (unchecked,) = (line for line in done.stderr.splitlines() if "not checked" in line)
        assert "returns and writes no tensor" in unchecked
        (random,) = (line for line in done.stderr.splitlines() if "is random" in line)
        assert "/random/" in random and "only its statistics were compared" in random


KERNEL = """
    import torch, triton, triton.language as tl

    @triton.jit{options}
    def double(x, out, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at, at < n) * 2, at < n)

    assert "H100" in torch.cuda.get_device_name()
    x = torch.randn(4096, device="cuda")
    out = torch.empty_like(x)
    triton.testing.do_bench(lambda: double[(4,)](x, out, 4096, 1024))

    @triton.jit
    def clear(out, length):
        for at in range(tl.load(length)):
            tl.store(out + at, 0.0)

    length = torch.tensor([{length}], device="cuda")
    triton.testing.do_bench(lambda: clear[(1,)](out, length))

    def scan():
        clear[(1,)](x.view(64, 64).cumsum({length} - 8), x.int())

    triton.testing.do_bench(scan)

    class Tuner(triton.runtime.Autotuner):
        def run(self, *arguments, **options):
            return super().run(*arguments, **options)

    tuned = Tuner(clear, clear.arg_names, [triton.Config({{}}, {length} - 7)], [], [], [])
    triton.testing.do_bench(lambda: tuned[(1,)](out, x.int()))
"""


@pytest.mark.slow
def test_with_no_gpu_a_script_for_one_gets_a_verdict_on_its_machine_code(tmp_path):
    script = textwrap.dedent(KERNEL)
    commit(tmp_path, {"bench.py": script.format(options="", length=8)})
    write(tmp_path, {"bench.py": script.format(options="(do_not_specialize=['n'])", length=9)})
    flags = ("--script", "bench.py", "--target", "sm_90", "--measure", "steady")
    row, resized, turned, tuned = verdicts("ab", "HEAD", *flags, cwd=tmp_path)[0].values()
    assert {each["verdict"] for each in (resized, turned, tuned)} == {"inconclusive"}
    assert turned["explanations"][0] == "a torch op gets other arguments"
    assert f"bench.py:{len(script.splitlines())}" in tuned["explanations"][0]
    assert "holds other values" in resized["explanations"][0]
    assert row["verdict"] == "inconclusive" and "changed, but not timed" in row["reason"]
    assert "n lost its divisibility by 16" in row["explanations"][0]


@pytest.mark.slow
def test_compile_rows_come_when_they_are_asked_for_or_are_all_there_can_be(tmp_path):
    source = textwrap.dedent(KERNEL).format(options="", length=8)
    write(tmp_path, {"bench.py": source.partition("\n@triton.jit\ndef clear")[0]})
    for flags in ((), ("--measure", "compile")):
        (tmp_path / "results.jsonl").unlink(missing_ok=True)
        rows, _ = run(tmp_path, "--script", "bench.py", "--target", "sm_90", *flags)
        (compiled,) = (row for row in rows.values() if row["measure"] == "compile")
        assert compiled["timer"] == "compile-only" and compiled["seconds"] > 0


@pytest.mark.slow
def test_a_sweep_that_a_filter_passes_over_may_take_longer_than_the_timeout(tmp_path):
    loop = "for n in range(30):\n    time.sleep(0.2)\n    do_bench(lambda: None)\n"
    write(tmp_path, {"bench.py": HEADER + loop})
    rows, done = run(tmp_path, "--script", "bench.py", "--filter", "*n=29/*", "--timeout", 4)
    assert len(rows) == 1 and "passing over" in done.stderr


OWN_TIMERS = {
    "library/__init__.py": "",
    "library/timing.py": """
        import triton.testing

        def do_bench(fn, warmup=25, rep=100, quantiles=None):
            return _between_events(fn)

        def _between_events(fn):
            return [start.elapsed_time(end) for start, end in needs_a_gpu(fn)]

        def do_bench_cudagraph(fn, rep=20):
            return needs_a_gpu(fn).elapsed_time()

        def do_bench_in_seconds(fn, rep=100):
            return triton.testing.do_bench(fn, rep=rep) / 1000
    """,
    "bench.py": """
        import time
        from library.timing import do_bench, do_bench_cudagraph, do_bench_in_seconds

        def nap():
            time.sleep(0.002)

        low, high = do_bench(nap, quantiles=[0.2, 0.8])
        assert 2 <= low <= high
        assert 2 <= do_bench_cudagraph(nap)
        assert 0.002 <= do_bench_in_seconds(nap) < 2
    """,
}


def test_a_library_s_copy_of_do_bench_gives_rows_and_its_wrapper_keeps_its_unit(tmp_path):
    write(tmp_path, {name: textwrap.dedent(text) for name, text in OWN_TIMERS.items()})
    rows, _ = run(tmp_path, "--script", "bench.py")
    assert list(rows) == ["bench/nap/steady", "bench/nap/call=2/steady", "bench/nap/call=3/steady"]


@pytest.mark.slow
def test_the_calls_of_the_project_s_own_autotuner_are_not_rows(tmp_path):
    tuner = (
        "import triton.testing\n"
        "def tune():\n"
        "    try:\n"
        "        triton.testing.do_bench(dict)\n"
        "    except Exception:  # Triton's own needs a GPU\n"
        "        pass\n"
    )
    script = f"{HEADER}from library.autotuner import tune\ntune()\ndo_bench(list)\n"
    write(tmp_path, {"library/autotuner.py": tuner, "autotune.py": script})
    listed = orchestrator("list", "--script", "autotune.py", cwd=tmp_path).stdout.split()
    assert listed == ["autotune/list/steady"]


@pytest.mark.slow
def test_a_helper_s_row_is_named_by_the_custom_op_and_not_by_the_timer_s_options(tmp_path):
    source = """
        import torch

        @torch.library.custom_op("mine::double", mutates_args=())
        def double(x: torch.Tensor) -> torch.Tensor:
            return 2 * x

        def microseconds(f, *args, rep=100):
            return 1e3 * do_bench(lambda: f(*args), rep=rep)

        microseconds(double, torch.ones(2))
    """
    write(tmp_path, {"bench.py": HEADER + textwrap.dedent(source)})
    listed = orchestrator("list", "--script", "bench.py", cwd=tmp_path).stdout.split()
    assert listed == ["bench/double/call=f_args/steady"]


def test_a_tuple_of_tensors_in_a_loop_names_its_rows_by_their_shapes(tmp_path):
    loop = "for given in [(np.ones((2, n)), np.ones(n), 7) for n in (3, 4)]:\n    do_bench(print)\n"
    write(tmp_path, {"bench.py": f"{DO_BENCH}import numpy as np\n{loop}"})
    assert orchestrator("list", "--script", "bench.py", cwd=tmp_path).stdout.split() == [
        "bench/print/given=2x3+3/steady",
        "bench/print/given=2x4+4/steady",
    ]


GRAPH = """
    import torch, triton, triton.language as tl

    @triton.jit
    def fill(out):
        tl.store(out, 1.0)

    out, graph = torch.empty(1, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out.zero_()
    graph.replay()

    def replayed():
        graph.replay()
        fill[(1,)](out)

    triton.testing.do_bench(replayed)
    triton.testing.do_bench(lambda: fill[(1,)](out))
"""


@pytest.mark.slow
def test_with_no_gpu_a_graph_costs_only_the_rows_that_replay_it(tmp_path):
    write(tmp_path, {"bench.py": textwrap.dedent(GRAPH)})
    done = orchestrator("run", "--script", "bench.py", cwd=tmp_path)
    assert "bench/replayed/steady: needs a GPU: it replays a CUDA graph" in done.stdout
    assert [row["benchmark"] for row in read_rows(tmp_path / "results.jsonl")] == ["fill"]


COMPILED = """
    import torch, triton, triton.language as tl

    @triton.jit
    def fill(out):
        tl.store(out, 1.0)

    def after_sine(out=torch.empty(1, device="cuda")):
        fill[(1,)](out.sin())

    triton.testing.do_bench(torch.compile(after_sine))
    triton.testing.do_bench(torch.compile(after_sine, mode={mode!r}))
"""


@pytest.mark.slow
def test_with_no_gpu_compiled_code_is_unchanged_only_with_the_same_options(tmp_path):
    commit(tmp_path, {"bench.py": textwrap.dedent(COMPILED).format(mode="default")})
    write(tmp_path, {"bench.py": textwrap.dedent(COMPILED).format(mode="max-autotune")})
    flags = ("--script", "bench.py", "--device", "cpu", "--measure", "steady")
    same, other = verdicts("ab", "HEAD", *flags, cwd=tmp_path)[0].values()
    assert (same["verdict"], other["verdict"]) == ("unchanged", "inconclusive")
    assert "torch.compile has other options" in other["explanations"]


@pytest.mark.parametrize("command", ["test_naps.py", "-m test_naps", "-m pytest test_naps.py"])
def test_arguments_name_the_rows_however_the_file_is_started(tmp_path, command):
    source = (
        "import pytest\n@pytest.mark.parametrize('n', [1, 2])\n"
        "def test_nap(n):\n    do_bench(print)\n"
        "if __name__ == '__main__':\n    test_nap(1), test_nap(2)\n"
    )
    write(tmp_path, {"test_naps.py": HEADER + source})
    listed = orchestrator("list", "--script", command, cwd=tmp_path).stdout.split()
    stem = "pytest/print/test=test_nap" if "pytest" in command else "test_naps/print"
    assert listed == [f"{stem}/n=1/steady", f"{stem}/n=2/steady"]


REPLACING = """
    import functools, sys, torch
    from triton.testing import do_bench

    def negated(x):
        return torch.mul(x, {factor})

    def refused(*arguments, **named):
        raise AssertionError("the harness ran a kernel of the library")

    x = torch.randn(64, 512, device=sys.argv[1])
    library = torch.library.Library("aten", "IMPL")
    library.impl("neg", negated, sys.argv[1].upper())
    for name in ("abs", "sub.Tensor", "add.Tensor", "isfinite", "max", "equal", "zero_", "sum"):
        library.impl(name, refused, sys.argv[1].upper())
    do_bench(lambda: x.neg())
    do_bench(functools.partial(torch.neg, x))
"""


@pytest.mark.slow
def test_a_library_that_replaces_torchs_kernels_does_not_check_itself(tmp_path, device):
    script = textwrap.dedent(REPLACING)
    commit(tmp_path, {"bench.py": script.format(factor=-1)})
    write(tmp_path, {"bench.py": script.format(factor=-1.1)})
    (tmp_path / "benchgroups").mkdir()  # which git does not track, and a script does not need
    flags = ("--script", f"bench.py {device}", "--device", device, "--budget", "0.01")
    done = orchestrator("ab", "HEAD", *flags, cwd=tmp_path, expect=3)
    assert done.stderr.count("gate:     result") == done.stderr.count("FAILED") == 2


@pytest.mark.gpu
def test_tritons_driver_is_built_ahead_without_starting_cuda(tmp_path):
    source = """
        import glob, os, threading, time
        import torch, triton.testing

        def is_built():
            return glob.glob(os.environ["TRITON_CACHE_DIR"] + "/*/cuda_utils*")

        for _ in range(600):
            time.sleep(0 if is_built() else 0.1)
        assert is_built()
        if not (child := os.fork()):  # a child of a process that had started CUDA could not
            os._exit(int(torch.ones(1, device="cuda").item()) - 1)
        assert os.waitpid(child, 0)[1] == 0
        x = torch.ones(64, device="cuda")

        def call():
            assert threading.active_count() == 1
            return x + 1

        triton.testing.do_bench(call)
    """
    run_on_gpu(tmp_path, source)
    assert [row["timer"] for row in read_rows(tmp_path / "results.jsonl")] == ["cupti"]


@pytest.mark.gpu
def test_no_call_is_measured_while_triton_is_still_being_hashed(tmp_path):
    source = """
        import time
        from orchestrator.worker import compilers

        hashed = []
        compilers.hash_triton = lambda: (time.sleep(8), hashed.append(True))
        import torch, triton.testing

        x = torch.ones(64, device="cuda")

        def call():
            assert hashed
            return x + 1

        triton.testing.do_bench(call)
    """
    run_on_gpu(tmp_path, source)
    assert [row["timer"] for row in read_rows(tmp_path / "results.jsonl")] == ["cupti"]


@pytest.mark.gpu
def test_what_the_profiler_keeps_after_a_graph_is_no_leak_and_hides_none(tmp_path):
    source = """
        import torch
        from triton.testing import do_bench

        x, kept = torch.randn(64, device="cuda"), []

        def many_launches():
            return sum([x] * 100)

        def leaks():
            kept.append(bytes(600))
            return many_launches()

        do_bench(x.sin)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            x.sin()
        graph.replay()
        do_bench(many_launches)
        do_bench(leaks)
    """
    done = run_on_gpu(tmp_path, source, expect=3)
    assert "1 failed: bench/leaks/steady" in done.stderr and "memory growth" in done.stderr
