"""A script as a source of cases for the loop, with made-up workers."""

import itertools
import random
from dataclasses import replace

import pytest
from helpers.fake_machine import Benchmark, FakeGpu, Script, at, evidence_of, fake_fixture  # noqa: F401

from orchestrator.analysis.stats.sequential import LOOKS
from orchestrator.protocol.replies import Broken, Counts, DeviceWork, Inspection
from orchestrator.protocol.requests import Inspect, Prepare, TakeSamples
from orchestrator.protocol.scripts import CaughtError, RunScript
from orchestrator.runner.events import FailureSeen

FIRST_LOOK = min(LOOKS)
USUAL, SLOW = Benchmark(4e-3), Benchmark(8e-3)
ON_GPU = Benchmark(4e-5, on_gpu=True, host_seconds=2e-5)


def noisy(factor, noise):
    return Benchmark(lambda call: 4e-3 * factor * (1 + noise * (-1) ** call.process))


def failures(fake):
    seen = (each for each in fake.events if isinstance(each, FailureSeen))
    return [(each.side, each.name, each.failure.cause) for each in seen]


def test_a_run_takes_every_row_from_one_process(fake):
    rows = fake.run(Script({"a": USUAL, "b": SLOW}))
    assert {name: row["seconds"] for name, row in rows.items()} == {"a": 4e-3, "b": 8e-3}
    assert len(fake.runs_of_script()) == 1


def test_a_pass_runs_the_script_once_on_each_side_and_only_unclear_rows_go_on(fake):
    new = {"clear": SLOW, "noisy": noisy(1.05, 0.03), "same": USUAL}
    verdicts = fake.ab(Script(dict.fromkeys(new, USUAL)), Script(new))
    assert [each.verdict for each in verdicts.values()] == ["regressed", "regressed", "unchanged"]
    assert fake.pairs("noisy") > fake.pairs("clear") == FIRST_LOOK
    assert (
        len(fake.runs_of_script("base")) == len(fake.runs_of_script("new")) == fake.pairs("noisy")
    )


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize(("factor", "noise"), [(1.04, 0.02), (1.04, 0.05)])
def test_a_row_gets_the_pairs_and_the_interval_that_it_would_in_a_group(fake, rows, factor, noise):
    new = {f"row{number}": noisy(factor, noise) for number in range(rows)}
    base = dict.fromkeys(new, USUAL)
    in_group, pairs = fake.ab(base, new)["row0"], fake.pairs("row0")
    fake.log.clear()
    fake.workers.clear()
    in_script = fake.ab(Script(base), Script(new))["row0"]
    assert (in_script.verdict, fake.pairs("row0")) == (in_group.verdict, pairs)
    assert in_script.interval == pytest.approx(in_group.interval)


def test_an_unclear_row_goes_on_past_sixteen_pairs_while_it_has_time(fake):
    fake.ab(Script({"a": USUAL}), Script({"a": noisy(1.02, 0.06)}))
    assert fake.pairs("a") > 16


@pytest.mark.parametrize("seed", range(5))
def test_rows_are_paired_by_id_in_whatever_order_they_come(fake, seed):
    seconds = {f"f/n={n}": n * 1e-3 for n in range(1, 6)}
    order = random.Random(seed).sample(sorted(seconds), 5)
    base = {name: Benchmark(each) for name, each in seconds.items()}
    new = {"g/m=0": SLOW} | {name: Benchmark(2 * seconds[name]) for name in order}
    verdicts = fake.ab(Script(base), Script(new, "edited"))
    assert verdicts.pop("g/m=0").verdict == "added"
    assert {name: each.ratio for name, each in verdicts.items()} == pytest.approx(
        dict.fromkeys(seconds, 2)
    )


def test_a_call_that_raises_costs_neither_a_new_process_nor_the_later_rows(fake):
    raises = Benchmark(intercept=at(Prepare, Broken("ValueError", "", worker_goes_on=True)))
    verdicts = fake.ab(Script({"a": USUAL, "b": USUAL}), Script({"a": raises, "b": SLOW}))
    assert failures(fake) == [("new", "bench/a/steady", "ValueError")]
    assert verdicts["b"].verdict == "regressed"
    assert len(fake.runs_of_script("new")) == FIRST_LOOK


def test_a_crash_starts_only_that_side_again(fake):
    crashes = Benchmark(intercept=at(Prepare, Broken("killed", "")))
    verdicts = fake.ab(Script({"a": USUAL, "b": USUAL}), Script({"a": crashes, "b": SLOW}))
    assert verdicts["b"].verdict == "regressed"
    assert len(fake.runs_of_script("new")) - 1 == len(fake.runs_of_script("base")) == FIRST_LOOK


def test_new_goes_on_alone_where_bases_script_broke(fake):
    calls = {"a": USUAL, "b": USUAL}
    verdicts = fake.ab(Script(calls, breaks_after=1), Script(calls))
    assert failures(fake) == [("base", "bench.py", "ValueError: planted")]
    assert (verdicts["a"].verdict, verdicts["b"].new_seconds) == ("unchanged", 4e-3)


@pytest.mark.parametrize(
    ("source", "loop_values", "cause"),
    [
        ("", {"n": "2"}, "having caught ValueError: too long"),
        ("", None, "its own source is the same"),
        ("", {"n": "1"}, "its own source is the same"),
        ("edited", {"n": "2"}, "having caught ValueError: too long"),
        ("edited", {}, None),
        ("edited", None, None),
    ],
)
def test_a_row_may_vanish_only_through_an_edit_of_its_script(fake, source, loop_values, cause):
    caught = () if loop_values is None else (CaughtError(loop_values, "ValueError: too long", ""),)
    new = Script({"f/n=1": USUAL}, source, caught=caught)
    verdicts = fake.ab(Script({"f/n=1": USUAL, "f/n=2": USUAL}), new)
    if cause:
        ((side, name, text),) = failures(fake)
        assert (side, name) == ("new", "bench/f/n=2/steady") and text.endswith(cause)
    else:
        assert (verdicts["f/n=2"].verdict, failures(fake)) == ("removed", [])


def test_sides_that_do_not_fit_on_the_card_run_one_after_the_other(fake):
    fake.gpu = FakeGpu()
    slower = Benchmark(8e-5, on_gpu=True, host_seconds=2e-5)
    base, new = ({"a": ON_GPU, "b": each} for each in (ON_GPU, slower))
    verdicts = fake.ab(Script(base, gpu_bytes=70), Script(new, gpu_bytes=70))
    assert [each.verdict for each in verdicts.values()] == ["unchanged", "regressed"]
    assert failures(fake) == []
    later = [each for each in fake.asked(RunScript) if not each.request.stops_after_imports][2:]
    assert all(one.worker.stopped <= other.start for one, other in itertools.pairwise(later))


@pytest.mark.parametrize("kind", [dict, Script])
def test_host_time_is_taken_in_a_process_that_never_traces(fake, kind):
    fake.gpu = FakeGpu()
    rows = fake.run(kind({"a": ON_GPU, "b": ON_GPU}))
    assert [(row["seconds"], row["host_seconds"]) for row in rows.values()] == [(4e-5, 2e-5)] * 2
    (untraced,) = fake.host_samplers()
    assert untraced not in [each.worker for each in fake.asked(Inspect | TakeSamples)]


def test_a_row_on_the_cpu_needs_no_other_host_time(fake):
    assert "host_seconds" not in fake.run(Script({"a": USUAL}))["a"]
    assert fake.host_samplers() == []


def seconds_of_comparison(fake, cores):
    fake.gpu, fake.cores, fake.import_seconds = FakeGpu(), cores, 10.0
    start = fake.clock.now
    verdicts = fake.ab(Script({"a": ON_GPU}), Script({"a": ON_GPU}))
    assert verdicts["a"].new_host_seconds == pytest.approx(2e-5)
    return fake.clock.now - start


@pytest.mark.parametrize(("cores", "imports_in_a_row"), [(2, 2), (3, 2), (4, 1), (16, 1)])
def test_idle_cores_import_the_script_for_its_later_runs(fake, cores, imports_in_a_row):
    assert seconds_of_comparison(fake, cores) // 10 == imports_in_a_row
    assert not any(each.is_alive for each in fake.workers)


def test_no_spare_is_busy_while_samples_are_taken(fake):
    fake.cores, fake.import_seconds = 6, 10.0
    fake.ab(Script({"a": USUAL}), Script({"a": noisy(1.05, 0.03)}))
    imports = [each for each in fake.asked(RunScript) if each.request.stops_after_imports]
    assert len(imports) > 4
    assert not any(
        one.start < turn.end and turn.start < one.end for one in imports for turn in fake.turns()
    )


def test_spares_keep_the_rule_that_only_a_pair_shares_a_hash_seed(fake):
    fake.cores = 8
    fake.ab(Script({"a": USUAL}), Script({"a": noisy(1.05, 0.03)}))
    base, new = (
        [each.launch.environment["PYTHONHASHSEED"] for each in fake.samplers(side=side)]
        for side in ("base", "new")
    )
    assert base == new and len(set(base)) == len(base) > FIRST_LOOK


@pytest.mark.parametrize("starts_gpu", [False, True])
def test_no_spare_holds_the_card_beside_a_script_that_fills_it(fake, starts_gpu):
    fake.gpu, fake.cores = FakeGpu(), 8
    script = Script({"a": ON_GPU}, gpu_bytes=70, starts_gpu=starts_gpu)
    assert fake.ab(script, script)["a"].verdict == "unchanged"
    spares = fake.workers[2:8]
    assert all(each.started == 0 for each in spares)
    assert set(spares).isdisjoint(fake.runs_of_script()) == starts_gpu


def of_torch(place):
    """A row whose kernel is launched by one of torch's ops, from this line."""
    details = {
        "operations": [{"name": "aten::add", "place": place}],
        "operations_digest": "add",
        "kernels_of_torch": ["kernel"],
    }
    work = DeviceWork(("kernel",), ({"name": "kernel", "calls": 1, "seconds": 4e-5},))
    evidence = evidence_of()._replace(counts=Counts({"allocations": 0}, {}), details=details)
    return replace(ON_GPU, intercept=at(Inspect, Inspection(work, evidence)))


@pytest.mark.parametrize(
    ("place", "source", "calls"),
    [("bench.py:3", "", 16), ("library.py:3", "", 100), ("bench.py:3", "edited", 100)],
)
def test_a_competitors_row_gets_few_samples(fake, place, source, calls):
    fake.gpu, rows = FakeGpu(), {"a": of_torch(place)}
    assert fake.ab(Script(rows), Script(rows, source))["a"].verdict == "unchanged"
    assert sum(each.request.samples for each in fake.turns("a", "new")) == calls


def test_a_competitors_row_with_a_slow_sample_gets_no_mean_and_no_note_of_stalls(fake):
    fake.gpu = FakeGpu()
    disturbed = replace(
        of_torch("bench.py:3"), seconds=lambda call: 4e-3 if call.number == 5 else 4e-5
    )
    assert fake.ab(Script({"a": disturbed}), Script({"a": disturbed}))["a"].verdict == "unchanged"


@pytest.mark.parametrize(("later", "fails"), [(1, False), (2, True)])
def test_one_pair_that_took_no_turns_does_not_settle_a_slowdown(fake, later, fails):
    fake.gpu = FakeGpu()
    new = replace(ON_GPU, seconds=lambda call: 4e-5 * (later if call.process else 2))
    found = fake.ab(Script({"a": ON_GPU}, gpu_bytes=70), Script({"a": new}, gpu_bytes=70))["a"]
    assert (found.fails, fake.pairs("a") > 1) == (fails, True)
