"""How many pairs of processes a comparison gives each row, and in which order."""

import itertools
import random

import pytest
from helpers.fake_machine import (  # noqa: F401
    POLL_SECONDS,
    Benchmark,
    FakeGpu,
    Script,
    at,
    evidence_of,
    fake_fixture,
    wrong_result,
)

from orchestrator.analysis.stats.sequential import LOOKS
from orchestrator.protocol import requests
from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.requests import Finish, OpenCase, Prepare
from orchestrator.runner.events import VerdictReached, VisitBegun
from orchestrator.workflows.live.host_noise import HostNoise

pytestmark = pytest.mark.quick

FIRST_LOOK = min(LOOKS)
USUAL = Benchmark(4e-3)


def changed(factor, noise=0.0, **fields):
    """Every other process is slower by `noise`, and the rest are faster."""
    return Benchmark(lambda call: 4e-3 * factor * (1 + noise * (-1) ** call.process), **fields)


@pytest.mark.parametrize(
    ("factor", "expected"), [(1.1, "regressed"), (0.9, "improved"), (1.0, "unchanged")]
)
def test_a_clear_row_stops_at_the_first_look(fake, factor, expected):
    verdict = fake.ab({"a": USUAL}, {"a": changed(factor, noise=0.001)})["a"]
    assert (verdict.verdict, verdict.ratio) == (expected, pytest.approx(factor, rel=1e-3))
    assert fake.pairs("a") == FIRST_LOOK


def test_a_noisy_row_goes_on_alone_and_is_flagged_only_at_a_look(fake):
    new = {"clear": changed(1.1), "noisy": changed(1.05, noise=0.03)}
    assert fake.ab(dict.fromkeys(new, USUAL), new)["noisy"].verdict == "regressed"
    assert fake.pairs("noisy") > fake.pairs("clear") == FIRST_LOOK
    assert fake.pairs("noisy") in LOOKS


def test_a_verdict_is_shown_as_soon_as_it_is_reached(fake):
    new = {"clear": changed(1.1), "noisy": changed(1.05, noise=0.03)}
    fake.ab(dict.fromkeys(new, USUAL), new)
    first = next(each for each in fake.events if isinstance(each, VerdictReached))
    assert first.verdict.benchmark == "clear"
    assert (
        VisitBegun("group/noisy/steady", FIRST_LOOK + 1) in fake.events[fake.events.index(first) :]
    )


def test_quick_leaves_a_noisy_row_inconclusive_at_the_first_look(fake):
    verdict = fake.ab({"a": USUAL}, {"a": changed(1.0, noise=0.2)}, quick=True)["a"]
    assert (verdict.verdict, fake.pairs("a")) == ("inconclusive", FIRST_LOOK)


def test_one_slow_process_is_no_regression(fake):
    unlucky = Benchmark(lambda call: 4e-3 if call.process else 6e-3)
    assert fake.ab({"a": USUAL}, {"a": unlucky})["a"].verdict == "unchanged"


def test_the_more_rows_could_raise_a_false_alarm_the_wider_each_one_s_interval(fake):
    def width(rows):
        names = [f"group{number}/row{number}" for number in range(rows)]
        new = dict.fromkeys(names, changed(2.0, noise=0.01, measure="cold_start"))
        base = dict.fromkeys(names, Benchmark(4e-3, "cold_start"))
        low, high = fake.ab(base, new, quick=True)["row0"].interval
        return high / low

    assert width(1) < width(3)


def test_the_same_code_gets_a_short_confirmation_and_is_still_measured(fake):
    base = {"same": Benchmark(4e-3, code="1"), "edited": Benchmark(4e-3, code="2")}
    new = {"same": changed(1.0, 0.001, code="1"), "edited": changed(1.0, 0.001, code="3")}
    verdicts = fake.ab(base, new)
    assert {each.verdict for each in verdicts.values()} == {"unchanged"}
    assert 0 < fake.pairs("same") < fake.pairs("edited")
    assert verdicts["same"].reason == "the same code ran on both sides"


def test_what_looks_like_the_same_code_regresses_if_its_time_does(fake):
    verdicts = fake.ab({"a": Benchmark(4e-3, code="1")}, {"a": changed(1.1, 0.001, code="1")})
    assert verdicts["a"].verdict == "regressed"


@pytest.mark.parametrize(("factor", "expected"), [(1.06, "regressed"), (1.0, "unchanged")])
def test_device_time_needs_fewer_pairs_than_the_host_s(fake, factor, expected):
    fake.gpu = FakeGpu()
    base, new = (Benchmark(1e-4 * each, on_gpu=True) for each in (1.0, factor))
    assert fake.ab({"a": base}, {"a": new})["a"].verdict == expected
    assert fake.pairs("a") < FIRST_LOOK


def kernel(*factors, **fields):
    """A kernel that takes these times the usual in its first processes, and then repeats them."""
    return Benchmark(
        lambda call: 1e-4 * factors[call.process % len(factors)], on_gpu=True, **fields
    )


def test_a_kernel_that_strays_the_same_way_in_its_first_pairs_does_not_fail(fake):
    fake.gpu = FakeGpu()
    strays = kernel(1.026, 1.022, 1.028, 0.977, 0.975, 1.02, 0.978, 0.976)
    assert fake.ab({"a": kernel(1)}, {"a": strays})["a"].verdict == "unchanged"


def test_small_rises_of_kernels_all_regress_once_six_pairs_have_shown_one(fake):
    fake.gpu = FakeGpu()
    found = fake.ab(dict.fromkeys("ab", kernel(1)), dict.fromkeys("ab", kernel(1.03)))
    assert [found[name].code for name in "ab"] == ["slower", "slower"]
    assert max(map(fake.pairs, "ab")) == 6


def test_a_small_rise_of_a_kernel_is_not_followed_up_if_the_command_fails_anyway(fake):
    fake.gpu = FakeGpu()
    found = fake.ab(dict.fromkeys("ab", kernel(1)), {"a": kernel(1.5), "b": kernel(1.04)})
    assert (found["b"].code, fake.pairs("b")) == ("slower", 1)


@pytest.mark.parametrize(
    ("factors", "exit_code"), [((0.96,), 0), ((0.96, 1.025, 0.98, 1.03, 1.02, 0.985), 1)]
)
def test_a_small_gain_of_a_kernel_pays_for_an_allocation_only_if_it_lasts(fake, factors, exit_code):
    fake.gpu = FakeGpu()
    found = fake.ab({"a": kernel(1)}, {"a": kernel(*factors, allocations=lambda _: (1, 1))})
    assert found["a"].exit_code == exit_code


def test_a_small_gain_of_a_kernel_that_pays_for_nothing_is_not_followed_up(fake):
    fake.gpu = FakeGpu()
    found = fake.ab({"a": kernel(1)}, {"a": kernel(0.96)})
    assert (found["a"].code, fake.pairs("a")) == ("faster", 1)


def test_rows_that_seem_slower_go_first_in_later_passes(fake):
    new = {"level": changed(1.0), "faster": changed(0.9), "slower": changed(1.1)}
    fake.ab(dict.fromkeys(new, USUAL), new)
    opened = [each.name for each in fake.asked(OpenCase, side="new")]
    assert opened[:6] == ["level", "faster", "slower", "slower", "faster", "level"]


@pytest.mark.parametrize("budget", [3.0, 7.0, 12.0])
def test_the_budget_is_kept_even_in_the_middle_of_a_set_up(fake, budget):
    suite = {"brief": USUAL, "slow": Benchmark(4e-3, setup_seconds=5.0)}
    verdicts = fake.ab(suite, suite, budget=budget)
    assert fake.clock.now <= budget + POLL_SECONDS
    assert not any(worker.is_alive for worker in fake.workers)
    assert verdicts["brief"].ratio == 1
    assert verdicts["slow"].verdict == "inconclusive"
    assert (verdicts["slow"].code == "not_measured") == (budget < 5)
    assert not fake.failed


def test_a_group_that_stays_unclear_leaves_the_next_its_share_of_the_budget(fake):
    fake.import_seconds = 1.0
    new = {"first/unclear": changed(1.0, noise=0.3), "second/slower": changed(1.1)}
    verdicts = fake.ab(dict.fromkeys(new, USUAL), new, budget=30.0)
    assert [each.verdict for each in verdicts.values()] == ["inconclusive", "regressed"]


def test_a_row_that_fails_a_gate_on_one_side_gets_no_more_pairs_and_no_ratio(fake):
    wrong = Benchmark(1e-3, intercept=at(Prepare, wrong_result()))
    verdict = fake.ab({"a": USUAL}, {"a": wrong})["a"]
    assert (verdict.verdict, verdict.reason) == ("inconclusive", "failed on new")
    assert (verdict.ratio, fake.failed) == (None, ["group/a/steady"])
    assert len(fake.asked(OpenCase, side="base")) == 1


@pytest.mark.parametrize(
    ("in_later_processes", "expected"), [((1, 2), "regressed"), ((0, 0), "unchanged")]
)
def test_a_count_that_rose_but_varies_is_taken_again(fake, in_later_processes, expected):
    fake.gpu = FakeGpu()  # where one pair would otherwise settle the row
    new = Benchmark(on_gpu=True, allocations=lambda later: in_later_processes if later else (1, 2))
    assert fake.ab({"a": Benchmark(on_gpu=True)}, {"a": new})["a"].verdict == expected


def launch(host=65e-6, device=2e-6, **fields):
    return Benchmark(device, on_gpu=True, host_seconds=host, **fields)


@pytest.mark.parametrize(
    ("host", "code", "visits"),
    [
        (66e-6, "unchanged", 1),
        (500e-6, "slower_host", 1),
        (77e-6, "slower_host", 2),
        (72e-6, "slower_host", 4),
        (71e-6, "unchanged", 4),
        (30e-6, "leaner", 1),
    ],
)
def test_host_time_gets_only_the_visits_that_its_verdict_needs(fake, host, code, visits):
    fake.gpu = FakeGpu()
    verdict = fake.ab({"a": launch()}, {"a": launch(host)})["a"]
    assert (verdict.code, len(fake.host_samplers("a", "new"))) == (code, visits)
    assert verdict.new_host_seconds == pytest.approx(host)
    (reached,) = (each.verdict for each in fake.events if isinstance(each, VerdictReached))
    assert reached.code == code


def test_a_script_is_not_run_again_for_a_host_time_that_its_gain_pays_for(fake):
    fake.gpu = FakeGpu()
    base, new = Script({"a": launch(200e-6, 100e-6)}), Script({"a": launch(224e-6, 42e-6)})
    assert fake.ab(base, new)["a"].verdict == "improved"
    assert len(fake.runs_of_script("new")) == 2


def test_the_same_kernels_behind_other_python_are_not_called_the_same_code(fake):
    fake.gpu = FakeGpu()
    other_python = at(Finish, evidence_of()._replace(details={"digest": "other"}))
    base, new = launch(code="1"), launch(code="1", intercept=other_python)
    assert fake.ab({"a": base}, {"a": base})["a"].reason == "the same code ran on both sides"
    verdict = fake.ab({"b": base}, {"b": new})["b"]
    assert (verdict.code, verdict.reason) == ("unchanged", "the kernels have the same machine code")


def test_a_count_that_rose_waits_for_a_gain_that_is_still_unclear(fake):
    new = changed(0.9, noise=0.06, allocations=lambda _: (1, 1))
    assert fake.ab({"a": USUAL}, {"a": new})["a"].code == "trade"
    assert fake.pairs("a") > FIRST_LOOK


def test_a_forward_whose_count_rose_waits_for_a_small_gain_in_its_backward(fake):
    new = {"f": changed(1, allocations=lambda _: (1, 1)), "f_bwd": changed(0.97, noise=0.02)}
    verdict = fake.ab(dict.fromkeys(new, USUAL), new, threshold=0.2)["f"]
    assert (verdict.code, fake.judgement.exit_code) == ("trade_for_backward", 0)
    assert verdict.reason.startswith("allocations rose from 0 to 1; its backward pass gained 1")
    assert fake.pairs("f_bwd") > FIRST_LOOK


def test_a_count_that_rose_with_no_gain_in_sight_fails_at_the_first_look(fake):
    new = changed(1.02, noise=0.015, allocations=lambda _: (1, 1))
    assert fake.ab({"a": USUAL}, {"a": new})["a"].code == "count_rose"
    assert fake.pairs("a") == FIRST_LOOK


@pytest.mark.parametrize(
    ("base_breaks", "new_breaks", "code", "exit_code"),
    [(1, None, "mended", 0), (None, 1, "broke", 3), (1, 1, None, 0), (0, 0, None, 3)],
)
def test_a_script_that_breaks_is_blamed_as_a_row_is(fake, base_breaks, new_breaks, code, exit_code):
    calls = {"a": USUAL, "b": USUAL}
    verdicts = fake.ab(Script(calls, breaks_after=base_breaks), Script(calls, "", new_breaks))
    assert (verdicts["b"].code if "b" in verdicts else None) == code
    assert fake.judgement.exit_code == exit_code


@pytest.mark.slow
@pytest.mark.parametrize(("rise", "fewest", "most"), [(1.0, 0, 0), (1.18, 9, 10)])
def test_on_a_noisy_host_chance_fails_no_comparison_and_a_real_rise_does(fake, rise, fewest, most):
    """Each of ten comparisons has 6% of noise, as five at once on one machine had."""
    fake.gpu, failures = FakeGpu(), 0
    for trial in range(10):

        def side(name, factor, code, trial=trial):
            def seconds(call):
                chance = random.Random(f"{trial} {name} {factor} {code} {call.process}")
                return 65e-6 * factor * chance.lognormvariate(0, 0.06 / 2**0.5)

            return launch(seconds, code=code)

        base = {f"row{trial}_{n}": side(n, 1.0, "old") for n in range(8)}
        fake.ab(base, {name: side(name, rise, "new") for name in base})
        failures += fake.judgement.exit_code
    assert fewest <= failures <= most


@pytest.mark.parametrize("seconds", [0.005, 0.03, 1.0])
def test_one_pair_settles_a_kernel_however_slow_it_is(fake, seconds):
    fake.gpu = FakeGpu()
    base, new = ({"a": Benchmark(each, on_gpu=True)} for each in (seconds, 1.2 * seconds))
    assert (fake.ab(base, new)["a"].verdict, fake.pairs("a")) == ("regressed", 1)


def test_a_host_with_two_speeds_moves_no_host_time(fake):
    """Over half of BASE's calls, and under half of NEW's, come while the host is slow."""
    fake.gpu = FakeGpu()

    def side(slow_calls, code):
        return {"a": launch(lambda call: 3e-3 * (2 if call.number < slow_calls else 1), code=code)}

    for fewer, more in itertools.pairwise(range(2, 30, 2)):
        assert fake.ab(side(more, "old"), side(fewer, "new"))["a"].code == "unchanged"


@pytest.mark.parametrize(("later", "fails"), [(1.0, False), (1.2, True)])
def test_on_a_shared_card_one_pair_does_not_settle_a_slowdown(fake, later, fails):
    fake.gpu = FakeGpu()
    fake.gpu.process_count = lambda: 3
    new = Benchmark(lambda call: 4e-5 * (later if call.process else 1.2), on_gpu=True)
    found = fake.ab({"a": Benchmark(4e-5, on_gpu=True)}, {"a": new})["a"]
    assert fake.pairs("a") > 1
    assert found.fails == fails


def test_a_noisy_host_time_gets_more_turns_than_a_level_one(fake):
    def noisy(call):
        return 1.15e-3 * random.Random(call.number).lognormvariate(0, 0.2)

    fake.gpu = FakeGpu()
    base = {name: launch(1e-3, code="old") for name in ("level", "noisy")}
    fake.ab(base, {"level": launch(1e-3, code="new"), "noisy": launch(noisy, code="new")})
    turns = {
        name: fake.asked(requests.TakeSamples, name, "new", is_host_time=True) for name in base
    }
    first = {
        n: [e for e in each if e.worker is each[0].worker and not e.request.is_warm_up]
        for n, each in turns.items()
    }
    assert len(first["level"]) <= 20 and len(first["noisy"]) > 60


def noisy_host(seconds, deviation=0.3):
    return lambda call: seconds * random.Random(call.number).lognormvariate(0, deviation)


def test_most_rows_of_the_same_code_get_a_glance_at_the_host_which_finds_a_large_rise(fake):
    fake.gpu = FakeGpu()
    names = [f"row{number:02}" for number in range(14)]
    base = {name: launch(1e-4, code="old") for name in [*names, "twice"]}
    new = {name: launch(noisy_host(1.1e-4), code="old") for name in names}
    verdicts = fake.ab(base, new | {"twice": launch(noisy_host(2e-4), code="old")})
    asked = [fake.asked(requests.TakeSamples, each, "new", is_host_time=True) for each in names]
    turns = [sum(not each.request.is_warm_up for each in of_row) for of_row in asked]
    assert [number for number, each in enumerate(turns) if each > 12] == [0, 1, 2, 3, 4, 5, 9, 13]
    assert {verdicts[name].code for name in names} == {"unchanged"}
    assert verdicts["twice"].code == "slower_host"


def test_a_glance_does_not_count_as_the_hosts_noise():
    noise = HostNoise()
    for name in map(str, range(40)):
        noise.prior(name, [0.2 if noise.allows_glance([name]) else 0.02], is_same_code=True)
    assert noise.prior("edited", [], is_same_code=False).deviation == pytest.approx(0.03, abs=1e-3)


@pytest.mark.parametrize(("every", "code"), [(None, "unchanged"), (50, "slower")])
def test_a_kernel_is_called_often_enough_to_meet_a_rare_stall_twice(fake, every, code):
    def seconds(call):
        return 4e-5 * (50 if every and call.number % every == every - 1 else 1)

    fake.gpu = FakeGpu()
    found = fake.ab({"a": Benchmark(4e-5, on_gpu=True)}, {"a": Benchmark(seconds, on_gpu=True)})
    turns = fake.turns(side="new")
    assert sum(each.request.samples for each in turns if each.worker is turns[0].worker) == 100
    assert found["a"].code == code


def test_the_same_code_is_level_as_soon_as_a_pair_after_a_disturbed_one_is(fake):
    fake.gpu = FakeGpu()
    disturbed = Benchmark(lambda call: 8e-3 if call.process else 14e-3, on_gpu=True, code="same")
    found = fake.ab({"a": Benchmark(8e-3, on_gpu=True, code="same")}, {"a": disturbed})["a"]
    assert (found.verdict, found.ratio, fake.pairs("a")) == ("unchanged", pytest.approx(1), 2)


@pytest.mark.parametrize(("added", "code"), [(60e-9, "unchanged"), (300e-9, "slower")])
def test_a_kernel_must_lose_over_a_tenth_of_a_microsecond(fake, added, code):
    fake.gpu = FakeGpu()
    base, new = ({"a": Benchmark(2.4e-6 + each, on_gpu=True)} for each in (0, added))
    assert fake.ab(base, new)["a"].code == code


@pytest.mark.parametrize(("factor", "is_cut_short"), [(1.0, False), (1.5, True)])
def test_an_unclear_kernel_is_left_once_another_row_has_failed(fake, factor, is_cut_short):
    fake.gpu = FakeGpu()
    usual = Benchmark(1e-4, on_gpu=True)
    noisy = Benchmark(lambda call: 0.91e-4 if call.process % 2 else 1.1e-4, on_gpu=True)
    fake.gpu.process_count = lambda: 3
    new = {"a": Benchmark(1e-4 * factor, on_gpu=True), "b": noisy}
    assert fake.ab({"a": usual, "b": usual}, new)["b"].code == "unclear"
    assert (fake.pairs("b") == 4) == is_cut_short


@pytest.mark.parametrize(
    ("first", "later", "code"),
    [(1.3, 1.0, "unchanged"), (1.0, 1.3, "slower"), (0.7, 0.7, "faster")],
)
def test_a_pair_with_an_autotuners_first_choices_does_not_count(fake, first, later, code):
    fake.gpu = FakeGpu()

    def tuned(config, seconds):
        chosen = at(Finish, evidence_of()._replace(autotune={"kernel": config}))
        return {"a": Benchmark(seconds, on_gpu=True, intercept=chosen)}

    new = tuned("BLOCK=128", lambda call: 1e-4 * (later if call.process else first))
    assert fake.ab(tuned("BLOCK=64", 1e-4), new)["a"].code == code
    assert fake.pairs("a") == 2


def test_a_reason_that_many_skipped_rows_share_is_said_once(fake):
    skipping = Benchmark(intercept=at(OpenCase, Skipped("needs FlashInfer")))
    suite = {"a": USUAL} | {f"b{number:02}": skipping for number in range(60)}
    fake.ab(suite, suite)
    said = [each.text for each in fake.events if "FlashInfer" in getattr(each, "text", "")]
    assert said == ["skipped: group/b00/steady and 59 more: needs FlashInfer"]
    assert len(fake.judgement.skips) == 60
