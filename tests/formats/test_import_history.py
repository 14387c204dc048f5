"""Importing github-action-benchmark's history."""

import json
import shlex

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.sample_rows import make_run, write_runs
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.formats.github_history import parse_history
from orchestrator.store import fault, read_runs

NEW_YEAR_2025_MS = 1_735_689_600_000


def bench(name="sort", value=250, unit="ns", **others):
    return {"name": name, "value": value, "unit": unit, **others}


def entry(*benches, day=0, tool="julia", message="Go faster"):
    return {
        "commit": {"id": f"{day:040x}", "message": message, "author": {"email": "a@example.org"}},
        "date": NEW_YEAR_2025_MS + day * 86_400_000,
        "tool": tool,
        "benches": list(benches or [bench()]),
    }


def data_js(*entries, **suites):
    document = {
        "repoUrl": "https://user:secret@example.org/project",
        "entries": suites or {"My Suite": list(entries)},
    }
    return "window.BENCHMARK_DATA = " + json.dumps(document, indent=2)


def rows_of(*entries):
    return [row for run in parse_history(data_js(*entries), "data.js") for row in run]


def run_import(folder, content, expect=0):
    source = folder / "données 1.js"
    source.write_bytes(content if isinstance(content, bytes) else content.encode())
    return orchestrator("import", source.name, "--output", "out.jsonl", cwd=folder, expect=expect)


def test_an_entry_becomes_a_run_with_its_commit_date_subject_and_counts(tmp_path):
    julia = bench("array/copy!/dims=1", extra="gctime=0\nmemory=160\nallocs=3\nparams={}")
    run_import(tmp_path, data_js(entry(julia, bench(), day=1, message="Réglé\r\n\r\nWhy")))

    ((row, plain),) = read_runs(tmp_path / "out.jsonl")
    assert row["id"] == "My%20Suite/array/copy%21/dims%3D1/steady"
    assert (row["group"], row["benchmark"]) == ("My Suite", "array/copy!/dims=1")
    assert (row["commit"], row["started"]) == (f"{1:040x}", "2025-01-02T00:00:00Z")
    assert (row["subject"], row["seconds"]) == ("Réglé", 250e-9)
    assert (row["timer"], row["checked"]) == ("imported", "none")
    assert (row["counts"], plain["counts"]) == ({"allocations": 3, "allocated_bytes": 160}, {})
    assert "example.org" not in (tmp_path / "out.jsonl").read_text()


def test_importing_again_adds_only_the_entries_that_are_new(tmp_path):
    run_import(tmp_path, data_js(entry(day=0), entry(day=1)))
    done = run_import(tmp_path, data_js(entry(day=1), entry(day=2)))
    assert "added 1 run(s) with 1 row(s) to out.jsonl; it had 1 already" in done.stderr
    assert [row["started"][8:10] for row in read_rows(tmp_path / "out.jsonl")] == ["01", "02", "03"]


def test_importing_after_newer_runs_warns_of_the_order(tmp_path):
    write_runs(tmp_path / "out.jsonl", make_run())
    assert "older runs after newer ones" in run_import(tmp_path, data_js(entry())).stderr


@pytest.mark.parametrize(
    ("tool", "value", "unit", "seconds"),
    [
        ("cargo", 5, "ns/iter", 5e-9),
        ("googlecpp", 5, "us/iter", 5e-6),
        ("catch2", 5, "ms", 5e-3),
        ("jmh", 5, "s/op", 5),
        ("jmh", 5, "ops/ms", 2e-4),
        ("pytest", 4, "iter/sec", 0.25),
        ("benchmarkjs", 4, "ops/sec", 0.25),
        ("customBiggerIsBetter", 4, "Operations per second", 0.25),
        ("customSmallerIsBetter", "1.5", "Minutes", 90),
        ("customSmallerIsBetter", 5, "\N{MICRO SIGN}s", 5e-6),
    ],
)
def test_times_and_rates_of_calls_become_seconds(tool, value, unit, seconds):
    (row,) = rows_of(entry(bench(value=value, unit=unit), tool=tool))
    assert row["seconds"] == pytest.approx(seconds, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("tool", "value", "unit", "reason"),
    [
        ("customSmallerIsBetter", 5, "MB", "its unit 'MB' is neither a time nor"),
        ("customBiggerIsBetter", 5, "GB/s", "its unit 'GB/s' is neither a time nor"),
        ("customBiggerIsBetter", 5, "s", "in its suite a longer time is better"),
        ("pytest", 0, "iter/sec", "not a positive number"),
        ("julia", None, "ns", "not a positive number"),
    ],
)
def test_a_value_that_is_no_time_is_skipped_with_one_message(tool, value, unit, reason, capsys):
    benches = bench("odd", value, unit), bench("fine", 2, "ops/s")
    rows = rows_of(entry(*benches, tool=tool), entry(*benches, tool=tool, day=1))
    assert [(row["benchmark"], row["run_rows"]) for row in rows] == [("fine", 1)] * 2
    (message,) = capsys.readouterr().err.splitlines()
    assert f"data.js: skipped 2 value(s) of 'odd': {reason}" in message


def test_the_figures_of_a_go_benchmark_make_one_row(capsys):
    whole = bench("BenchmarkSort", 5, "ns/op\t   24 B/op\t   0 allocs/op")
    copies = [bench(f"BenchmarkSort - {u}", 5, u) for u in ("ns/op", "B/op", "allocs/op")]
    (row,) = rows_of(entry(whole, *copies, tool="go"))
    assert (row["seconds"], row["counts"]) == (5e-9, {"allocations": 0, "allocated_bytes": 24})
    assert capsys.readouterr().err == ""


def test_suites_are_interleaved_by_date():
    runs = parse_history(data_js(a=[entry(day=0), entry(day=2)], b=[entry(day=1)]), "data.js")
    assert [run[0]["id"] for run in runs] == ["a/sort/steady", "b/sort/steady", "a/sort/steady"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(max_size=8) | st.sampled_from(["a", "~", "a/occurrence=2"]), min_size=1))
def test_any_names_are_kept_and_get_ids_that_are_unique_and_shell_safe(names):
    rows = rows_of(entry(*map(bench, names)))
    assert [row["benchmark"] for row in rows] == names
    assert len({row["id"] for row in rows}) == len(names)
    assert all(shlex.quote(row["id"]) == row["id"] and not fault(row) for row in rows)


def test_half_an_emoji_in_a_message_does_not_stop_the_import(tmp_path):
    run_import(tmp_path, data_js(entry(message="Cut \ud83d")))
    assert read_rows(tmp_path / "out.jsonl")[0]["subject"] == "Cut ?"


CLEAN = data_js(entry(day=0), entry(day=1))
SAVED = {
    "mark, CRLF and blank lines": "\ufeff\r\n" + CLEAN.replace("\n", "\r\n\r\n"),
    "semicolon": CLEAN + ";\n",
    "bare JSON": CLEAN.partition("=")[2],
    "joined": data_js(entry(day=1)) + "\ufeff" + CLEAN,
}


@pytest.mark.parametrize("how", SAVED)
def test_a_history_as_people_save_it_imports_as_the_clean_one(tmp_path, how):
    run_import(tmp_path, SAVED[how])
    assert read_rows(tmp_path / "out.jsonl") == rows_of(entry(day=0), entry(day=1))


BAD = {
    ".js:3:3: not valid JSON": CLEAN.replace('"entries"', "entries"),
    ".js:1: not JSON that import reads": '{"format": 1}',
    "missing required field `commit` - at `$[1]`": data_js(entry(), {"date": 0, "benches": []}),
    ".js:3: not UTF-8": CLEAN.encode().replace(b"entries", b"entr\xe9es"),
    "holds no times to import": data_js(entry(bench(unit="MB"))),
    ".js:1: not a file that import reads": "<!DOCTYPE html>",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_history_is_refused_with_its_place_and_nothing_is_written(tmp_path, cause):
    assert cause in run_import(tmp_path, BAD[cause], expect=2).stderr
    assert not (tmp_path / "out.jsonl").exists()


def test_one_suite_does_not_remove_the_rows_of_another(tmp_path):
    entries = [entry(day=day) for day in range(2)]
    run_import(tmp_path, data_js(CPU=entries, GPU=entries))
    done = orchestrator("compare", "out.jsonl", "out.jsonl", "--format", "json", cwd=tmp_path)
    assert [row["id"] for row in json.loads(done.stdout)["rows"]] == ["GPU/sort/steady"]


def test_a_results_file_is_not_for_importing(tmp_path):
    write_runs(tmp_path / "old.jsonl", make_run())
    done = orchestrator("import", "old.jsonl", "--output", "out.jsonl", cwd=tmp_path, expect=2)
    assert "is a results file already" in done.stderr
