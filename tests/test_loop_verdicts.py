"""How many pairs of processes a comparison gives each row, and in which order."""

import pytest
from fake_machine import POLL_SECONDS, Benchmark, FakeGpu, at, fake_fixture, wrong_result  # noqa: F401

from orchestrator.analysis.stats.sequential import LOOKS
from orchestrator.analysis.verdicts.verdict import UNMEASURED
from orchestrator.protocol.requests import OpenCase, Prepare
from orchestrator.runner.events import VerdictReached, VisitBegun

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


@pytest.mark.parametrize(("factor", "expected"), [(1.05, "regressed"), (1.0, "unchanged")])
def test_device_time_needs_fewer_pairs_than_the_host_s(fake, factor, expected):
    fake.gpu = FakeGpu()
    base, new = (Benchmark(1e-4 * each, on_gpu=True) for each in (1.0, factor))
    assert fake.ab({"a": base}, {"a": new})["a"].verdict == expected
    assert fake.pairs("a") < FIRST_LOOK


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
    assert (verdicts["slow"].reason == UNMEASURED) == (budget < 5)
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
