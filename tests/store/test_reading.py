"""Results files as people and crashes leave them."""

import json

import pytest
from helpers.harness import orchestrator
from helpers.sample_rows import as_lines, make_row, make_run
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import UsageError
from orchestrator.store import append, latest_run, read_runs
from orchestrator.store.rules import MAX_LINE_BYTES

pytestmark = pytest.mark.quick

BOM = b"\xef\xbb\xbf"
FIRST = make_run({"benchmark": "a"}, {"benchmark": "b"}, subject='Réglé {"run": 1}')
SECOND = make_run({"benchmark": "a"}, {"benchmark": "b", "params": {"run_rows": 1}})
THIRD = make_run({"benchmark": "a"})
CLEAN = as_lines(FIRST, SECOND)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("dossier à espaces") / "résultats 1.jsonl"


def read(path, content):
    path.write_bytes(content)
    return list(read_runs(path))


def read_lazily(path):
    return list(read_runs(path, lazy_samples=True))


SAVED = {
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "CR": CLEAN.replace(b"\n", b"\r"),
    "byte-order mark": BOM + CLEAN,
    "blank lines": b"\n" + CLEAN.replace(b"\n", b"\n \t\n\r\n"),
    "no last newline": CLEAN.rstrip(),
    "joined, each with a mark": BOM + as_lines(FIRST) + BOM + as_lines(SECOND),
    "joined after no newline": as_lines(FIRST).rstrip() + BOM + as_lines(SECOND),
    "zeros from a power cut": as_lines(FIRST) + b"\0" * 500 + as_lines(SECOND),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(path, how, capsys):
    assert read(path, SAVED[how]) == read_lazily(path) == [FIRST, SECOND]
    assert capsys.readouterr().err == ""


def test_a_history_joined_to_a_copy_of_itself_counts_each_run_once(path, capsys):
    assert read(path, CLEAN + CLEAN + as_lines(THIRD)) == [FIRST, SECOND, THIRD]
    assert read_lazily(path) == [FIRST, SECOND, THIRD]
    assert "2 repeated run(s)" in capsys.readouterr().err


def test_a_cut_at_any_byte_costs_only_that_run_whatever_is_joined_on(path, capsys):
    whole = as_lines(FIRST)
    for cut in range(len(whole) + 1, len(CLEAN) - 1):
        assert read(path, CLEAN[:cut] + as_lines(THIRD)) == [FIRST, THIRD], cut
        assert f"warning: {path}:3: " in capsys.readouterr().err, cut
        assert read_lazily(path) == [FIRST, THIRD], cut
        capsys.readouterr()


@seeded
@given(cuts=st.lists(st.integers(0, 2000), max_size=4))
def test_appends_between_any_tears_are_all_read_back(path, cuts):
    path.write_bytes(b"")
    expected = []
    for cut in cuts:
        torn = make_run({"benchmark": "é"}, {"benchmark": "b"})
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in torn).encode()
        with path.open("ab") as file:
            file.write(text[: cut % (len(text) - 1)])
        expected.append(make_run())
        append(path, expected[-1])
    assert list(read_runs(path)) == expected


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@seeded
@given(value=json_values, text=st.text())
def test_any_parameter_and_any_unknown_field_are_read_as_written(path, value, text):
    run = make_run({"params": {text: value}, "environment": {"rack": value}, "later": value})
    path.write_bytes(b"")
    append(path, run)
    assert [latest_run(path)] == read_lazily(path) == [run]


@seeded
@given(at=st.integers(0, len(CLEAN)), lost=st.integers(0, 40), noise=st.binary(max_size=6))
def test_any_damage_gives_whole_runs_or_an_error_with_its_line(path, at, lost, noise):
    try:
        runs = read(path, CLEAN[:at] + noise + CLEAN[at + lost :])
    except UsageError as error:
        assert str(error).removeprefix(f"{path}:")[0].isdigit()
    else:
        assert all(len(run) == run[0]["run_rows"] for run in runs)


def test_a_line_broken_by_an_edit_is_named(path, capsys):
    broken = as_lines(FIRST[:1]) + as_lines(FIRST[1:]).replace(b",", b"", 1)
    assert read(path, broken + as_lines(SECOND)) == [SECOND]
    assert f"{path}:2: a row is cut off or is not valid JSON" in capsys.readouterr().err


def test_a_torn_copy_of_a_run_does_not_spoil_the_whole_one_after_it(path):
    assert read(path, as_lines(FIRST[:1], FIRST)) == [FIRST]


def test_lazy_samples_are_not_confused_with_a_parameter_of_that_name(path):
    run = make_run(params={"samples": [[1, 2]]}, subject='"samples": [[3]], "')
    assert read(path, as_lines(run)) == read_lazily(path) == [run]


def test_lazy_samples_are_checked_when_they_are_looked_at(path):
    path.write_bytes(as_lines(THIRD) + line_with(samples=[[None]]))
    (good,), (bad,) = read_lazily(path)
    assert good["samples"] == THIRD[0]["samples"]
    with pytest.raises(UsageError, match=r":2: not a valid row: .*samples"):
        len(bad["samples"])


def line_with(**fields):
    return as_lines([make_row() | fields])


BAD_LINES = {
    "has format 2, and this version reads format 1. Upgrade": b'{"format": 2}\n',
    "missing required field": b'{"format": 1}\n',
    "Expected `object`, got `array`": b"[1]\n",
    "got `str` - at `$.seconds`": line_with(seconds="fast"),
    "at `$.environment.threads`": line_with(environment={"threads": "two"}),
    "at `$.samples`": line_with(samples=5),
    "has format 3": line_with(format=3),
    "not valid JSON: ": line_with(later="cafe").replace(b"cafe", b"caf\xe9"),
    "`seconds` is negative": line_with(seconds=-1),
    "not valid JSON": line_with(seconds=float("nan")),
    "`run_rows` is 0": line_with(run_rows=0),
    "`started` is not an ISO 8601 time": line_with(started="yesterday"),
    "merge conflict markers": b"<<<<<<< HEAD\n",
    "in UTF-8": line_with().decode().encode("utf-16"),
    "UTF-8": line_with().replace(b"Test CPU", b"caf\xe9"),
}


@pytest.mark.parametrize("cause", BAD_LINES)
@pytest.mark.parametrize("lazy", [False, True])
def test_a_line_that_is_no_row_is_refused_with_its_place_and_cause(path, cause, lazy):
    path.write_bytes(CLEAN + BAD_LINES[cause])
    with pytest.raises(UsageError) as refusal:
        list(read_runs(path, lazy_samples=lazy))
    assert str(refusal.value).startswith(f"{path}:5: ")
    assert cause in str(refusal.value)


def test_a_line_past_the_limit_is_refused(tmp_path):
    with pytest.raises(UsageError, match=":5: the line is over the limit of 16 MiB"):
        read(tmp_path / "long.jsonl", CLEAN + line_with(subject="x" * MAX_LINE_BYTES))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "No such file"), (".", "holds no .jsonl file"), ("empty", "no whole")],
)
def test_a_path_with_no_results_exits_2(tmp_path, name, cause):
    (tmp_path / "empty").touch()
    assert cause in orchestrator("export", name, cwd=tmp_path, expect=2).stderr


def test_results_are_read_from_a_pipe(tmp_path):
    done = orchestrator("export", "/dev/stdin", cwd=tmp_path, input=CLEAN.decode())
    assert len(done.stdout.splitlines()) == 5
