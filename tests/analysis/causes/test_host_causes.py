"""What is said of a change in host time, from the details that real workers gather."""

import textwrap

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.repositories import write

from orchestrator.analysis.causes.explanations import explain, explain_host

pytestmark = pytest.mark.xdist_group("host_causes")

BENCHMARKS = """\
    import contextlib, copy, functools, time
    from orchestrator import benchmark

    @contextlib.contextmanager
    def device_context():
        yield copy.copy([])

    def plan(size):
        return min(range(size), key=abs)

    def launch():
        time.sleep(1e-3)

    def fire():
        time.sleep(2e-3)

    def helper():
        time.sleep(1e-3)
        return plan(9000)

    kept_plan = functools.cache(plan)

    @benchmark(params={"after": [False, True]})
    def guard(b, after):
        def call():
            if not after:
                return plan(50)
            with device_context():
                return plan(50)
        b.timed(call)

    @benchmark(params={"after": [False, True]})
    def lost_cache(b, after):
        chosen = plan if after else kept_plan
        b.timed(lambda: chosen(500))

    @benchmark(params={"after": [False, True]})
    def more_calls(b, after):
        def call():
            for _ in range(5 if after else 1):
                launch()
        b.timed(call)

    @benchmark(params={"after": [False, True]})
    def renamed(b, after):
        b.timed(lambda: fire() if after else launch())

    @benchmark(params={"after": [False, True]})
    def longer_wait(b, after):
        b.timed(lambda: (launch(), time.sleep(0.02 if after else 0.002)))
"""


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host_causes")
    write(folder, {"benchgroups/g.py": textwrap.dedent(BENCHMARKS)})
    orchestrator("run", "--quick", "--output", "rows.jsonl", cwd=folder)
    rows = {(e["benchmark"], e["params"]["after"]): e for e in read_rows(folder / "rows.jsonl")}
    return {name: (rows[name, False], rows[name, True]) for name, _ in rows}


def on_gpu(row, host_seconds):
    return row | {"timer": "cupti", "seconds": 5e-6, "host_seconds": host_seconds}


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("guard", "device_context, called by guard.call at benchgroups/g.py:28: new, about"),
        ("lost_cache", "plan, called by lost_cache.<lambda> at benchgroups/g.py:35: new, about"),
        ("more_calls", "launch, called by more_calls.call at benchgroups/g.py:41: calls 1 -> 5"),
        ("renamed", "fire, called by renamed.<lambda> at benchgroups/g.py:46: new, in place of la"),
        ("longer_wait", "sleep, called by longer_wait.<lambda> at benchgroups/g.py:50: "),
    ],
)
def test_a_rise_in_host_time_names_the_call_and_nothing_else(pairs, name, start):
    base, new = pairs[name]
    rise = 1.2 if name == "guard" else new["seconds"] / base["seconds"]
    said = explain_host(on_gpu(base, base["seconds"]), on_gpu(new, rise * base["seconds"]))
    assert said[0].startswith(start)
    assert all(each.startswith("python_calls") for each in said[1:]), said


def test_a_fall_names_the_call_that_is_gone(pairs):
    base, new = pairs["lost_cache"]
    assert (
        "plan, called by lost_cache.<lambda> at benchgroups/g.py:35: gone" in explain(new, base)[0]
    )


def test_the_same_calls_in_the_same_times_are_no_cause(pairs):
    base, _ = pairs["longer_wait"]
    nothing = ("no kernel, op or function moved by more than its own noise",)
    assert explain_host(on_gpu(base, 1e-3), on_gpu(base, 2e-3)) == nothing
    assert explain(base, base | {"dirty": True}, 1.5) == nothing
