"""A row that runs once has one cold sample in each process, so its pairs vote."""

import pytest
from helpers.sample_rows import make_row

from orchestrator.analysis.paired import in_place
from orchestrator.analysis.paired.times import Pairs

pytestmark = pytest.mark.quick

SECONDS = 0.03


def row_of_a_test(factors):
    how = {"kind": "test", "basis": "operators", "repeats": 1}
    samples = [[SECONDS * each] for each in factors]
    return make_row() | {"seconds": SECONDS, "samples": samples, "in_place": how}


@pytest.mark.parametrize(
    ("factors", "direction"),
    [
        ([1.1, 0.9], "same"),
        ([2, 0.6], "unclear"),
        ([2, 1, 1], "same"),
        ([2, 2, 0.6, 0.6], "unclear"),
        ([2, 2, 2], "slower"),
        ([0.7, 0.7, 0.9], "unclear"),
        ([0.7, 0.7, 0.7, 0.9], "same"),
        ([0.7, 0.7, 0.7, 2], "unclear"),
        ([0.7, 0.7, 0.7, 0.7], "faster"),
    ],
)
def test_it_is_unchanged_only_if_most_pairs_show_no_slowdown(factors, direction):
    pairs = Pairs(row_of_a_test([1] * len(factors)), row_of_a_test(factors), False, [])
    time, _ = in_place.compare(pairs, threshold=0.01, rows=1)
    assert time.direction == direction
