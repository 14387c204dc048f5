"""The sequential verdict, on made-up process pairs."""

import math
import random

import pytest
from helpers.sample_rows import make_row
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from orchestrator.analysis.paired.judging import compare_pairs
from orchestrator.analysis.paired.times import Pairs, log_ratios
from orchestrator.analysis.stats.sequential import ERROR_RATE, LOOKS, estimate
from orchestrator.analysis.stats.student_t import upper_quantile
from orchestrator.analysis.verdicts.finding import Moves
from orchestrator.analysis.verdicts.policy import decide_alone
from orchestrator.analysis.verdicts.verdict import Policy

pytestmark = pytest.mark.quick


def pairs_of(changes, **new_fields):
    base = make_row(samples=[[1e-3] for _ in changes], counts={"allocations": 0})
    new = make_row(samples=[[1e-3 * math.exp(change)] for change in changes], **new_fields)
    return Pairs(base, new, True, [])


def judge_pairs(pairs, policy, rows):
    return decide_alone(compare_pairs(pairs, policy.threshold, rows, Moves()), policy)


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


@pytest.mark.parametrize("threshold", [0.01, 0.5])
@pytest.mark.parametrize(("change", "code"), [(-0.2, "trade"), (0.0, "count_rose")])
def test_a_gain_pays_for_a_count_however_high_the_threshold_is(threshold, change, code):
    pairs = pairs_of([change, change - 0.001] * 2, counts={"allocations": 1})
    assert judge_pairs(pairs, Policy(threshold), 1).code == code


def judge_rows(base, new):
    return judge_pairs(Pairs(make_row(**base), make_row(**new), True, []), Policy(), 1)


def test_work_that_left_the_gpu_fails():
    verdict = judge_rows({"timer": "cupti"}, {"timer": "wall"})
    assert (verdict.code, verdict.exit_code, verdict.ratio) == ("incomparable", 1, None)
    assert "no longer does any work on the GPU" in verdict.reason


@pytest.mark.parametrize(("wall_seconds", "code"), [(1e-4, "faster"), (2e-3, "incomparable")])
def test_work_that_came_to_the_gpu_is_judged_by_its_wall_time(wall_seconds, code):
    new = {"timer": "cupti", "seconds": 1e-5, "wall_seconds": wall_seconds}
    assert judge_rows({"timer": "wall"}, new).code == code


def test_a_first_triton_kernel_is_compared_with_the_torch_op_that_it_replaces():
    samples = {"samples": [[1e-3]] * 4}
    base, new = (samples | {"environment": each} for each in ({}, {"target": "sm_90"}))
    assert judge_rows(base, new).code == "unchanged"


def test_spills_of_a_config_that_the_autotuner_chose_are_no_regression():
    def side(block, spills):
        fields = {"autotune": {"k": f"BLOCK: {block}"}, "counts": {"spill_bytes": spills}}
        return fields | {"samples": [[1e-3]] * 4}

    assert judge_rows(side(64, 0), side(128, 8)).code == "unchanged"
    assert judge_rows(side(64, 0), side(64, 8)).code == "count_rose"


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
