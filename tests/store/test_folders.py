"""A folder of results files is one history."""

import csv
import io
import json

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.sample_rows import as_lines, make_run, write_runs

from orchestrator.errors import UsageError
from orchestrator.store import latest_run, read_runs

pytestmark = pytest.mark.quick


def run_on(day, seconds=1e-3):
    return make_run(started=f"2026-01-{day:02}T00:00:00Z", commit=f"{day:040}", seconds=seconds)


RUNS = [run_on(day) for day in range(1, 8)]
SLOW = run_on(9, seconds=3e-3)


@pytest.fixture
def history(tmp_path):
    """Its names are in the opposite order to its runs."""
    (folder := tmp_path / "history").mkdir()
    for name, run in zip("gfedcba", RUNS, strict=True):
        write_runs(folder / f"{name}.jsonl", run)
    return folder


def test_runs_come_by_their_start_across_files_and_zones(tmp_path):
    late = make_run(started="2026-01-01T23:00:00-05:00")
    write_runs(tmp_path / "a.jsonl", RUNS[1], RUNS[3])
    write_runs(tmp_path / "b.jsonl", RUNS[0], late, RUNS[2])
    assert list(read_runs(tmp_path)) == [RUNS[0], RUNS[1], late, RUNS[2], RUNS[3]]


def test_other_files_are_left_out_and_a_copy_counts_once(history, capsys):
    (history / "README.md").write_text("Runs of main")
    (history / "._a.jsonl").write_bytes(b"\0\5\x16\7")
    (history / "old.jsonl.gz").write_bytes(b"\x1f\x8b")
    write_runs(history / "copy.jsonl", RUNS[2])
    assert list(read_runs(history)) == RUNS
    warnings = capsys.readouterr().err
    assert "old.jsonl.gz is compressed" in warnings and "1 repeated run(s)" in warnings


def test_a_torn_file_is_skipped_unless_it_may_be_the_newest(history):
    (history / "f.jsonl").write_bytes(as_lines([RUNS[1][0] | {"run_rows": 2}]))
    assert latest_run(history) == RUNS[-1]
    (history / "new.jsonl").write_bytes(as_lines(SLOW)[:100])
    with pytest.raises(UsageError, match=r"new\.jsonl:1"):
        latest_run(history)


def test_a_folder_of_folders_names_those_with_results(history):
    with pytest.raises(UsageError, match=f"These folders in it do: {history}"):
        latest_run(history.parent)


@pytest.mark.parametrize("new", ["history/new.jsonl", "history"])
def test_compare_judges_against_a_folder(history, new):
    write_runs(history / "new.jsonl", SLOW)
    done = orchestrator("compare", "history", new, "--format", "json", cwd=history.parent, expect=1)
    assert '"regressed"' in json.dumps(json.loads(done.stdout))


def test_export_and_report_take_a_folder(history):
    lines = csv.DictReader(io.StringIO(orchestrator("export", ".", cwd=history).stdout))
    assert [line["run"] for line in lines] == [run[0]["run"] for run in RUNS]
    assert "over 7 run(s)" in orchestrator("report", ".", cwd=history).stderr


def test_merge_takes_a_folder_and_never_its_own_output_for_a_part(tmp_path):
    for index in (1, 2):
        run = make_run(benchmark=f"b{index}", shard=f"{index}/2", later={"kept": [1]})
        write_runs(tmp_path / f"{index}.jsonl", run)
    orchestrator("merge", ".", "--output", "all.jsonl", cwd=tmp_path)
    rows = read_rows(tmp_path / "all.jsonl")
    assert [(row["benchmark"], row["later"]) for row in rows] == [
        ("b1", {"kept": [1]}),
        ("b2", {"kept": [1]}),
    ]
    again = orchestrator("merge", ".", "--output", "all.jsonl", cwd=tmp_path, expect=2)
    assert "is one of the parts" in again.stderr
