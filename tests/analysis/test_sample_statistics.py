"""Properties of the summary of samples, and of the warnings about their shape."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.analysis.stats import shape
from orchestrator.analysis.stats.summary import median_interval, summarise

pytestmark = pytest.mark.quick

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
samples = st.lists(st.just(0.0) | st.floats(1e-9, 1e3), min_size=1, max_size=60)


@seeded
@given(samples)
def test_a_summary_agrees_with_numpy_in_any_order(values):
    stats = summarise(values)
    low, median, high, p99 = np.percentile(values, [25, 50, 75, 99])
    assert stats == summarise(values[::-1])
    assert stats["min"] <= stats["p50"] <= stats["p99"] <= stats["max"]
    assert [stats["p50"], stats["p99"], stats["mean"]] == pytest.approx(
        [median, p99, np.mean(values)]
    )
    assert stats["spread"] == pytest.approx(
        (high - low) / median if median else 0, rel=1e-6, abs=1e-9
    )


def test_the_interval_holds_the_true_median_95_times_in_100():
    for count in range(6, 400):
        rank, _ = median_interval(range(count))
        assert 2 * sum(math.comb(count, below) for below in range(rank + 1)) / 2**count <= 0.05


@seeded
@given(samples, st.integers(-20, 20))
def test_shapes_do_not_depend_on_the_unit(values, power):
    assert shape.warnings([values]) == shape.warnings([[each * 2.0**power for each in values]])


def noise(generator, count):
    return [generator.lognormvariate(0, 0.05) for _ in range(count)]


@pytest.mark.parametrize("count", [20, 60, 200])
def test_plain_noise_is_seldom_flagged(count):
    generator = random.Random(count)
    rows = ([noise(generator, count) for _ in range(3)] for _ in range(200))
    assert sum(bool(shape.warnings(row)) for row in rows) <= 2


@pytest.mark.parametrize("seed", range(5))
def test_a_planted_shape_is_flagged_if_most_processes_show_it(seed):
    generator = random.Random(seed)
    flat = noise(generator, 90)
    rising = [each * (1 + number / 90) for number, each in enumerate(flat)]
    humped = [each * generator.choice([1, 2]) for each in flat]
    assert "drift by +" in shape.warnings([rising, rising, flat])[0]
    assert "drift by -" in shape.warnings([rising[::-1]])[0]
    assert shape.gap_between_humps(humped) == pytest.approx(1, abs=0.1)
    assert shape.warnings([rising, humped, flat]) == []
