"""How a program's trace is read, and which of its loops repeat, on made-up records and sources."""

import ast
import itertools
import random

import pytest

from orchestrator.worker.in_place import loops, summary
from orchestrator.worker.in_place.attribution import MEMORY, Event, Marks, attribute
from orchestrator.worker.in_place.start import will_call_a_timer
from orchestrator.worker.in_place.tally import joined

pytestmark = pytest.mark.quick

US = 1000
TEST, FORWARD, BACKWARD = (
    ("tests/test_norm.py", 5, "test_norm", ""),
    ("norm.py", 10, "forward", ""),
    ("norm.py", 20, "backward", ""),
)
NODE = "autograd::engine::evaluate_function: MulBackward0"


def marks(*pairs, waits=None):
    times, lines = zip((0, None), *((at * US, line) for at, line in pairs), strict=True)
    return Marks(times, lines, waits or {})


def host(name, start, end, **named):
    return Event(name, start * US, end * US, **named)


def launch(number, at, name, start, end, call="cudaLaunchKernel"):
    record = Event(name, start * US, end * US, on_device=True, correlation=number)
    return [host(call, at, at + 2, correlation=number), record]


def table(tally, is_counted=summary.everything):
    kernels = summary.summarise([tally], is_counted).kernels
    return {(e["name"], e["function"], e.get("phase")): round(e["seconds"] * 1e6) for e in kernels}


def busy(tally, is_counted=summary.everything):
    return round(sum(summary.summarise([tally], is_counted).seconds) * 1e6)


def test_a_kernel_belongs_where_it_was_launched_however_late_it_runs():
    events = [*launch(1, 10, "a", 500, 600), *launch(2, 110, "b", 600, 630)]
    found = attribute(events, marks((1, FORWARD), (100, BACKWARD)), [50 * US], {})
    assert table(found[0]) == {("a", "forward", None): 100}
    assert table(found[1]) == {("b", "backward", None): 30}


def test_streams_that_overlap_count_once_and_a_graph_gives_all_its_kernels():
    events = [
        *launch(1, 10, "a", 100, 200, "cudaGraphLaunch"),
        Event("b", 150 * US, 260 * US, True, 1),
    ]
    (tally,) = attribute(events, marks((1, FORWARD)), [], {}).values()
    assert busy(tally) == 160
    assert sum(table(tally).values()) == 210


def test_the_busy_time_is_the_union_however_the_trace_is_cut():
    chance = random.Random(0)
    for _ in range(50):
        spans = [(s := chance.randrange(100, 400), s + chance.randrange(1, 60)) for _ in range(12)]
        events = [e for n, span in enumerate(spans) for e in launch(n, 5 * n + 5, "k", *span)]
        chance.shuffle(events)
        cuts = sorted(chance.sample(range(0, 70 * US, US), 3))
        covered = {moment for span in spans for moment in range(*span)}
        assert busy(joined(attribute(events, marks((1, FORWARD)), cuts, {}).values())) == len(
            covered
        )


def test_what_an_autotuner_launches_is_left_out_and_loses_no_record():
    events = [*launch(1, 20, "trial", 30, 90), host("cuLaunchKernelEx", 40, 42, correlation=2)]
    events += launch(3, 110, "kernel", 120, 130)
    (tally,) = attribute(events, marks((1, FORWARD), (10, None), (100, FORWARD)), [], {}).values()
    assert (busy(tally), tally.lost_records) == (10, 0)


@pytest.mark.parametrize(
    "events", [launch(1, 10, "a", 0, 0), [host("cudaLaunchKernel", 10, 12, correlation=1)]]
)
def test_a_launch_with_no_record_or_no_times_is_noticed(events):
    assert attribute(events, marks((1, FORWARD)), [], {})[0].lost_records == 1


def test_a_record_whose_call_was_dropped_goes_with_the_call_before():
    events = [*launch(1, 10, "a", 20, 30), Event("by_driver", 30 * US, 50 * US, True, 2)]
    assert busy(attribute(events, marks((1, FORWARD), (15, None)), [], {})[0]) == 30


def test_a_backward_goes_to_its_forwards_line_even_in_a_later_trace():
    forward_lines = {}
    attribute([host("aten::mul", 10, 20, sequence=7)], marks((1, FORWARD)), [], forward_lines)
    events = [
        host(NODE, 10, 50, sequence=7),
        host("aten::mul", 20, 40),
        *launch(1, 25, "mul", 60, 70),
    ]
    events += [host(NODE, 100, 150, sequence=8), *launch(2, 125, "own", 160, 190)]
    found = attribute(events, marks((1, TEST), (110, BACKWARD), (140, TEST)), [], forward_lines)
    expected = {("mul", "forward", "backward"): 10, ("own", "backward", "backward"): 30}
    assert table(found[0], summary.of_the_project) == expected


def test_in_a_test_only_the_projects_work_counts():
    reference = ("norm.py", 30, "norm_ref", "reference")
    events = [host("aten::randn", 10, 20), *launch(1, 12, "random", 1000, 1100)]
    events += launch(2, 30, "launched_by_the_test", 1100, 1105)
    events += [host("aten::sum", 110, 120), *launch(3, 112, "reduce", 1200, 1207)]
    events += launch(4, 130, "Memcpy HtoD (Pageable -> Device)", 1300, 1400, "cudaMemcpyAsync")
    events += launch(5, 210, "of_reference", 1500, 1900)
    (tally,) = attribute(
        events, marks((1, TEST), (100, FORWARD), (200, reference)), [], {}
    ).values()
    assert busy(tally, summary.of_the_project) == 12


def test_a_tests_host_time_is_the_projects_outside_cuda_and_without_its_construction():
    making = ("norm.py", 3, "Norm.__init__", "construction")
    events = [host("cudaStreamSynchronize", 20, 30), host("cudaStreamSynchronize", 110, 180)]
    events += [host("cudaMalloc", 200, 900, correlation=1)]
    lines = marks((1, TEST), (10, making), (100, FORWARD), (1000, None), (5000, TEST), (6000, None))
    (tally,) = attribute([*events, *launch(2, 950, "norm", 990, 995)], lines, [], {}).values()
    found = summary.summarise([tally], summary.of_the_project)
    assert (round(found.host_seconds * 1e6), found.counts["syncs"]) == (128, 1)


def test_an_operator_is_the_outermost_without_what_compiling_or_a_neighbour_took():
    events = [host("mine::norm", 10, 1010), host("aten::add", 20, 30), host("aten::mm", 2000, 3000)]
    found = marks((1, FORWARD), (100, None), (900, FORWARD), (2000, BACKWARD), (3000, FORWARD))
    (tally,) = attribute(events, found._replace(waits={4: 700 * US}), [], {}).values()
    assert table(tally) == {
        ("mine::norm", "forward", None): 200,
        ("aten::mm", "backward", None): 300,
    }


def test_counts_are_what_most_repeats_agree_on():
    def repeat(*sizes):
        events = [Event(MEMORY, (5 + n) * US, (5 + n) * US, size=s) for n, s in enumerate(sizes)]
        return attribute(events, marks((1, FORWARD)), [], {})[0]

    usual, odd = repeat(100, 8, 50, -100, 70), repeat(100)
    counts = summary.summarise([usual, odd, usual], summary.everything).counts
    assert (counts["allocations"], counts["peak_bytes"]) == (3, 150)
    assert "allocations" not in summary.summarise([usual, odd], summary.everything).counts


@pytest.mark.parametrize(
    ("source", "is_sweep"),
    [
        ("for _ in range(iters): f()", False),
        ("for step in tqdm(range(first, steps)): f()", False),
        ("for i, batch in enumerate(self.train_loader): f()", False),
        ("for start, end in zip(start_events, end_events): f()", False),
        ("for a, b in pairs: a.record(); f(); b.record()", False),
        ("for i in range(len(starts)): starts[i].record()", False),
        ("for i in range(len(providers)): f(i)", True),
        ("for size in [1024, 4096]: f()", True),
        ("for batch_size in batch_sizes: f()", True),
        ("for name, fn in providers.items(): f()", True),
        ("for n in range(256, 4096, 256): f()", True),
        ("for power in range(12): f(2**power)", True),
        ("for i in range(len(shapes)): f(shapes[i])", True),
    ],
)
def test_a_loop_sweeps_or_repeats(source, is_sweep):
    assert loops.is_sweep(ast.parse(source).body[0]) == is_sweep


def test_a_script_with_hooks_does_what_it_did():
    source = """\
'''Its docstring.'''
from __future__ import annotations
seen, n = [], 0
while n < 6:
    n += 1
    if n == 2:
        continue
    for i in range(3):
        if i == n:
            break
        seen.append((n, i))
    else:
        seen.append("whole")
while n < 0:
    pass
else:
    seen.append(__doc__)
"""
    plain, hooked = {}, []
    scope = {
        loops.LOOP_HOOK: lambda iterable, _: hooked.append(iterable) or iterable,
        loops.STATEMENT_HOOK: list,
        loops.FOREVER: itertools.repeat(None),
    }
    exec(source, plain)
    exec(loops.with_hooks(source, "train.py", is_script=True), scope)
    assert scope["seen"] == plain["seen"]
    assert len(hooked) == 6


@pytest.mark.parametrize(
    ("source", "is_named"),
    [
        ("def main():\n    return triton.testing.do_bench(f)", True),
        ("from torch.utils import benchmark\nbenchmark.Timer('f()').timeit(9)", True),
        ("utils.own_timer(f)", True),
        ("from helpers import bench", True),
        ("from helpers import load", False),
        ("import timeit\nstart = timeit.default_timer()", False),
        ("# do_bench was here\nprint('do_bench')", False),
    ],
)
def test_a_script_that_names_a_timer_is_left_alone(tmp_path, source, is_named):
    helpers = "def bench(f): return inner(f)\ndef inner(f): return do_bench(f)\ndef load(): pass"
    (tmp_path / "helpers.py").write_text(helpers)
    script = compile(source, str(tmp_path / "b.py"), "exec")
    assert will_call_a_timer(script, ["utils.own_timer"]) == is_named
