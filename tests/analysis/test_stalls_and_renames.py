"""The mean cost of a call, and the pairing of renamed rows."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.analysis.stats.stalls import mean_cost
from orchestrator.analysis.verdicts.counts import Count, moves_in_every_pair
from orchestrator.analysis.verdicts.renames import match_renamed

pytestmark = pytest.mark.quick

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)


def test_a_stall_that_recurs_counts_in_full():
    assert mean_cost(([1] * 49 + [51]) * 2, [0] * 100, 1) == 2


def test_one_pause_of_the_machine_does_not_count():
    assert mean_cost([1] * 99 + [1000], [0] * 100, 1) == 1


@seeded
@given(st.lists(st.floats(0, 100), max_size=40))
def test_time_that_a_neighbour_took_does_not_count(taken):
    waits = taken + [0.0] * 60
    assert mean_cost([1 + wait for wait in waits], waits, 1) == pytest.approx(1)


@seeded
@given(st.sets(st.tuples(st.integers(1, 9), st.integers(10, 19)), min_size=1), st.booleans())
def test_a_sweep_is_paired_through_new_names_and_a_new_order(points, is_reordered):
    new = "g/f/columns={1}/rows={0}/steady" if is_reordered else "g/f/rows={0}/columns={1}/steady"
    former = {new.format(*point): "g/f/m={}/n={}/steady".format(*point) for point in points}
    assert match_renamed(former.values(), former) == former


def test_rows_that_could_be_paired_in_two_ways_are_not():
    gone = ["g/f/m=1/n=2/steady", "g/f/m=2/n=1/steady"]
    assert match_renamed(gone, ["g/f/a=1/b=2/steady", "g/f/a=2/b=1/steady"]) == {}


def test_a_count_must_rise_in_every_pair_that_counted_it():
    never, sometimes = {"allocations": Count(0, 0)}, {"allocations": Count(0, 1)}
    assert not moves_in_every_pair([(never, sometimes), (sometimes, sometimes)]).rises
    (rise,) = moves_in_every_pair([(never, sometimes)] * 2).rises
    assert rise.text == "allocations rose from 0 to 0-1"
