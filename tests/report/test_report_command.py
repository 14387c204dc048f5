"""What the `report` command reads and judges. test_page.py opens its page."""

import json
import re
import shlex

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.report_histories import commit, history
from helpers.repositories import write
from helpers.sample_rows import as_lines, make_run, write_runs

from orchestrator.report.page import optional_fields
from orchestrator.report.standing import standing


def content(folder, *arguments):
    orchestrator("report", *arguments, cwd=folder)
    page = (folder / "report.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def test_the_verdicts_are_those_of_compare(tmp_path):
    write_runs(tmp_path / "h.jsonl", *history())
    compared = orchestrator(
        "compare", "h.jsonl", "h.jsonl", "--format=json", cwd=tmp_path, expect=1
    )
    expected = {r["id"]: (r["verdict"], r["ratio"]) for r in json.loads(compared.stdout)["rows"]}
    rows = content(tmp_path, "h.jsonl")["rows"]
    assert {r["id"]: (r["verdict"]["outcome"], r["verdict"]["ratio"]) for r in rows} == expected


def test_files_and_folders_are_joined_by_time_and_machines_are_kept_apart(tmp_path):
    runs = history()
    gpu = {"device": "cuda", "gpu": "Test GPU"}
    other = make_run(runs[0][0], environment=gpu, started="2026-02-01T00:00:00Z")
    (tmp_path / "more runs").mkdir()
    write_runs(tmp_path / "more runs/a.jsonl", other)
    write_runs(tmp_path / "more runs/b.jsonl", *runs[::2])
    saved_again = b"\xef\xbb\xbf" + as_lines(runs[0], *runs[1::2]).replace(b"\n", b"\r\n\r\n")
    (tmp_path / "odd.jsonl").write_bytes(saved_again)

    found = content(tmp_path, "odd.jsonl", "more runs")
    assert [run["started"] for run in found["runs"]] == [r[0]["started"] for r in (*runs, other)]
    starts = {r["machine"]: r for r in found["rows"] if r["measure"] == "cold_start"}
    assert starts["Test CPU"]["seconds"] == [1.0] * 19 + [2.0]
    assert starts["Test CPU"]["verdict"]["outcome"] == "regressed"
    assert starts["Test GPU"]["seconds"] == [1.0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.jsonl"], "cannot read absent.jsonl"),
        (["empty"], "the folder empty holds no .jsonl file"),
        (["h.jsonl", "notes.txt"], "notes.txt:1: expected a row of JSON"),
        (["h.jsonl", "--profile", "notes.txt"], "notes.txt is not a profile"),
        (["empty", "--output", "h.jsonl"], "will not replace h.jsonl"),
        (["h.jsonl", "--output", "absent/r.html"], "cannot write absent/r.html"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(tmp_path, arguments, message):
    before = write_runs(tmp_path / "h.jsonl", make_run()).read_bytes()
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("some notes\n")
    (tmp_path / "report.html").write_text("the last report")
    assert message in orchestrator("report", *arguments, cwd=tmp_path, expect=2).stderr
    assert (tmp_path / "h.jsonl").read_bytes() == before
    assert (tmp_path / "report.html").read_text() == "the last report"


def test_a_rows_command_measures_it_again(tmp_path):
    suite = """\
from orchestrator import benchmark


@benchmark(params={"name": ["it's"]})
def count(b, name):
    b.timed(lambda: name)
"""
    write(tmp_path, {"benchgroups/g.py": suite})
    orchestrator("run", "--quick", "--device", "cpu", "--output", "my results.jsonl", cwd=tmp_path)
    (row,) = content(tmp_path, "my results.jsonl")["rows"]
    _, _, _, command, *arguments = shlex.split(row["commands"][-1])
    output = orchestrator(command, "--quick", *arguments, cwd=tmp_path).stdout
    assert output.startswith(read_rows(tmp_path / "my results.jsonl")[0]["id"])
    assert "fresh against stored: " in output


def test_an_improvement_keeps_the_range_that_it_came_in(tmp_path):
    times = [2e-3] * 12 + [1e-3] * 2
    runs = [make_run(commit=commit(number), seconds=each) for number, each in enumerate(times)]
    (row,) = content(tmp_path, write_runs(tmp_path / "h.jsonl", *runs))["rows"]
    assert row["verdict"]["outcome"] == "improved"
    assert [(each["since"], each["until"]) for each in row["changes"]] == [(11, 12)]


@pytest.mark.parametrize(
    ("latest", "outcomes"),
    [("abc", {"unchanged", "removed"}), ("a", {"unchanged", None})],
)
def test_a_run_of_a_few_of_a_groups_rows_removes_none(tmp_path, latest, outcomes):
    runs = [
        make_run(*({"benchmark": name} for name in names), commit=commit(number))
        for number, names in enumerate(["abcd"] * 8 + [latest])
    ]
    rows = content(tmp_path, write_runs(tmp_path / "h.jsonl", *runs))["rows"]
    assert {row["verdict"] and row["verdict"]["outcome"] for row in rows} == outcomes


def test_optional_fields_of_the_wrong_type_count_as_absent():
    row = {
        "error": "small",
        "kernel_details": [None, {"name": 1, "grid": [1, None], "calls": True}],
    }
    assert optional_fields.error(row) is None
    (kernel,) = optional_fields.kernels(row)
    assert set(kernel.values()) == {None}
    assert optional_fields.kernels({"kernel_details": None}) == []


@pytest.mark.parametrize(
    ("own", "rival", "expected"),
    [
        (1.0, 1.03, "ahead of"),
        (1.0, 1.01, "level with"),
        (1.0, 0.99, "level with"),
        (0.0, 0.0, "level with"),
        (1.0, 0.97, "losing to"),
    ],
)
def test_a_small_difference_from_a_baseline_is_a_tie(own, rival, expected):
    assert standing(own, rival) == expected
