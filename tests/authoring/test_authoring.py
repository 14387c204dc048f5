"""The decorators and the context, as an author would use and misuse them."""

import itertools
import re

import pytest
from helpers.suite_runs import Run, write_suite

from orchestrator.analysis.stats.stalls import call_cost

pytestmark = pytest.mark.xdist_group("authoring")


def decorated(arguments, signature="b"):
    return f"@benchmark({arguments})  # here\ndef f({signature}):\n    b.timed(int)\n"


def with_body(*lines):
    return "@benchmark\ndef f(b):\n" + "".join(f"    {line}\n" for line in lines)


# Each source marks the line that its message must name.
MISTAKES = {
    "no_timed": ("@benchmark  # here\ndef f(b):\n    pass\n", "decorate that with @b.timed"),
    "wrapped": (
        "import functools\n@benchmark  # here\n"
        "@(lambda inner: functools.wraps(inner)(lambda b: inner(b)))\ndef f(b): pass",
        "f has no timed function",
    ),
    "not_a_def": ("benchmark(print)  # here", "made with def"),
    "two_timed": (with_body("b.timed(int)", "b.timed(str)  # here"), "on line 4. Keep one"),
    "two_references": (with_body("b.reference(int)", "b.reference(int)  # here"), "Keep only one"),
    "two_tags": (with_body("b.baseline('x')(int)", "b.baseline('x')(int)  # here"), "Rename one"),
    "no_tag": (with_body("@b.baseline  # here", "def g(): pass"), '@b.baseline("name")'),
    "two_names": (with_body("pass") + decorated(""), "already defined on line 2. Rename"),
    "measure": (decorated("measure='stedy'"), "Did you mean 'steady'?"),
    "timer": (decorated("timer='event'"), "Did you mean 'events'?"),
    "cache": (decorated("cache='hot'"), "Use one of: "),
    "argument": (decorated("sample=3"), "Did you mean 'samples'?"),
    "positional": (decorated("'steady'"), "Name its arguments"),
    "samples": (decorated("samples=0"), "1 or more"),
    "timeout": (decorated("timeout=0"), "Give a number of seconds above 0"),
    "threads": (decorated("threads='all'"), 'Give a number, "cores", or a list'),
    "needs": (decorated("needs=3"), "a module name"),
    "needs_cuda": (decorated("needs='cuda'"), 'write needs="gpu"'),
    "bare_axis": (decorated("params={'n': 3}", "b, n"), "in a list"),
    "text_axis": (decorated("params={'n': 'abc'}", "b, n"), "in a list"),
    "empty_axis": (decorated("params={'n': []}", "b, n"), "at least one value"),
    "axis_name": (decorated("params={1: [2]}"), "in quotes"),
    "same_case": (decorated("params={'n': [1, 1]}", "b, n"), "Remove one"),
    "nameless": (decorated("params={'n': [object()]}", "b, n"), "Sweep over strings"),
    "too_many": (decorated("params={'m': range(101), 'n': range(100)}"), "10,000 cases"),
    "endless": (decorated("params={'n': iter(int, 1)}"), "10,000 cases"),
    "signature": (decorated("params={'n': [1]}"), "Write def f(b, n)"),
    "check_params": (decorated("params={'rows': [1]}, check_params={'row': 1}"), "mean 'rows'"),
    "generator": (with_body("@b.timed  # here", "def g(): yield"), "Remove `yield`"),
    "timed_arguments": (with_body("@b.timed  # here", "def g(x): pass"), "no arguments"),
    "given_unused": (with_body("@b.timed(given=int)  # here", "def g(): pass"), "one argument"),
    "given_result": (with_body("b.timed(given=len('ab'))  # here"), "not a function"),
    "timed_result": (with_body("b.timed(len('ab'))  # here"), "not a function"),
    "timed_option": (with_body("b.timed(allocation=0)  # here"), "Did you mean 'allocations'?"),
    "baseline_option": (with_body("b.baseline('x', need='y')  # here"), "need"),
    "kernels": (with_body("b.timed(kernels='add(')  # here"), "regular expression"),
    "work": (with_body("b.work(bytes=-1)  # here"), "0 or more"),
    "output": (with_body("b.output(3)  # here", "b.timed(int)"), "tensors"),
    "mutates": (with_body("b.timed(mutates=['x'])(int)  # here"), "themselves"),
}


@pytest.fixture(scope="module")
def mistaken(tmp_path_factory):
    sources = {name: source for name, (source, _) in MISTAKES.items()}
    project = write_suite(tmp_path_factory.mktemp("mistakes"), **sources)
    return Run(project, "--quick", expect=3)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gets_the_file_the_line_and_the_fix(mistaken, name):
    source, fix = MISTAKES[name]
    line = 2 + source[: source.index("# here")].count("\n")
    (message,) = [text for key, text in mistaken.failures.items() if re.match(rf"{name}\b", key)]
    assert re.search(rf'/{name}\.py(:|", line ){line}\b', message), message
    assert fix in message


def test_one_name_in_two_files_of_a_group_gets_both_places(tmp_path):
    write_suite(tmp_path, g__one=decorated(""), g__two=decorated(""))
    message = Run(tmp_path, "--quick", expect=3).failures["g/two.py"]
    assert "two.py:2: duplicate name" in message
    assert "one.py:2" in message


PLAIN = """
import os, time

def note(name, text):
    with open(os.path.join(os.environ["NOTES"], name), "a") as file:
        file.write(f"{text}\\n")

quick = benchmark(samples=2, processes=1)

@benchmark
def bare(b):
    b.timed(lambda: {"a": [1, (2.0, "x")]})
    b.reference(lambda: {"a": [1, (2.0, "x")]})

@benchmark()
def called(b):
    b.timed()(lambda: 1.0)
    b.reference(atol=0.5, rtol=0)(lambda: 1.25)

@benchmark(params={"m": range(1, 3), "shape": [(2, 3), (4,)]}, samples=2, processes=1)
def grid(b, m, shape):
    b.timed(lambda: type(shape).__name__)
    b.reference(lambda: "tuple")

@benchmark(params=[{"n": 1}, {"n": 2, "flag": None}], samples=2, processes=1)
def listed(b, n, flag=True):
    b.timed(int)

@benchmark(
    params=[{"want": 1, "op": lambda: 1}, {"want": 2, "op": lambda: 2}], samples=2, processes=1
)
def same_labels(b, want, op):
    b.timed(op)
    b.reference(lambda: want)

@benchmark(params={"name": ["add", "torch.add"]}, samples=2, processes=1)
def prefixed(b, name):
    note("prefixed", name)
    b.timed(int)

@benchmark(params={"file": [os.fsdecode(b"\\xe9")]}, samples=2, processes=1)
def undecodable(b, file):
    assert os.fsencode(file) == b"\\xe9"
    b.timed(int)

@benchmark(params={"letters": [frozenset("abcdef")]}, samples=2, processes=3)
def of_a_set(b, letters):
    b.timed(int)

@benchmark(params={"items": [[3, 1, 2]]}, samples=2, processes=1)
def own_params(b, items):
    note("own_params", items)
    items.sort()
    b.timed(int)
    b.reference(int)

@benchmark(needs="no_such_module")
def lacks_module(b):
    raise AssertionError

@benchmark(needs=["json", "gpu"])
def lacks_gpu(b):
    raise AssertionError

@benchmark
def skips(b):
    try:
        b.skip("not\\n[today]")
    except Exception:
        b.timed(int)

@quick
def works(b):
    b.work(bytes=8, flops=4, elements=2, theoretical_flops=16)
    b.timed(lambda: (b.rank, b.world_size, b.barrier()))
    b.reference(lambda: (0, 1, None))

@benchmark(samples=7, processes=2)
def counted(b):
    b.timed(int)

@benchmark(warmup=0, samples=3, processes=1)
def unwarmed(b):
    slow_at_first(b)

@benchmark(warmup=400, samples=3, processes=1)
def warmed(b):
    slow_at_first(b)

def slow_at_first(b):
    calls = iter(range(10**9))
    b.before_each(int)
    b.timed(lambda: time.sleep(0.001) if next(calls) < 400 else None)

@quick
def ordered(b):
    state = b.input([0])

    @b.before_each
    def first():
        assert state == [0]
        state.append(1)

    @b.timed(mutates=[state])
    def call():
        assert state == [0, 1]
        state.append(2)

@benchmark(samples=30, processes=1)
def rivals(b):
    owner = []

    def implementation(tag, seconds):
        def call():
            assert owner in ([], [tag])
            owner[:] = [tag]
            note("turns", tag)
            time.sleep(seconds)
        return call

    b.timed(implementation("ours", 0.003))
    b.baseline("slow")(implementation("slow", 0.009))
    b.baseline("fast")(implementation("fast", 0.0002))
    b.baseline("absent", needs="no_such_module")(implementation("absent", 0))
"""


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    project = write_suite(tmp_path_factory.mktemp("plain"), g=PLAIN)
    run = Run(project, "--keep-passing", env={"NOTES": project}, expect=None)
    run.notes = lambda name: (project / name).read_text().splitlines()
    return run


def params_of(run, name):
    return [row["params"] for row in run.rows.values() if row["benchmark"] == name]


def test_every_valid_use_passes(plain):
    assert plain.failures == {}


@pytest.mark.parametrize("name", ["bare", "called"])
def test_decorators_work_bare_and_called(plain, name):
    row = plain.rows[f"g/{name}/steady"]
    assert (row["checked"], row["timer"], row["baseline"]) == ("reference", "wall", None)


def test_a_dict_sweeps_every_combination_and_a_list_only_its_own(plain):
    assert params_of(plain, "grid") == [{"m": m, "shape": s} for m in (1, 2) for s in ([2, 3], [4])]
    assert "g/grid/m=1/shape=2x3/steady" in plain.rows
    assert params_of(plain, "listed") == [{"n": 1}, {"n": 2, "flag": None}]


def test_each_case_gets_its_own_value_even_if_two_look_alike(plain):
    assert len(params_of(plain, "same_labels")) == 2
    assert set(plain.notes("prefixed")) == {"add", "torch.add"}


def test_a_set_has_the_same_name_in_every_process(plain):
    assert len(plain.rows["g/of_a_set/letters=axbxcxdxexf/steady"]["samples"]) == 3


def test_a_body_that_changes_a_parameter_does_not_change_it_for_the_next(plain):
    assert len(plain.notes("own_params")) > 1
    assert set(plain.notes("own_params")) == {"[3, 1, 2]"}


def test_every_skip_says_why(plain):
    assert plain.skips == {
        "g/lacks_module/steady": "needs no_such_module, which is not installed",
        "g/lacks_gpu/steady": "needs a GPU",
        "g/skips/steady": "not [today]",
        "g/rivals/steady@absent": "needs no_such_module, which is not installed",
    }


def test_work_counts_become_rates(plain):
    row = plain.rows["g/works/steady"]
    work = {kind: rate * row["seconds"] for kind, rate in row["throughput"].items()}
    assert work == pytest.approx({"bytes": 8, "flops": 4, "elements": 2, "theoretical_flops": 16})


def test_samples_and_processes_fix_their_counts(plain):
    row = plain.rows["g/counted/steady"]
    assert list(map(len, row["samples"])) == [7, 7]
    assert row["stats"]["count"] == 14


def test_warmup_fixes_how_many_calls_come_before_the_samples(plain):
    assert plain.rows["g/unwarmed/steady"]["stats"]["min"] >= 0.001
    assert plain.rows["g/warmed/steady"]["stats"]["min"] < 0.001


def test_a_missing_reference_is_unchecked_with_its_reason(plain):
    assert plain.rows["g/ordered/steady"]["checked"] == "none"
    assert re.search(r"note: g/\S+ and \d+ more: not checked: .*reference", plain.stdout)


def test_baselines_take_turns_with_the_code_under_test(plain):
    turns = [tag for tag, _ in itertools.groupby(plain.notes("turns"))]
    assert min(map(turns.count, ("ours", "slow", "fast"))) > 5


def test_the_table_judges_a_row_by_its_strongest_baseline(plain):
    seconds = {row["baseline"]: call_cost(row) for row in plain.rows.values() if row["baseline"]}
    best = min(seconds, key=seconds.get)
    ratio = seconds[best] / call_cost(plain.rows["g/rivals/steady"])
    assert re.search(rf"^g/rivals/steady .* {ratio:.2f}x, \w+ \w+ {best}$", plain.stdout, re.M)
