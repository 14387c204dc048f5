"""Properties of the flags that select cases and set conditions."""

import argparse
import contextlib
import math

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator.cli.commands import selecting
from orchestrator.workflows import options

pytestmark = pytest.mark.quick

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
words = st.text("abcé019._x", min_size=1, max_size=5)
PARSER = argparse.ArgumentParser(exit_on_error=False)
selecting.add_selection_arguments(PARSER)
selecting.add_condition_arguments(PARSER)


@pytest.mark.parametrize("flag", ["param", "measure", "shard", "device", "timeout", "max-memory"])
@seeded
@given(text=st.text("0129./=, GKMBise%٣²", max_size=8))
@example(text="9" * 400)
def test_any_text_is_refused_or_gives_usable_conditions(flag, text):
    with contextlib.suppress(argparse.ArgumentError):
        parsed = PARSER.parse_args([f"--{flag}={text}"])
        assert 0 < parsed.timeout < math.inf
        assert parsed.max_memory is None or parsed.max_memory >= 2**20
        assert parsed.shard is None or 1 <= parsed.shard[0] <= parsed.shard[1]
        assert all(name and texts for name, texts in parsed.param)


@seeded
@given(words, st.lists(words, min_size=1, max_size=4), st.sampled_from([",", ", "]))
def test_an_axis_is_the_same_joined_or_repeated(name, values, comma):
    for flags in (
        [f"--param={name}={comma.join(values)}"],
        [f"--param={name}={v}" for v in values],
    ):
        assert options.selection(vars(PARSER.parse_args(flags))).params == {name: values}


@seeded
@given(st.integers(1, 999), st.sampled_from("MGT"), st.sampled_from(["", "B", "iB"]), st.booleans())
def test_a_size_may_be_spelled_in_the_usual_ways(count, unit, suffix, is_lower):
    text = f"{count}{unit}{suffix}"
    parsed = PARSER.parse_args(["--max-memory", text.lower() if is_lower else text])
    assert parsed.max_memory == count * {"M": 2**20, "G": 2**30, "T": 2**40}[unit]
