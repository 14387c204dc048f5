"""How one process's samples are taken: warm-up, blocks, turns, rests and when to stop."""

import itertools
import math

import pytest
from helpers.fake_machine import Benchmark, FakeGpu, at, fake_fixture  # noqa: F401

from orchestrator.analysis.stats.stalls import RAREST_STALL
from orchestrator.protocol.replies import RecordsLost
from orchestrator.protocol.requests import Inspect, TakeSamples
from orchestrator.runner.sampling import effort
from orchestrator.runner.sampling.pacing import Pacer

pytestmark = pytest.mark.quick

# Its own, so that tuning the shipped ones moves no test.
EFFORT = effort.DEFAULT._replace(
    processes=1,
    fewest_samples=20,
    most_samples=200,
    seconds=1.0,
    tightness=0.01,
    warm_up_seconds=0.5,
    stall_seconds=0.0,
)


def jittery(seconds):
    return lambda call: seconds * (1 + call.number * 0.618 % 1)


def calls_in(exchanges):
    return sum(each.request.calls * each.request.samples for each in exchanges)


def test_the_slow_first_calls_are_in_no_sample(fake):
    def settling(call):
        return 2e-3 * max(1, 32 / 2**call.number)

    row = fake.run({"a": Benchmark(settling)}, EFFORT)["a"]
    assert row["stats"]["max"] == 2e-3


def test_warm_up_ends_early_once_two_turns_agree(fake):
    fake.run({"a": Benchmark()}, EFFORT)
    assert len(fake.warm_ups()) == 2


def test_warm_up_of_a_call_that_never_settles_ends_when_its_time_is_up(fake):
    fake.run({"a": Benchmark(lambda call: 0.01 * (1 + call.number % 2))}, EFFORT)
    last = fake.warm_ups()[-1]
    assert last.start < EFFORT.warm_up_seconds <= last.end + 1e-9


@pytest.mark.parametrize("count", [1, 7])
def test_a_stated_warm_up_is_that_many_calls(fake, count):
    fake.run({"a": Benchmark(options={"warmup": count})}, EFFORT)
    assert calls_in(fake.warm_ups()) == count


def test_brief_calls_are_timed_in_blocks_of_one_length_and_long_ones_alone(fake):
    seconds = {"brief": 1e-6, "longer": 1e-5, "long": 1e-2}
    rows = fake.run({name: Benchmark(each) for name, each in seconds.items()}, EFFORT)
    calls = {name: {each.request.calls for each in fake.turns(name)} for name in seconds}
    (brief,), (longer,), (long,) = calls.values()
    assert brief == pytest.approx(10 * longer, rel=0.1)
    assert longer > long == 1
    assert {name: row["seconds"] for name, row in rows.items()} == seconds


def test_blocks_are_sized_by_the_warm_call_and_not_by_the_first(fake):
    suite = {"even": Benchmark(1e-5), "lazy": Benchmark(lambda c: 1e-5 if c.number else 1.0)}
    fake.run(suite, EFFORT._replace(warm_up_seconds=5.0))
    assert fake.turns("lazy")[0].request.calls == fake.turns("even")[0].request.calls


def test_a_timer_that_evicts_the_cache_gets_one_call_a_sample(fake):
    fake.gpu = FakeGpu()
    fake.run({"a": Benchmark(1e-6, on_gpu=True, options={"timer": "events"})}, EFFORT)
    assert {each.request.calls for each in fake.turns()} == {1}


def test_a_tight_row_stops_at_the_fewest_samples_and_a_noisy_one_at_the_most(fake):
    rows = fake.run({"tight": Benchmark(3e-3), "noisy": Benchmark(jittery(1e-3))}, EFFORT)
    assert rows["tight"]["stats"]["count"] == EFFORT.fewest_samples
    assert rows["noisy"]["stats"]["count"] == EFFORT.most_samples


def test_a_noisy_row_stops_when_its_time_is_spent(fake):
    fake.run({"a": Benchmark(jittery(0.01))}, EFFORT)
    first, *_, last = fake.turns()
    assert last.start - first.start < EFFORT.seconds <= last.end - first.start


def test_a_very_slow_call_gets_fewer_than_the_fewest_samples_and_says_what_that_hides(fake):
    row = fake.run({"a": Benchmark(10.0)}, EFFORT)["a"]
    assert 3 <= row["stats"]["count"] < EFFORT.fewest_samples
    assert "a rare stall could go unseen" in " ".join(row["notes"])


def test_stated_counts_of_samples_and_processes_are_kept(fake):
    row = fake.run({"a": Benchmark(options={"samples": 7, "processes": 2})}, EFFORT)["a"]
    assert list(map(len, row["samples"])) == [7, 7]


def test_a_stall_that_the_samples_are_too_few_to_meet_shows_in_the_mean(fake):
    def stalling(call):
        return 3e-3 * (1 + RAREST_STALL * (call.number % RAREST_STALL == RAREST_STALL - 1))

    row = fake.run({"a": Benchmark(stalling)}, EFFORT._replace(stall_seconds=math.inf))["a"]
    assert row["stats"]["max"] == 3e-3
    assert row["mean_seconds"] == pytest.approx(6e-3, rel=0.05)


def test_a_baseline_takes_turns_with_the_code_under_test_in_one_process(fake):
    fake.run({"a": Benchmark(3e-3, baselines=("torch",))}, EFFORT)
    assert len(fake.samplers()) == 1
    assert [each.request.tag for each in fake.turns()[:8]] == [None, "torch", "torch", None] * 2


def test_the_sides_take_turns_as_a_b_b_a(fake):
    fake.ab({"a": Benchmark()}, {"a": Benchmark()}, quick=True)
    assert [each.side for each in fake.turns()[:8]] == ["base", "new", "new", "base"] * 2


def test_both_sides_get_the_same_blocks_and_turns_though_one_is_slower(fake):
    fake.ab({"a": Benchmark(2e-5)}, {"a": Benchmark(1e-4)}, quick=True)
    base, new = ([vars(each.request) for each in fake.turns(side=s)] for s in ("base", "new"))
    assert base == new


def test_a_machine_that_keeps_slowing_down_is_no_regression(fake):
    suite = {"a": Benchmark(lambda call: 1e-3 * math.exp(call.now))}
    verdict = fake.ab(suite, suite, quick=True)["a"]
    assert (verdict.verdict, verdict.ratio) == ("unchanged", pytest.approx(1, abs=0.002))


def throttled_for(fake, turns):
    """A kernel that runs at half speed in those of its turns, counting from 0."""
    fake.gpu = FakeGpu(lambda: len(fake.turns()) - 1 in turns)
    return Benchmark(lambda _: 2e-5 if len(fake.turns()) in turns else 1e-5, on_gpu=True)


def test_a_throttled_turn_is_taken_again_after_a_rest(fake):
    row = fake.run({"a": throttled_for(fake, {0})}, EFFORT)["a"]
    dropped, again, *_ = fake.turns()
    assert again.start > dropped.end
    assert (row["stats"]["max"], row["environment"]["throttled"]) == (1e-5, [])


def test_a_card_that_stays_throttled_gets_longer_rests_and_then_the_row_says_so(fake):
    row = fake.run({"a": throttled_for(fake, range(1000))}, EFFORT)["a"]
    assert len(fake.clock.sleeps) > 1
    assert all(earlier < later for earlier, later in itertools.pairwise(fake.clock.sleeps))
    assert row["environment"]["throttled"] == ["power cap"]
    assert "throttled to 1000 MHz" in " ".join(row["notes"])


@pytest.mark.parametrize(
    ("seconds", "measure", "rests"),
    [(5e-3, "steady", True), (1e-6, "steady", False), (5e-3, "launch", False)],
)
def test_the_card_rests_only_after_heavy_work_that_is_timed(fake, seconds, measure, rests):
    fake.gpu = FakeGpu()
    fake.run({"a": Benchmark(seconds, measure, on_gpu=True)}, EFFORT)
    assert len(fake.clock.sleeps) == rests * (len(fake.turns()) - 1)


@pytest.mark.parametrize(("turn_seconds", "sleeps"), [(0.5, [0.5]), (0.75, [0.25]), (1.5, [])])
def test_idle_time_within_a_turn_counts_as_rest(fake, turn_seconds, sleeps):
    pacer = Pacer(FakeGpu(), fake.clock, may_rest=True)
    assert pacer.accepts(FakeGpu.FULL, 0.5, turn_seconds, seconds_a_call=0.01)
    pacer.rest()
    assert fake.clock.sleeps == sleeps


def test_a_lone_row_on_the_device_takes_one_trace_and_warms_up_only_where_not_inspected(fake):
    fake.gpu = FakeGpu()
    fake.run({"a": Benchmark(1e-5, on_gpu=True)}, EFFORT._replace(processes=2))
    asked = [(e.request.is_warm_up, e.request.samples) for e in fake.asked(TakeSamples)]
    assert asked == [(False, RAREST_STALL), (True, 3), (False, RAREST_STALL)]


def test_a_trace_that_lost_records_is_taken_again(fake):
    losses = [RecordsLost("2 records are missing")]

    def lose_once(request, _):
        return losses.pop() if losses and isinstance(request, TakeSamples) else None

    fake.gpu = FakeGpu()
    row = fake.run({"a": Benchmark(on_gpu=True, intercept=lose_once)}, EFFORT)["a"]
    assert "a trace lost records, and was taken again" in row["notes"]


def test_a_trace_that_keeps_losing_records_fails_the_row(fake):
    fake.gpu = FakeGpu()
    lossy = Benchmark(on_gpu=True, intercept=at(TakeSamples, RecordsLost("2 are missing")))
    assert fake.run({"a": lossy}, EFFORT) == {}
    assert fake.failed == ["group/a/steady"]


def test_a_launch_is_never_timed_in_a_process_that_has_run_a_profiler(fake):
    fake.gpu = FakeGpu()
    suite = {"launched": Benchmark(measure="launch", on_gpu=True), "run": Benchmark(on_gpu=True)}
    rows = fake.run(suite, EFFORT)
    profiled = {each.worker for each in fake.asked(Inspect)} | {*fake.samplers("run")}
    assert rows["launched"]["kernel_names"] == ["kernel"]
    assert profiled.isdisjoint(fake.samplers("launched"))


@pytest.mark.parametrize("cold_calls", [0, 7])
def test_a_turn_on_the_cpu_counts_only_once_its_caches_are_warm_again(fake, cold_calls):
    latest = {"side": None, "calls": 0}

    def benchmark(side, warm_seconds):
        def seconds(_):
            latest["calls"] = latest["calls"] + 1 if latest["side"] == side else 1
            latest["side"] = side
            return warm_seconds + (8e-4 if latest["calls"] <= cold_calls else 0)

        return {"a": Benchmark(seconds)}

    verdict = fake.ab(benchmark("base", 2e-4), benchmark("new", 8e-4))["a"]
    assert (verdict.base_seconds, verdict.new_seconds) == pytest.approx((2e-4, 8e-4))
    assert cold_calls or max(each.request.samples for each in fake.turns()) <= 10
