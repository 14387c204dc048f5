"""The sequential verdict, on made-up process pairs."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_rows import make_row
from scipy import stats

from orchestrator.analysis.paired.judging import Pairs, judge_pairs, log_ratios
from orchestrator.analysis.stats.sequential import ERROR_RATE, LOOKS, estimate
from orchestrator.analysis.stats.student_t import upper_quantile
from orchestrator.analysis.verdicts.verdict import Policy


def pairs_of(changes, **new_fields):
    base = make_row(samples=[[1e-3] for _ in changes], counts={"allocations": 0})
    new = make_row(samples=[[1e-3 * math.exp(change)] for change in changes], **new_fields)
    return Pairs(base, new, True, [])


def first_clear_verdict(chance, shift, noise, rows=1):
    changes = [chance.gauss(shift, noise) for _ in range(max(LOOKS))]
    verdicts = (judge_pairs(pairs_of(changes[:n]), Policy(), rows).verdict for n in LOOKS)
    return next((each for each in verdicts if each != "inconclusive"), "inconclusive")


def test_all_the_looks_together_miss_the_truth_less_often_than_the_error_rate():
    chance, misses = random.Random(0), 0
    for _ in range(1000):
        values = [chance.gauss(0, 1) for _ in range(max(LOOKS))]
        misses += not all(e.low < 0 < e.high for e in (estimate(values[:n]) for n in LOOKS))
    assert 10 < misses < 1000 * ERROR_RATE


def test_twenty_noisy_rows_raise_a_false_alarm_about_as_rarely_as_one():
    chance = random.Random(1)
    runs = [[first_clear_verdict(chance, 0, 0.05, rows=20) for _ in range(20)] for _ in range(20)]
    assert sum("regressed" in run for run in runs) <= 1


@pytest.mark.parametrize(
    ("shift", "expected"), [(0.03, "regressed"), (-0.03, "improved"), (0.0, "unchanged")]
)
def test_three_percent_is_told_from_nothing_through_noise_of_two(shift, expected):
    chance = random.Random(2)
    assert [first_clear_verdict(chance, shift, 0.02) for _ in range(100)].count(expected) >= 95


def test_a_wide_interval_around_zero_is_not_called_unchanged():
    assert judge_pairs(pairs_of([0.05, -0.05] * 2), Policy(), 1).verdict == "inconclusive"


def test_a_sure_change_under_the_threshold_does_not_fail():
    pairs = pairs_of([0.0300, 0.0301] * 2)
    assert judge_pairs(pairs, Policy(0.05), 1).verdict == "unchanged"
    assert judge_pairs(pairs, Policy(0.02), 1).fails


def test_a_count_that_rose_fails_whatever_the_time_did():
    verdict = judge_pairs(pairs_of([-0.2, -0.21] * 2, counts={"allocations": 1}), Policy(), 1)
    assert (verdict.verdict, verdict.reason) == ("regressed", "allocations rose from 0 to 1")


def test_sides_with_different_timers_are_not_compared():
    verdict = judge_pairs(pairs_of([1.0] * 4, timer="cupti"), Policy(), 1)
    assert (verdict.verdict, verdict.ratio) == ("inconclusive", None)


def test_a_mood_that_reaches_both_sides_cancels_out():
    base, new = make_row(samples=[[1, 1, 2, 2, 2]]), make_row(samples=[[1, 1, 1, 2, 2]])
    assert log_ratios(Pairs(base, new, True, [])) == [0]


def test_with_nothing_trimmed_the_interval_is_students():
    values = [0.3, 1.1, -0.4, 0.9]
    expected = stats.ttest_1samp(values, 0).confidence_interval(1 - ERROR_RATE * LOOKS[4])
    assert estimate(values)[1:] == pytest.approx(tuple(expected))


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.floats(-1, 1), min_size=2, max_size=max(LOOKS)))
def test_swapping_the_sides_mirrors_the_interval(changes):
    centre, low, high = estimate(changes)
    assert estimate([-change for change in changes]) == pytest.approx((-centre, -high, -low))


@pytest.mark.parametrize("tail", [0.4, 0.025, 1e-3, 1e-6, 1e-9])
def test_students_quantile_agrees_with_scipy(tail):
    degrees = [*range(1, 65), 199, 200]
    ours = [upper_quantile(tail, each) for each in degrees]
    assert ours == pytest.approx(list(stats.t.isf(tail, degrees)), rel=1e-6)
