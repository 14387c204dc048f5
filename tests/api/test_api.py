"""`orchestrator.run`, `ab`, `compare` and `load`, as a script, a notebook or a test calls them."""

import argparse
import asyncio
import concurrent.futures
import gc
import importlib
import inspect
import json
import os
import signal
import subprocess
import sys
import threading
import typing
from html.parser import HTMLParser
from pathlib import Path

import numpy
import psutil
import pytest
from helpers.harness import ROOT, environment, read_rows
from helpers.repositories import ROW, library, napping_project, verdicts, write
from helpers.sample_rows import make_run, write_runs
from helpers.suite_runs import write_suite

import orchestrator
from orchestrator.api import keywords
from orchestrator.cli import main as cli
from orchestrator.workflows import options

pytestmark = pytest.mark.xdist_group("api")

QUICK = {"quick": True, "device": "cpu", "progress": False}
BRIEF = {"budget": 0.01, "threshold": 50, "device": "cpu", "progress": False}
MARKUP = "<img src=x onerror=alert(1)> & </td>"
MIXED = f"""
    @benchmark(params={{"n": [1, 2]}})
    def right(b, n):
        b.timed(lambda: n)
        b.reference(lambda: n)

    @benchmark
    def wrong(b):
        b.timed(lambda: 2)
        b.reference(lambda: 1)

    @benchmark
    def broken(b):
        raise ValueError({MARKUP!r})

    @benchmark
    def skipped(b):
        b.skip({MARKUP!r})
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    napping_project(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The results of a run with every kind of outcome, and the file that it was to write."""
    folder = write_suite(tmp_path_factory.mktemp("mixed"), g=MIXED)
    places = {"suite": folder / "benchgroups", "diagnostics": folder / "diagnostics"}
    return orchestrator.run(output=folder / "rows.jsonl", **places, **QUICK), folder / "rows.jsonl"


@pytest.fixture
def history(tmp_path):
    """Its last run has one row that doubled."""
    runs = [make_run({"benchmark": "slower"}, {"benchmark": "level"}) for _ in range(8)]
    last = make_run({"benchmark": "slower", "seconds": 2e-3}, {"benchmark": "level"})
    return write_runs(tmp_path / "history.jsonl", *runs, last)


def test_run_returns_the_rows_that_it_appends_and_load_reads_them_back(project, capfd):
    results = orchestrator.run(group="naps", **QUICK)
    assert isinstance(results, orchestrator.Results)
    assert ([row["id"] for row in results.rows], results.passed) == ([ROW], True)
    assert results.rows == read_rows("results.jsonl") == orchestrator.load("results.jsonl").rows
    assert capfd.readouterr() == ("", "")


def test_failures_and_skips_are_returned_and_nothing_is_written(mixed):
    results, output = mixed
    assert [row["id"] for row in results.rows] == ["g/right/n=1/steady", "g/right/n=2/steady"]
    gates = {each.id: each.gates for each in results.failures}
    assert gates == {"g/wrong/steady": ("result",), "g/broken/steady": ()}
    assert results.skips == {"g/skipped/steady": MARKUP}
    assert not (results or output.exists())


def test_a_run_that_measured_nothing_has_not_passed():
    assert not orchestrator.Results([], skips={ROW: "needs a GPU"})


def test_a_frame_has_a_column_for_each_parameter_and_statistic(mixed):
    frame, rows = mixed[0].to_pandas(), mixed[0].rows
    assert list(frame["params.n"]) == [1, 2]
    assert list(frame["stats.p99"]) == [row["stats"]["p99"] for row in rows]


def test_without_pandas_the_error_says_how_to_get_it(mixed, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(orchestrator.Error, match="pip install pandas"):
        mixed[0].to_pandas()


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_a_notebook_shows_rows_failures_and_skips(mixed):
    page = Page(mixed[0])
    assert "g/right/n=2/steady" in page.texts
    assert sum(MARKUP in text for text in page.texts) == 2
    assert "img" not in page.tags


def test_stored_text_stays_text_in_a_notebook(tmp_path):
    path = write_runs(tmp_path / "a.jsonl", *(make_run(id=MARKUP, notes=[MARKUP]) for _ in "ab"))
    for shown, times in ((orchestrator.load(path), 4), (orchestrator.compare(path, path), 1)):
        assert Page(shown).texts.count(MARKUP) == times
        assert "img" not in Page(shown).tags


def test_a_long_history_is_shown_by_its_last_rows(tmp_path):
    run = make_run(*({"benchmark": f"b{number}"} for number in range(1000)))
    results = orchestrator.load(write_runs(tmp_path / "long.jsonl", run))
    for shown in (repr(results), results._repr_html_()):
        assert ("/b0/" in shown, "/b999/" in shown, "of 1,000 rows" in shown) == (False, True, True)


def test_compare_gives_the_rows_of_the_command_s_json(history, tmp_path):
    found = orchestrator.compare(history, history)
    printed, _ = verdicts("compare", history, history, cwd=tmp_path, expect=1)
    assert found.rows == list(printed.values())
    assert [row["benchmark"] for row in found.regressions] == ["slower"]
    assert dict(found.to_pandas()[["benchmark", "ratio"]].values) == {"slower": 2, "level": 1}
    assert "1 regressed" in found.to_markdown()
    assert not found


@pytest.mark.parametrize("excuse", [{"accept": "slower"}, {"threshold": 150}])
def test_a_regression_that_is_accepted_or_under_the_threshold_passes(history, excuse):
    assert orchestrator.compare(history, history, **excuse)


@pytest.mark.parametrize(
    ("slip", "warning"),
    [({"accept": "slowr"}, "Did you mean slower?"), ({"threshold": 0.05}, 'write "5%"')],
)
def test_a_likely_slip_is_pointed_out(history, capsys, slip, warning):
    assert not orchestrator.compare(history, history, **slip)
    assert warning in capsys.readouterr().err


def test_a_stored_run_that_had_failures_does_not_pass(tmp_path):
    path = write_runs(tmp_path / "kept.jsonl", make_run(), make_run(run_failures=1))
    found = orchestrator.compare(path, path)
    assert (found.passed, found.regressions) == (False, [])
    assert "1 failed" in found.failures[0].message


def test_a_user_s_test_of_no_regression_fails_and_shows_the_row(project):
    users_test = f"""
import orchestrator

def test_no_regression():
    orchestrator.ab("main", **{BRIEF}).assert_passed()
"""
    write(project, {"test_speed.py": users_test, "library.py": library(6)})
    command = [sys.executable, "-m", "pytest", "-q", "test_speed.py"]
    variables = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 1
    assert any("regressed" in line and ROW in line for line in done.stdout.splitlines()), (
        done.stdout
    )


def test_ab_does_not_pass_a_wrong_result(project):
    write(project, {"library.py": library(1, result=2)})
    found = orchestrator.ab("main", diagnostics=project / "diagnostics", **BRIEF)
    assert [(each.id, each.gates) for each in found.failures] == [(ROW, ("result",))]
    assert (found.passed, found.regressions) == (False, [])


def state_of_this_process():
    gc.collect()
    return {
        "handlers": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "blocked": signal.pthread_sigmask(signal.SIG_BLOCK, ()),
        "threads": threading.enumerate(),
        "children": psutil.Process().children(recursive=True),
        "descriptors": psutil.Process().num_fds(),
        "folder": Path.cwd(),
        "environment": dict(os.environ),
        "affinity": os.sched_getaffinity(0),
        "path": list(sys.path),
        "streams": (sys.stdin, sys.stdout, sys.stderr),
        "hooks": (sys.excepthook, sys.unraisablehook, list(sys.meta_path)),
        "collects": gc.isenabled(),
    }


@pytest.fixture
def own_handlers():
    """Gives the signals that they have received."""
    received = []
    earlier = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGTERM, signal.SIGHUP)
    }
    earlier[signal.SIGINT] = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield received
    for number, handler in earlier.items():
        signal.signal(number, handler)


def test_ab_and_compare_leave_the_caller_as_it_was(project, history, own_handlers):
    before = state_of_this_process()
    found = orchestrator.ab("main", output="new.jsonl", **BRIEF)
    found.assert_passed()
    assert "could be redrawn" in repr(found)
    orchestrator.compare(history, "new.jsonl")
    assert state_of_this_process() == before


@pytest.mark.parametrize(("arguments", "code"), [("run --quick", 0), ("run --group none", 2)])
def test_the_command_line_s_main_leaves_the_caller_as_it_was(
    project, own_handlers, arguments, code
):
    before = state_of_this_process()
    assert cli.main([*arguments.split(), "--device", "cpu"]) == code
    assert state_of_this_process() == before


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, orchestrator.Error)]
)
def test_a_signal_stops_the_workers_and_then_reaches_the_caller_s_handler(
    project, own_handlers, number, raised
):
    signalling = f"""
        import os, time

        @benchmark
        def signals(b):
            os.kill({os.getpid()}, {int(number)})
            time.sleep(600)
    """
    write_suite(project, naps=signalling)
    before = state_of_this_process()
    with pytest.raises(raised):
        orchestrator.run(**QUICK)
    assert state_of_this_process() == before
    assert own_handlers == [number] * (number != signal.SIGINT)
    assert not (project / "results.jsonl").exists()


def test_it_runs_inside_an_event_loop_and_beside_another_thread_s_run(project):
    def measured():
        return [row["id"] for row in orchestrator.run(output=None, **QUICK).rows]

    async def notebook_cell():
        return measured()

    with concurrent.futures.ThreadPoolExecutor() as pool:
        in_thread = pool.submit(measured)
        assert asyncio.run(notebook_cell()) == in_thread.result() == [ROW]
    assert not (project / "results.jsonl").exists()


def test_a_script_needs_no_main_guard_and_loads_neither_torch_nor_its_benchmarks(project):
    script = """
import json, sys, orchestrator
rows = orchestrator.run(quick=True, device="cpu").rows
print(json.dumps([len(rows), sorted({"library", "pandas", "torch", "triton"} & {*sys.modules})]))
"""
    write(project, {"script.py": script})
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == [1, []]
    assert ROW in done.stderr


def test_importing_the_package_loads_only_what_a_benchmark_needs():
    """The first release loaded these modules of the standard library, and no others."""
    script = """
import sys, collections.abc, itertools, keyword, operator, reprlib, types
before = {*sys.modules}
from orchestrator import Context, benchmark
print(*{*sys.modules} - before)
"""
    loaded = subprocess.check_output([sys.executable, "-S", "-c", script], cwd=ROOT, text=True)
    others = {name for name in loaded.split() if not name.startswith("orchestrator.authoring")}
    light = ("", ".light_typing", ".protocol", ".protocol.cases", ".protocol.catalog")
    assert others <= {f"orchestrator{name}" for name in light}


def parser_of(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"orchestrator.cli.commands.{command}_command").add_arguments(parser)
    return parser


@pytest.mark.parametrize("command", ["run", "ab", "compare"])
def test_the_keywords_are_the_flags(command):
    function = getattr(orchestrator, command)
    (listed,) = typing.get_args(function.__annotations__["keywords"])
    taken = {*inspect.signature(function).parameters, *listed.__annotations__}
    flags = vars(parser_of(command).parse_args(["a", "b"] * (command != "run")))
    only_for_printing = {"format", "profile", "sweep"}
    assert taken - {"keywords", "progress"} == flags.keys() - only_for_printing


@pytest.mark.parametrize(
    ("given", "flags"),
    [
        ({}, ""),
        ({"group": "a", "filter": ["b", "c"]}, "--group a --filter b --filter c"),
        ({"group": Path("a.py"), "measure": [], "seed": None}, "--group a"),
        ({"measure": ("launch", "steady,compile")}, "--measure launch,steady,compile"),
        ({"param": {"n": numpy.array([1, 2]), "on": True}}, "--param n=1,2 --param on=True"),
        ({"param": {"shape": [(2, 3)], "n": numpy.array(4)}}, "--param shape=2x3 --param n=4"),
        ({"param": "n=1,2", "shard": (1, 2)}, "--param n=1,2 --shard 1/2"),
        ({"threshold": 2, "accept": "a", "causes": 5}, "--threshold 2% --accept a --causes 5"),
        ({"timeout": 5e-5, "budget": "9s"}, "--timeout 0.00005 --budget 9"),
        ({"max_memory": 2**30, "seed": -1}, "--max-memory 1G --seed=-1"),
        ({"device": "cuda:1", "target": "sm_80"}, "--device cuda:1 --target sm_80"),
        ({"quick": True, "same_suite": True}, "--quick --same-suite"),
        ({"require_check": True, "autotune": "base"}, "--require-check --autotune base"),
        ({"script": "a.py", "baseline": "torch"}, "--script a.py --baseline torch"),
        ({"suite": "a", "cache": "b", "explain": "c"}, "--suite a --cache b --explain c"),
        ({"build": "make", "new_with": "a==1"}, "--build make --new-with a==1"),
        ({"base_python": Path("/bin/sh")}, "--base-python /bin/sh"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_keyword_means_what_its_flag_does(given, flags):
    def meaning(read):
        return json.loads(json.dumps([options.scope(read), options.live(read)], default=str))

    parsed = vars(parser_of("ab").parse_args(flags.split()))
    assert meaning(keywords.read(given, keywords.AbKeywords)) == meaning(parsed)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: orchestrator.run(groups="naps"), "Did you mean group?"),
        (lambda: orchestrator.run(group="nap", **QUICK), "Did you mean naps?"),
        (lambda: orchestrator.run(filter=b"nap"), "filter: b'nap' is not a string"),
        (lambda: orchestrator.run(measure="stedy"), "Did you mean steady?"),
        (lambda: orchestrator.run(param={"n": []}), "param: n has no values"),
        (lambda: orchestrator.run(quick="no"), "quick: 'no' is neither True nor False"),
        (lambda: orchestrator.run(quick=numpy.ones(2)), "is neither True nor False"),
        (lambda: orchestrator.run(progress="no"), "progress: 'no' is neither"),
        (lambda: orchestrator.run(timeout=float("nan")), "timeout: nan is not a positive"),
        (lambda: orchestrator.run(cache=""), "cache: '' is not a path"),
        (lambda: orchestrator.run(output=3), "output: 3 is not a path"),
        (lambda: orchestrator.run(output="absent/rows.jsonl"), "its folder does not exist"),
        (lambda: orchestrator.ab(), "name a revision"),
        (lambda: orchestrator.ab("mian"), "Did you mean main?"),
        (lambda: orchestrator.ab(1234567), "base: 1234567 is not a string"),
        (lambda: orchestrator.ab("main", threshold=-1), "threshold: expected a percentage"),
        (lambda: orchestrator.load("absent.jsonl"), "cannot read absent.jsonl"),
        (lambda: orchestrator.load("library.py"), "library.py:1: expected a row"),
        (lambda: orchestrator.load("a\0b"), "null character"),
        (lambda: orchestrator.load("~no-such-user/a"), "home folder"),
        (lambda: orchestrator.compare("a", orchestrator.Results(make_run())), "new: a Results"),
        (lambda: orchestrator.compare("a", "b", quick=True), "only with --confirm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_raises_error_and_says_what_is_wrong(project, call, complaint):
    with pytest.raises(orchestrator.Error) as raised:
        call()
    assert complaint in str(raised.value)
