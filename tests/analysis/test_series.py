"""Noise, shifts, creep and steps over one row's series."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.analysis.history.shifts import judge_shift
from orchestrator.analysis.history.steps import find_steps
from orchestrator.analysis.stats.noise import learned_limit, noise_bands

pytestmark = pytest.mark.quick

quickly = settings(derandomize=True, max_examples=60, deadline=None, database=None)
times = st.floats(1e-9, 1e3)
any_series = st.lists(times, min_size=1, max_size=60)


def noisy(levels, deviation=0.005, seed=0):
    draw = random.Random(seed)
    return [level * draw.lognormvariate(0, deviation) for level in levels]


def kind(series, new, threshold=0.01):
    return judge_shift(series, new, threshold=threshold, assumed=0.5).kind


def kinds_along(series, threshold=0.01):
    return [kind(series[:t], series[t], threshold) for t in range(1, len(series))]


@quickly
@given(any_series, times)
def test_a_verdict_does_not_depend_on_the_unit(series, new):
    assert kind(series, new) == kind([1024 * s for s in series], 1024 * new)


@quickly
@given(any_series, times, st.floats(1, 10))
def test_a_regression_is_still_one_when_it_is_slower(series, new, factor):
    failing = ("slower", "crept")
    assert kind(series, new) not in failing or kind(series, new * factor) in failing


@quickly
@given(any_series)
def test_the_fastest_time_so_far_never_regresses(series):
    assert kind(series, min(series)) in ("faster", "within noise", "under threshold")


@pytest.mark.parametrize("deviation", [0.002, 0.02, 0.15])
def test_pure_noise_is_flagged_less_than_once_in_two_hundred(deviation):
    kinds = [k for seed in range(40) for k in kinds_along(noisy([1] * 50, deviation, seed))[4:]]
    assert kinds.count("slower") + kinds.count("crept") < len(kinds) / 200


def test_each_step_is_flagged_once_and_never_again_as_creep():
    kinds = kinds_along(noisy([1] * 12 + [1.2] * 12 + [1.4] * 12 + [1.6] * 40))
    assert [t for t, k in enumerate(kinds, 1) if k in ("slower", "crept")] == [12, 24, 36]


def test_steps_under_the_threshold_add_up_to_creep():
    series = noisy([1.04 ** (t // 4) for t in range(24)], 0.001)
    assert set(kinds_along(series, threshold=0.1)) & {"slower", "crept"} == {"crept"}


def test_an_outlier_neither_hides_a_regression_nor_makes_one():
    for outlier in (0.3, 3):
        series = noisy([1] * 12 + [outlier, 1])
        assert (kind(series, 1.1), kind(series, 1.0)) == ("slower", "within noise")


def test_a_spike_in_the_last_run_does_not_hide_a_regression():
    assert kind(noisy([1] * 12 + [3]), 1.1) == "slower"


@pytest.mark.parametrize("runs", [5, 20, 30, 31, 45])
def test_the_band_is_where_a_run_is_put_down_to_noise(runs):
    series = noisy([1] * runs)
    bands = noise_bands([*series, 2])
    low, high = bands[-1]
    assert bands[:5] == [None] * 5 and learned_limit(series[:4]) is None
    assert high / low == pytest.approx(math.exp(2 * learned_limit(series)))
    assert kind(series, low * 1.001) == kind(series, high * 0.999) == "within noise"
    assert kind(series, high * 1.001) != "within noise"


@quickly
@given(st.integers(8, 40), st.integers(8, 40), st.sampled_from([0.5, 0.9, 1.1, 3]), st.integers())
def test_a_planted_step_is_found_where_it_is(before, after, ratio, seed):
    (step,) = find_steps(noisy([1] * before + [ratio] * after, 0.003, seed))
    assert step.index == before
    assert step.after / step.before == pytest.approx(ratio, rel=0.01)


def test_noise_and_spikes_are_not_steps():
    assert find_steps(noisy([1] * 30 + [5] + [1] * 30 + [3, 3] + [1] * 30 + [4], 0.03)) == []
    assert find_steps([0.0] * 9) == find_steps([]) == []
