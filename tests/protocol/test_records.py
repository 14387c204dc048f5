"""Every record crosses the pipe unchanged, and nothing else can."""

import fractions
import os
import pickle
import pkgutil
import subprocess
import sys

import pytest
from helpers.harness import environment
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import protocol
from orchestrator.process.worker import records_from
from orchestrator.protocol import catalog, requests

pytestmark = pytest.mark.quick

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=40)
MODULES = [
    catalog.implementation("protocol", each.name)
    for each in pkgutil.iter_modules(protocol.__path__)
    if each.name not in ("catalog", "targets")  # tables, of which each side has its own copy
]
RECORDS = [
    kind
    for module in MODULES
    for kind in vars(module).values()
    if isinstance(kind, type) and kind.__module__ == module.__name__
    if hasattr(kind, "_fields") or requests.Request in kind.__bases__
]
TEXTS = st.sampled_from(["", "a\nb", "\0", "µs", "\udcff"])  # a path may hold a lone surrogate
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    TEXTS,
)


def fields_of(kind):
    return getattr(kind, "_fields", None) or tuple(kind.__annotations__)


def records_of(values):
    return st.sampled_from(RECORDS).flatmap(
        lambda kind: st.builds(kind, *[values] * len(fields_of(kind)))
    )


def spelled_out(value):
    """With every type, since equal tuples may be different records, and NaN equals nothing."""
    if isinstance(value, requests.Request):
        return type(value), spelled_out(vars(value))
    if isinstance(value, dict | list | tuple):
        parts = value.items() if isinstance(value, dict) else value
        return type(value), [spelled_out(each) for each in parts]
    return repr(value)


def across_the_pipe(value):
    return records_from(pickle.dumps(value))


def test_every_kind_of_record_is_let_through():
    assert len(RECORDS) > 50
    for kind in RECORDS:
        record = kind(*range(len(fields_of(kind))))
        assert spelled_out(across_the_pipe(record)) == spelled_out(record)


PLAIN = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(TEXTS, SCALARS, max_size=2)


@SEEDED
@given(st.lists(records_of(PLAIN), max_size=2), PLAIN)
def test_nested_records_of_any_plain_values_come_back_as_they_were(records, value):
    message = requests.TakeFirstCall(tuple(records), value, True)
    assert spelled_out(across_the_pipe(message)) == spelled_out(message)


@pytest.mark.parametrize("value", [fractions.Fraction(1, 2), os.getpid, catalog.implementation])
def test_a_reply_that_would_make_the_parent_import_or_call_something_is_refused(value):
    with pytest.raises(pickle.UnpicklingError, match="not a plain value"):
        across_the_pipe([value])


def test_a_reply_that_is_cut_off_anywhere_is_an_error_that_the_parent_expects():
    whole = pickle.dumps(requests.DescribeFile("a.py", {"n": ["1", "2"]}))
    for length in range(len(whole)):
        with pytest.raises((pickle.UnpicklingError, EOFError)):
            records_from(whole[:length])


def test_a_request_takes_its_fields_by_position_or_name_and_keeps_its_defaults():
    request = across_the_pipe(requests.Prepare("torch", is_first_process=True))
    assert (request.tag, request.is_first_process, request.kept_elements) == ("torch", True, 0)


def test_the_protocol_needs_only_the_standard_library():
    script = "import " + ", ".join(module.__name__ for module in MODULES)
    command = [sys.executable, "-S", "-c", script]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
