"""A script gets from each stand-in what the real timer would have given it."""

import json
import random
import subprocess
import sys
import textwrap

import pytest
from helpers.harness import INPUTS, orchestrator, read_rows
from helpers.repositories import commit, write

from orchestrator.worker.script_timers.stand_ins import summaries

SCRIPTS = INPUTS / "scripts"


@pytest.mark.slow
def test_the_timers_of_torch_and_triton_answer_in_their_own_form_and_unit(tmp_path, device):
    project, real, ours = tmp_path / "project", tmp_path / "real", tmp_path / "ours"
    project.mkdir()
    commit(project, {"bench.py": (SCRIPTS / "timer_answers.py").read_text()})
    subprocess.run([sys.executable, "bench.py", device, real], cwd=project, check=True)
    flags = ("--device", device, "--script", f"bench.py {device} {ours}", "--quick")
    orchestrator("run", *flags, cwd=project)

    expected = json.loads(real.read_text())
    assert json.loads(ours.read_text()) == expected
    answered = {name for name, form in expected.items() if not isinstance(form, str)}
    assert len(answered) == len(expected) - 4
    ids = [row["id"] for row in read_rows(project / "results.jsonl")]
    assert len(ids) >= len(answered)


def test_samples_are_summarised_as_triton_does():
    from triton.testing import _summarize_statistics

    draw = random.Random(0)
    for _ in range(300):
        times = [draw.uniform(0.1, 9) for _ in range(draw.randint(1, 12))]
        shares = [draw.choice([0, 1, draw.random()]) for _ in range(draw.randint(0, 3))]
        asked = draw.choice([None, shares]), draw.choice(["min", "max", "mean", "median", "all"])
        ours, real = summaries.summary(times, *asked), _summarize_statistics(times, *asked)
        assert type(ours) is type(real) and ours == pytest.approx(real)


def test_a_count_of_samples_keeps_their_distribution():
    assert summaries.exactly(1, [9, 1, 2]) == [2]
    assert summaries.exactly(4, [2, 1]) == [1, 1, 2, 2]
    assert summaries.exactly(2, [4, 3, 2, 1]) == [2, 4]


FIXTURE_TESTS = """
    import time
    import pytest

    def nap(value, plus=0):
        time.sleep(0.002)
        return value + plus

    @pytest.mark.parametrize("scale", [0.5, 1.5])
    def test_call(benchmark, scale):
        assert benchmark(nap, scale, plus=1) == scale + 1
        assert benchmark.disabled or 0.002 <= benchmark.stats.stats.median < 2

    def test_pedantic(benchmark):
        assert benchmark.pedantic(nap, args=(1,), rounds=3, iterations=2) == 1
        if benchmark.enabled:
            assert (benchmark.stats["rounds"], benchmark.stats.iterations) == (3, 2)
            assert 0.002 <= benchmark.stats["min"] < 2

    def test_set_up_and_torn_down(benchmark):
        made, ended = [], []

        def setup():
            made.append([7])
            return (made[-1],), {}

        assert benchmark.pedantic(list.pop, setup=setup, teardown=ended.append, rounds=2) == 7
        assert benchmark.disabled or list(map(id, ended)) == list(map(id, made))

    def test_used_twice(benchmark):
        benchmark(dict)
        with pytest.raises(Exception, match="only be used once"):
            benchmark(dict)
"""
FIXTURE_ROWS = [
    "pytest/nap/test=test_call/scale=0.5/steady",
    "pytest/nap/test=test_call/scale=1.5/steady",
    "pytest/nap/test=test_pedantic/steady",
    "pytest/pop/test=test_set_up_and_torn_down/steady",
    "pytest/dict/test=test_used_twice/steady",
]


class TestPytestBenchmark:
    @pytest.fixture
    def project(self, tmp_path):
        write(tmp_path, {"test_speed.py": textwrap.dedent(FIXTURE_TESTS)})
        return tmp_path

    @pytest.mark.slow
    def test_the_real_fixture_passes_these_tests(self, project):
        command = [sys.executable, "-m", "pytest", "--benchmark-max-time=0.01"]
        subprocess.run(command, cwd=project, check=True)

    def test_each_use_is_a_row_and_the_tests_still_pass(self, project):
        flags = ("--script", "-m pytest test_speed.py", "--quick", "--device", "cpu")
        orchestrator("run", *flags, cwd=project)
        rows = read_rows(project / "results.jsonl")
        assert [row["id"] for row in rows] == FIXTURE_ROWS
        assert {row["timer"] for row in rows} == {"wall"}

    @pytest.mark.slow
    @pytest.mark.parametrize("option", ["--benchmark-json=/dev/null", "--benchmark-disable"])
    def test_the_tests_pass_when_no_row_is_measured(self, project, option):
        listed = orchestrator("list", "--script", f"-m pytest test_speed.py {option}", cwd=project)
        assert listed.stdout.split() == FIXTURE_ROWS
