"""The plain CSV gives its rows back, also after a spreadsheet has saved it again."""

import csv
import io
import json
import re

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.sample_rows import make_run, write_runs
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import UsageError
from orchestrator.formats import csv_export
from orchestrator.formats.csv_import import parse_csv


def render(rows):
    return "".join(csv_export.render(rows))


OLDER = make_run(commit=None, started="2025-12-31T00:00:00Z")
NEWER = make_run(
    {
        "params": {"rows": 1024, "scale": 0.5, "causal": True, "tile": [8, 8], "label": "007"},
        "seconds": 1.25e-6,
        "throughput": {"bytes": 4.239e12},
        "counts": {"allocations": 0, "allocated_bytes": 1024},
    },
    {"baseline": "torch", "phases": {"import.torch": 1.5}, "kernel_names": ["k<a, b>"]},
    shard="1/4",
    commit="1234e56",
    subject='=Réglé; "twice", really',
    environment={"gpu": "H200", "driver": "570.10", "versions": {"python": "3.10"}},
)
CLEAN = render(OLDER + NEWER)


def without_samples(*runs):
    return [[row | {"samples": [[row["seconds"]]]} for row in run] for run in runs]


def saved(change=lambda cell: cell, arrange=lambda lines: lines, **dialect):
    header, *lines = csv.reader(io.StringIO(CLEAN))
    text = io.StringIO()
    lines = arrange([header, *([change(cell) for cell in line] for line in lines)])
    csv.writer(text, **dialect).writerows(lines)
    return text.getvalue()


def numbers_as(spelling, marks=".,"):
    def change(cell):
        if re.fullmatch(r"\d+(\.\d+)?", cell):
            return format(float(cell), spelling).translate(str.maketrans(".,", marks))
        return {"true": "WAHR", "false": "FALSCH"}.get(cell, cell)

    return change


def test_export_then_import_gives_the_rows_back_and_a_second_import_adds_nothing(tmp_path):
    write_runs(tmp_path / "in.jsonl", OLDER, NEWER)
    orchestrator("export", "in.jsonl", "--format", "csv", "--output", "é 1.csv", cwd=tmp_path)
    sheet = tmp_path / "é 1.csv"
    sheet.write_bytes(b"\xef\xbb\xbf" + sheet.read_bytes())
    for _ in range(2):
        orchestrator("import", sheet, "--output", "out.jsonl", cwd=tmp_path)
        assert [read_rows(tmp_path / "out.jsonl")] == without_samples(OLDER + NEWER)


SAVED = {
    "CRLF, all quoted": saved(quoting=csv.QUOTE_ALL),
    "CR": saved(lineterminator="\r"),
    "tabs": saved(delimiter="\t"),
    "semicolons": saved(delimiter=";"),
    "decimal commas": saved(numbers_as(".17g", ",."), delimiter=";"),
    "thousands": saved(numbers_as(",.17g")),
    "thousands with points": saved(numbers_as(",.17g", ",."), delimiter=";"),
    "exponents": saved(numbers_as(".16E")),
    "apostrophes taken as marks": saved(lambda cell: cell if cell == "'007" else cell.lstrip("'")),
    "times with no zone": CLEAN.replace("T00:00:00Z", " 00:00:00"),
    "times with an offset": CLEAN.replace("T00:00:00Z", "T05:30:00+05:30"),
    "a title and empty lines": saved(arrange=lambda lines: [["Times"], [], *lines, [""] * 9]),
    "a separator hint": "sep=;\r\n" + saved(delimiter=";"),
    "columns moved": saved(arrange=lambda lines: [["", *line[::-1], ""] for line in lines]),
    "lines sorted": saved(arrange=lambda lines: [lines[index] for index in (0, 2, 1, 3)]),
    "joined to a file with other columns": render(OLDER) + "\ufeff" + render(NEWER),
    "joined to itself": CLEAN + CLEAN,
}


@pytest.mark.parametrize("how", SAVED)
def test_a_csv_as_spreadsheets_save_it_reads_as_the_clean_one(how, capsys):
    assert parse_csv(SAVED[how], "a.csv") == without_samples(OLDER, NEWER)
    assert capsys.readouterr().err == ""


def test_a_run_with_lines_deleted_is_read_with_a_warning(capsys):
    _, (row,) = parse_csv(saved(arrange=lambda lines: lines[:-1]), "a.csv")
    assert row["run_rows"] == 1
    assert "had 2 rows, and 1 are in this file" in capsys.readouterr().err


BAD = {
    "a.csv:3: seconds is 'fast': expected a number": CLEAN.replace(",0.00000125,", ",fast,", 1),
    "a.csv:4: nothing is in the column format, so the line is cut short": CLEAN[:-3],
    "a.csv:3: seconds is rounded to zero": CLEAN.replace(",0.00000125,", ",0.00,", 1),
    "a.csv:4: the row has format 2": CLEAN[:-2] + "2\n",
    "a.csv:4: the line has": CLEAN[:-1] + ",stray\n",
    "a.csv:5: not valid CSV": CLEAN + '"unclosed\n',
    "a.csv:1: there are two columns named id": CLEAN.replace("group", "id", 1),
    "a.csv:2: `started` is not an ISO": CLEAN.replace("2025-12-31T00:00:00Z", "12/31/25 0:00"),
    "a.csv:3: params.tile is '[8, 8'": CLEAN.replace("[8, 8]", "[8, 8"),
    "a.csv:6: run": CLEAN + render([OLDER[0] | {"seconds": 5.0}]),
    "a.csv:2: seconds is 1.250, which is 1.25 or 1250": "id;run_rows;seconds\na;1;1.250\n",
    "a.csv:1: expected": "name,met (s),iters\n",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_csv_that_is_broken_or_ambiguous_is_refused_with_its_line_and_cause(cause):
    with pytest.raises(UsageError, match=re.escape(cause)):
        parse_csv(BAD[cause], "a.csv")


texts = (
    st.text()
    | st.text("01.,-+e '[\"=\n\r\ufeff", max_size=5)
    | st.sampled_from(["TRUE", "null", "no"])
)
scalars = (
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e300, 1e300) | texts
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    params=st.dictionaries(
        st.text('aé._ ,"\n'), scalars | st.lists(scalars, max_size=2), max_size=3
    ),
    text=texts,
    seconds=st.floats(1e-12, 1e6),
)
def test_any_parameters_and_text_come_back_with_their_types(params, text, seconds):
    run = make_run(params=params, subject=text, benchmark=text, seconds=seconds, later={"a": text})
    ((row,),) = runs = parse_csv(render(run), "a.csv")
    assert runs == without_samples(run)
    assert all(type(row["params"][name]) is type(value) for name, value in params.items())


RICH = make_run(
    {
        "params": {"rows": 1024, "scale": 2.0},
        "checked_params": {"rows": 8},
        "error": 3.5e-7,
        "output_errors": {"result[1].grad": {"error": 3.5e-7, "floor": 1e-7}},
        "counts": {"peak_bytes": 2**40, "syncs": 0, "graph_breaks": 1},
        "kernel_details": [{"name": '=k<"a", b>', "grid": [8, 1, 1], "seconds": 2.5e-6}],
        "work": {"bytes": 4096},
        "source": {"suite": None, "file": "null", "line": 3, "digest": "0" * 16},
        "host_bound": True,
        "later": {"a": [1, {"b": None}]},
    },
    {"benchmark": "plain", "error": 0.0, "kernel_details": []},
)


def spelled(runs):
    """Tells 1 from 1.0 and True, which are equal."""
    return json.dumps(runs, sort_keys=True)


def test_every_field_comes_back_with_its_type_whether_or_not_this_version_knows_it():
    assert spelled(parse_csv(render(RICH), "a.csv")) == spelled(without_samples(RICH))


def test_whole_numbers_stay_whole_through_a_data_frame():
    pandas = pytest.importorskip("pandas")
    text = pandas.read_csv(io.StringIO(render(RICH))).to_csv(index=False)
    assert ",1024.0," in text  # since the other row has none
    ((row, _),) = parse_csv(text, "a.csv")
    for field in ("params", "checked_params", "counts", "host_bound"):
        assert spelled(row[field]) == spelled(RICH[0][field])
    assert row["source"]["suite"] is None


def test_a_parameter_that_is_a_float_stays_one_when_a_spreadsheet_drops_its_point():
    ((row, _),) = parse_csv(render(RICH).replace(",2.0,", ",2,"), "a.csv")
    assert spelled(row["params"]) == spelled(RICH[0]["params"])


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(
    st.lists(st.floats(-1e30, 1e30) | st.floats(-1e-4, 1e-4) | st.none(), min_size=1, max_size=6)
)
def test_a_column_of_numbers_keeps_every_digit_and_has_no_exponent(numbers):
    rows = make_run(*({"benchmark": f"b{at}", "later": each} for at, each in enumerate(numbers)))
    cells = [line["later"] for line in csv.DictReader(io.StringIO(render(rows)))]
    assert [float(cell) if cell else None for cell in cells] == numbers
    assert "e" not in "".join(cells)


def test_a_column_that_first_appears_late_in_a_long_history_is_empty_before():
    rows = [*OLDER * 600, *RICH]
    lines = list(csv.DictReader(io.StringIO(render(rows))))
    assert [line["counts.syncs"] for line in lines] == [""] * 600 + ["0", ""]
