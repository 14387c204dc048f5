"""Timers that a project names in the `timers` setting."""

import json
import re
import shlex
import textwrap

import pytest
from helpers.harness import ROOT, orchestrator, read_rows
from helpers.repositories import commit, write

from orchestrator.errors import UsageError
from orchestrator.planning import own_timers

TIMING = """
    import gc, time

    def microseconds(label, function, *arguments, rounds=3):
        gc.disable()
        start = time.perf_counter()
        for _ in range(rounds):
            function(*arguments, scale=2)
        gc.enable()
        return {label: 1e6 * (time.perf_counter() - start) / rounds}

    def over_do_bench(function):
        import triton.testing
        return triton.testing.do_bench(function) / 1e3

    class Stopwatch:
        def __call__(self):
            raise AssertionError("the stopwatch is not what is timed")

        def laps(self, function):
            try:
                function()
            except:
                pass
            return "laps"

        @staticmethod
        def once(function):
            return function()
"""
FILES = {
    "library/__init__.py": "from library.timing import microseconds\nfrom library import sweeps\n",
    "library/timing.py": TIMING,
    "library/sweeps.py": """
        from library.timing import microseconds

        def sweep(function):
            return microseconds("swept", function, 0)
    """,
    "benchmarks/utils.py": "def beside(function):\n    return function(4)\n",
}


def project_with(folder, script, timers, files=FILES):
    settings = f"[tool.orchestrator]\ntimers = {json.dumps(timers)}\n"
    everything = files | {"benchmarks/bench.py": script, "pyproject.toml": settings}
    commit(folder, {name: textwrap.dedent(text) for name, text in everything.items()})


def run(folder, script="benchmarks/bench.py", command=("run", "--quick"), **options):
    flags = ("--device", "cpu", "--script", script)
    return orchestrator(*command, *flags, cwd=folder, **options)


EVERY_PLACE = """
    import gc, os, sys, time
    sys.path[:0] = [os.getcwd(), "benchmarks"]
    from library import sweeps, timing
    from utils import beside

    def nap(milliseconds, scale):
        assert scale == 2
        time.sleep(scale * milliseconds / 1e3)

    def here(rounds, function):
        return [function() for _ in range(rounds)]

    def main():
        def inner(function):
            return function()

        assert inner(str) == ""
        for milliseconds in (1, 2):
            answer = timing.microseconds("nap", nap, milliseconds)
            assert 2e3 * milliseconds <= answer["nap"] < 2e6 and gc.isenabled()

    main()
    assert list(sweeps.sweep(nap)) == ["swept"]
    assert timing.Stopwatch().laps(set) == "laps"
    assert timing.Stopwatch.once(list) == []
    assert 0.002 <= timing.over_do_bench(lambda: nap(1, 2)) < 2
    assert beside(hex) == "0x4"
    assert here(2, function=int) == [0, 0]
"""


@pytest.mark.parametrize("script", ["benchmarks/bench.py", "-m benchmarks.bench"])
def test_the_first_callable_is_a_row_and_the_real_timer_answers(tmp_path, script):
    timers = [
        "library.microseconds",  # which the package only passes on
        "library.timing.over_do_bench",
        "library.timing.Stopwatch.laps",
        "library.timing.Stopwatch.once",
        "benchmarks.utils.beside",
        "benchmarks.bench.here",
        "inner",
    ]
    project_with(tmp_path, EVERY_PLACE, timers)
    run(tmp_path, script)

    rows = {row["id"]: row for row in read_rows(tmp_path / "results.jsonl")}
    assert [name.removeprefix("bench/").removesuffix("/steady") for name in rows] == [
        *("str", "nap/milliseconds=1", "nap/milliseconds=2", "nap", "set", "list"),
        *("nap/call=nap_1_2", "hex", "int"),
    ]
    assert min(rows["bench/nap/milliseconds=2/steady"]["samples"][0]) >= 0.004


MODEL = """
    import os, torch, library

    def evaluate(model, x):
        model = model.eval()
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
            return model(x).dtype

    def update(step, weights):
        assert torch.is_grad_enabled()
        with torch.no_grad():
            step(weights)

    def repeat(step):
        for _ in range(os.getpid() % 5000 + 1):  # as a timer that runs for a fixed time differs
            step()

    class Model(torch.nn.Linear):
        def forward(self, x):
            result = super().forward(x)
            assert not self.training and result.is_inference() and result.dtype == torch.bfloat16
            return result

    assert evaluate(Model(8, 8), torch.randn(4, 8)) == torch.bfloat16
    update(torch.Tensor.zero_, torch.ones(8, requires_grad=True))
    total = torch.zeros(4, 8)
    repeat(lambda: total.add_(1))
    evaluate(library.Scale(), total)
"""
SCALE = """
    import torch

    class Scale(torch.nn.Module):
        def forward(self, x):
            return x * {}
"""


@pytest.mark.slow
def test_a_row_runs_in_the_timer_s_modes_and_is_checked_against_base(tmp_path):
    library = {"benchmarks/library.py": SCALE.format(2)}
    project_with(tmp_path, MODEL, ["bench.evaluate", "__main__.update", "repeat"], library)
    write(tmp_path, {"benchmarks/library.py": textwrap.dedent(SCALE).format(3)})
    done = run(tmp_path, command=("ab", "HEAD", "--budget", "0.02"), expect=3)
    (failure,) = done.stderr.split("FAILED ")[1:]
    assert failure.startswith("bench/Scale/steady on new") and "gate:     result" in failure


COMPILING = """
    import torch

    def compiled(function, x):
        return torch.compile(function, backend="eager", fullgraph=True)(x)

    def inside_compiled(function, x):
        return torch.compile(lambda: function(x) + 1, backend="eager", fullgraph=True)()

    def only_compiled(x):
        assert torch.compiler.is_compiling()
        return -x

    class Model(torch.nn.Module):
        def forward(self, x):
            return only_compiled(x)

    x = torch.ones(())
    assert compiled(only_compiled, x) == compiled(Model(), x) == -1
    assert inside_compiled(torch.neg, x) == 0
"""


@pytest.mark.slow
def test_a_timer_that_compiles_its_callable_gives_a_row_of_the_compiled_one(tmp_path):
    project_with(tmp_path, COMPILING, ["compiled", "inside_compiled"])
    run(tmp_path)
    names = [row["id"].split("/")[1] for row in read_rows(tmp_path / "results.jsonl")]
    assert names == ["only_compiled", "OptimizedModule", "neg"]


@pytest.mark.parametrize("call", ["timer('a statement')", "timer(print)"])
def test_a_named_timer_that_never_calls_a_callable_is_an_error(tmp_path, call):
    script = f"from triton.testing import do_bench\ndef timer(f): pass\ndo_bench(dict)\n{call}\n"
    project_with(tmp_path, script, ["bench.timer"])
    assert "called bench.timer, which the timers setting" in run(tmp_path, expect=3).stderr


def test_a_misspelt_name_is_bad_usage(tmp_path):
    project_with(tmp_path, "raise SystemExit('it ran')", ["library.timing.microsecond"])
    assert "Did you mean library.timing.microseconds?" in run(tmp_path, expect=2).stderr


class TestNames:
    @pytest.fixture
    def check(self, tmp_path):
        files = FILES | {
            "src/star/__init__.py": "from star.inner import *",
            "tools/far/away.py": "def outer():\n    def hidden(): pass\n",
            "bench.py": "def main():\n    def inner(): pass\n",
        }
        write(tmp_path, {name: textwrap.dedent(text) for name, text in files.items()})
        return lambda name: own_timers.check([name], tmp_path, [tmp_path / "bench.py"])

    @pytest.mark.parametrize(
        "name",
        [
            *("utils.beside", "away.outer", "star.anything", "timeit.timeit", "bench.main.inner"),
            *("beside", "__main__.main", "triton.testing.do_bench", "library.microseconds"),
        ],
    )
    def test_a_function_that_exists_is_accepted_though_this_script_may_not_use_it(
        self, check, name
    ):
        assert check(name) is None

    @pytest.mark.parametrize(
        "name",
        [
            *("", "nowhere", "no.module", "library", "library.timing", "library.timing.Stopwatch"),
            *("library.timing.Stopwatch.lap", "away.hidden", "timeit.time_it", "utils:beside"),
            *("__main__.missing", "library..microseconds", "sys.nothing"),
        ],
    )
    def test_any_other_name_is_refused(self, check, name):
        with pytest.raises(UsageError, match="no such function"):
            check(name)


@pytest.mark.slow
def test_the_examples_in_the_manual_give_the_rows_that_it_shows(tmp_path):
    page = (ROOT / "docs/scripts.md").read_text()
    files = dict(re.findall(r"^```python\n# (\S+)\n(.*?)^```", page, re.S | re.M))
    (files["pyproject.toml"],) = re.findall(r"^```toml\n(.*\ntimers = .*\n)```", page, re.M)
    write(tmp_path, files)
    shown = re.findall(r"^\$ orchestrator (list .*?)\n(.*?)^```", page, re.S | re.M)
    assert len(shown) == 3
    for command, output in shown:
        assert orchestrator(*shlex.split(command), cwd=tmp_path).stdout == output
