"""What lets a verdict come from few pairs: known noise, the same code, and Student's t."""

import copy
import math
import random
from statistics import fmean

import pytest
from helpers.sample_rows import make_row, neighbours_with
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.analysis.paired import priors, sameness
from orchestrator.analysis.paired.times import Pairs, compare_times
from orchestrator.analysis.stats.sequential import EARLY_LOOKS, ERROR_RATE, LOOKS, plain_estimate
from orchestrator.analysis.stats.student_t import upper_quantile

pytestmark = pytest.mark.quick

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=50)
DEVICE_NOISE, HOST_NOISE = 0.005, 0.02  # of one pair's ratio
STEADY = make_row(samples=[[1e-3] * 10])


def draws(chance, count, noise, shift=0.0):
    return [chance.gauss(shift, noise) for _ in range(count)]


def settled(changes, prior, rows=1, is_same_code=False):
    """The first clear verdict, and how many pairs it took."""
    for count in EARLY_LOOKS if prior and prior.looks_early else LOOKS:
        base = STEADY | {"samples": [[1e-3]] * count}
        new = STEADY | {"samples": [[1e-3 * math.exp(each)] for each in changes[:count]]}
        pairs = Pairs(base, new, True, [], prior=prior, is_same_code=is_same_code)
        if (verdict := compare_times(pairs, 0.01, rows)[0].direction) != "unclear":
            break
    return verdict, count


def trials(count, noise, shift, prior_from, **options):
    """Their verdicts, and the mean number of pairs that they took."""
    chance = random.Random(0)
    found = [
        settled(draws(chance, max(LOOKS), noise, shift), prior_from(chance), **options)
        for _ in range(count)
    ]
    return [verdict for verdict, _ in found], fmean(pairs for _, pairs in found)


def of_device(_):
    return priors.of_device(STEADY, STEADY)


def prior_beside(rows):
    return priors.of_neighbours(neighbours_with(rows))


def of_neighbours(noise):
    return lambda chance: prior_beside([draws(chance, 4, noise) for _ in range(11)])


def test_at_most_one_of_200_untouched_device_rows_is_flagged():
    verdicts, _ = trials(200, DEVICE_NOISE, 0.0, of_device, rows=200)
    assert verdicts.count("same") >= 199


def test_three_pairs_of_the_same_kernel_that_agree_by_chance_are_outvoted():
    changes = [0.035, 0.029, 0.029, -0.02, 0.005, -0.01, *[0.0] * 58]
    assert settled(changes, of_device(None), rows=200, is_same_code=True)[0] == "same"


@pytest.mark.parametrize(("change", "pairs"), [(0.035, 6), (0.1, 3)])
def test_the_same_kernel_regresses_sooner_the_larger_its_change(change, pairs):
    assert settled([change] * 64, of_device(None), rows=200, is_same_code=True) == ("slower", pairs)


def test_two_percent_of_device_time_is_found_in_a_few_pairs():
    verdicts, pairs = trials(100, DEVICE_NOISE, 0.02, of_device, rows=18)
    assert verdicts.count("slower") >= 95
    assert pairs <= 4


@pytest.mark.parametrize("is_same_code", [False, True])
def test_identical_code_on_the_host_raises_a_false_alarm_in_at_most_one_run_of_20(is_same_code):
    prior = of_neighbours(HOST_NOISE)
    verdicts, _ = trials(40 * 12, HOST_NOISE, 0.0, prior, rows=12, is_same_code=is_same_code)
    assert verdicts.count("slower") <= 2


def test_three_percent_on_the_host_is_found_18_times_in_20_and_sooner_with_neighbours():
    verdicts, pairs = trials(100, HOST_NOISE, 0.03, of_neighbours(HOST_NOISE), rows=12)
    assert verdicts.count("slower") >= 90
    assert pairs < trials(100, HOST_NOISE, 0.03, lambda _: None, rows=12)[1]


def test_a_noisy_row_among_calm_ones_seldom_raises_a_false_alarm():
    verdicts, _ = trials(200, 8 * 0.005, 0.0, of_neighbours(0.005), rows=12)
    assert verdicts.count("slower") <= 3


def test_ten_percent_is_found_even_if_the_code_looks_the_same():
    verdicts, _ = trials(100, HOST_NOISE, 0.1, of_neighbours(HOST_NOISE), is_same_code=True)
    assert verdicts.count("slower") >= 95


@pytest.mark.parametrize("pairs", [2, 4, 12])
def test_neighbours_with_few_pairs_do_not_look_steadier_than_they_are(pairs):
    chance = random.Random(1)
    prior = prior_beside([draws(chance, pairs, HOST_NOISE) for _ in range(2000)])
    assert prior.deviation == pytest.approx(HOST_NOISE, rel=0.07)


@SEEDED
@given(st.lists(st.floats(-1, 1), min_size=5, max_size=5))
def test_a_neighbour_s_own_change_is_not_taken_for_noise(shifts):
    chance = random.Random(2)
    level = [draws(chance, 4, HOST_NOISE) for _ in shifts]
    moved = [[each + shift for each in row] for row, shift in zip(level, shifts, strict=True)]
    assert prior_beside(moved) == pytest.approx(prior_beside(level))


def test_a_neighbour_counts_once_with_its_latest_pairs():
    calm, wild = [[0.01, -0.01, 0.0]] * 3, [1.0, -1.0]
    neighbours = neighbours_with([wild] * 4)
    for number, ratios in enumerate(calm):
        neighbours.note(str(number), ratios)
    neighbours.forget("3")
    assert priors.of_neighbours(neighbours) == prior_beside(calm)


def test_one_wild_neighbour_does_not_set_the_noise():
    calm = [[0.01, -0.01, 0.0]] * 6
    assert prior_beside([*calm, [1.0, -1.0, 0.0]]) == prior_beside([*calm, calm[0]])


@pytest.mark.parametrize("ratios", [[], [[0.0, 0.1]], [[0.1]] * 50])
def test_too_little_of_the_neighbours_gives_no_prior(ratios):
    assert prior_beside(ratios) is None


def test_a_row_s_own_noise_outweighs_many_steady_neighbours():
    prior, own = prior_beside([[1e-4, -1e-4] * 8] * 1000), [0.05, -0.05] * 3
    assert plain_estimate(own, prior=prior).high > plain_estimate(own).high / 2


@pytest.mark.parametrize(
    "doubtful",
    [
        make_row(seconds=1e-6, samples=[[1e-6] * 10]),
        make_row(samples=[[0.9e-3, 1.1e-3] * 5]),
        make_row(samples=[[1e-3] * 3]),
        make_row(seconds=0.0, samples=[[0.0] * 10]),
    ],
    ids=["brief", "scattered", "few samples", "no time"],
)
def test_a_device_row_that_is_harder_to_read_is_trusted_less(doubtful):
    assert of_device(None).deviation * 2 < priors.of_device(doubtful, doubtful).deviation < math.inf


KERNEL = {"name": "add", "digest": "1", "calls": 1, "launches": "1", "grid": [8, 1, 1]}
KERNEL |= {"block": [128, 1, 1], "shared_bytes": 0, "seconds": 1e-3, "place": "a.py:1"}
DETAILED = make_row(
    kernel_details=[KERNEL],
    host_details={"digest": "1", "other_configs": "1", "operations_digest": "1"},
    environment={"versions": {"torch": "2.11"}},
)


def edited(path, value):
    row = place = copy.deepcopy(DETAILED)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        place = place[step]
    place[last] = value
    return row


@pytest.mark.parametrize(
    ("path", "value", "on_device", "on_host"),
    [
        ("seconds", 2e-3, True, True),
        ("kernel_details.0.seconds", 2e-3, True, True),
        ("kernel_details.0.name", "renamed", True, True),
        ("kernel_details.0.place", "b.py:9", True, True),
        ("host_details.operations", [], True, True),
        ("host_details.digest", "2", True, False),
        ("kernel_details", [], False, False),
        ("kernel_details", [KERNEL, KERNEL], False, False),
        ("kernel_details.0.digest", "2", False, False),
        ("kernel_details.0.calls", 2, False, False),
        ("kernel_details.0.launches", "2", False, False),
        ("kernel_details.0.grid", [4, 1, 1], False, False),
        ("kernel_details.0.block", [64, 1, 1], False, False),
        ("kernel_details.0.shared_bytes", 1024, False, False),
        ("host_details.other_configs", "2", False, False),
        ("host_details.operations_digest", "2", False, False),
        ("host_details.index_tensors", "2", False, False),
        ("environment.versions.torch", "2.12", False, False),
    ],
)
def test_code_is_the_same_only_if_all_that_runs_is(path, value, on_device, on_host):
    for rows in ((DETAILED, edited(path, value)), (edited(path, value), DETAILED)):
        assert (sameness.on_device(*rows), sameness.on_host(*rows)) == (on_device, on_host)


def test_python_that_could_not_be_digested_is_never_the_same():
    undigested = edited("host_details.digest", None)
    assert not sameness.on_host(undigested, undigested)


@SEEDED
@given(st.floats(1e-9, 0.4), st.integers(1, 100))
def test_the_quantile_falls_with_a_wider_tail_and_with_more_degrees(tail, degrees):
    quantile = upper_quantile(tail, degrees)
    assert 0 < upper_quantile(tail * 1.1, degrees) < quantile
    assert 0 < upper_quantile(tail, degrees + 1) < quantile


@pytest.mark.parametrize("count", [2, 3, 7])
def test_an_interval_misses_the_truth_as_often_as_it_says(count):
    chance = random.Random(3)
    intervals = [plain_estimate(draws(chance, count, 1.0)) for _ in range(2000)]
    misses = sum(not each.low < 0 < each.high for each in intervals)
    assert misses / len(intervals) == pytest.approx(ERROR_RATE, rel=0.3)
