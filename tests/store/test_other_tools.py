"""Results files that pandas, jq, a compressor or an editor has handled."""

import bz2
import gzip
import io
import json
import lzma

import pytest
from helpers.sample_rows import as_lines, make_run
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import UsageError
from orchestrator.store import ensure_writable, read_runs

RUN = make_run(
    {"benchmark": "a", "params": {"rows": 8, "scale": 2.0, "causal": True}, "host_bound": True},
    {"benchmark": "b", "seed": 3, "notes": ["noisy"], "counts": {"kernels": 2}},
    {"benchmark": "c", "host_bound": False, "subject": "Tune"},
    seconds=0.25,
    samples=[[0.25]],
)
CLEAN = as_lines(RUN)


def spelled(rows):
    """Tells 1 from 1.0 and True, which are equal."""
    return json.dumps([dict(row.items()) for row in rows], sort_keys=True)


def read(folder, content, lazy=False):
    (folder / "r.jsonl").write_bytes(content)
    return list(read_runs(folder / "r.jsonl", lazy_samples=lazy))


@pytest.fixture
def frame():
    pandas = pytest.importorskip("pandas")
    return pandas.read_json(io.BytesIO(CLEAN), lines=True)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_file_that_went_through_pandas_reads_as_before(tmp_path, frame, lazy):
    text = frame.to_json(orient="records", lines=True)
    assert '"host_bound":1.0' in text
    (run,) = read(tmp_path, text.encode(), lazy)
    assert spelled(run) == spelled(RUN)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_pandas_other_layouts_are_refused_with_the_way_to_write_lines(tmp_path, frame, orient):
    with pytest.raises(UsageError, match="lines=True"):
        read(tmp_path, frame.to_json(orient=orient).encode())


@pytest.mark.parametrize("started", [1767225600, 1767225600_000, 1767225600_000_000_000])
def test_a_start_that_became_a_number_is_a_time_again(tmp_path, started):
    (run,) = read(tmp_path, as_lines([row | {"started": started} for row in RUN]))
    assert run == RUN


def test_whole_numbers_that_all_gained_a_point_lose_it_again(tmp_path):
    rows = [json.loads(line, parse_int=float) for line in CLEAN.splitlines()]
    (run,) = read(tmp_path, as_lines(rows))
    assert spelled(run) == spelled(RUN)


@pytest.mark.parametrize("field", [{"host_bound": 0.5}, {"host_bound": 2.0}, {"seed": 1.5}])
def test_a_value_with_no_exact_meaning_is_still_refused(tmp_path, field):
    with pytest.raises(UsageError, match=next(iter(field))):
        read(tmp_path, as_lines(make_run(field)))


WRONG = {
    "gzip": gzip.compress(CLEAN, mtime=0),
    "bzip2": bz2.compress(CLEAN),
    "xz": lzma.compress(CLEAN),
    "UTF-16": CLEAN.decode().encode("utf-16"),
    "in UTF-16": CLEAN.decode().encode("utf-16-le"),
    "is in UTF-16": CLEAN.decode().encode("utf-16-be"),
    "UTF-32": CLEAN.decode().encode("utf-32"),
    "jq -c": "".join(json.dumps(row, indent=2) + "\n" for row in RUN).encode(),
    "JSON array": json.dumps(RUN, indent=2).encode(),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
    "the import command": b"id,group,seconds\na,b,1\n",
    "NaN": CLEAN.replace(b'"seconds": 0.25', b'"seconds": NaN'),
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_file_in_another_form_is_neither_read_nor_appended_to(tmp_path, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, WRONG[cause], lazy=True)
    with pytest.raises(UsageError, match=cause):
        ensure_writable(tmp_path / "r.jsonl")


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("rows"), inner),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.sampled_from([*RUN[0], "checked_params", "source"]), values)
def test_any_value_in_a_retyped_row_is_read_or_refused_with_its_line(tmp_path_factory, name, value):
    row = RUN[0] | {"run_rows": 1, "host_bound": 1.0, name: value}
    try:
        runs = read(tmp_path_factory.getbasetemp(), as_lines([row]))
    except UsageError as error:
        assert "r.jsonl:1: " in str(error)
    else:
        assert all(type(run[0].get("host_bound", True)) is bool for run in runs)
