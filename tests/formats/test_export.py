"""Results in other tools' formats."""

import csv
import io
import json
import resource
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers.harness import COMMAND, environment, orchestrator
from helpers.sample_rows import as_lines, make_row, make_run, write_runs
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.formats import csv_export, github_export, junit_export, modular_export
from orchestrator.formats.github_history import parse_history
from orchestrator.store import spool
from orchestrator.store.reading import latest_without_samples

OLDER = make_run({"benchmark": "gone"})
LATEST = make_run(
    {
        "params": {"rows": 8},
        "seconds": 2e-6,
        "throughput": {"flops": 5e9, "bytes": 2.5e11},
        "counts": {"allocations": 3},
    },
    {"group": "latency", "benchmark": "start", "seconds": 1.5},
    subject="Réglé <b> & co",
)


@pytest.fixture
def results(tmp_path):
    return write_runs(tmp_path / "results.jsonl", OLDER, LATEST)


def export(results, format_name, *flags, **options):
    arguments = ("export", results, "--format", format_name, *flags)
    return orchestrator(*arguments, cwd=results.parent, **options)


def test_plain_csv_has_every_run_and_a_column_for_each_value(results):
    done = export(results, "csv", env={"PYTHONIOENCODING": "ascii"})
    gone, add, start = csv.DictReader(io.StringIO(done.stdout))
    assert (gone["run"], add["run"]) == (OLDER[0]["run"], LATEST[0]["run"])
    assert (add["id"], add["params.rows"]) == ("operators/add/rows=8/steady", "8")
    assert (add["seconds"], float(add["throughput.bytes"])) == ("0.000002", 2.5e11)
    assert (add["counts.allocations"], start["counts.allocations"]) == ("3", "")
    assert (add["environment.cpu"], add["subject"]) == ("Test CPU", "Réglé <b> & co")


def test_modular_csv_has_quoted_names_and_a_column_for_each_rate_in_use(results):
    assert export(results, "modular").stdout.splitlines() == [
        "name,met (s),iters,DataMovement (GB/s),Arithmetic (GFLOPS/s)",
        '"operators/add/rows=8/steady",0.000002,9,250.0,5.0',
        '"latency/start/steady",1.5,9,,',
    ]


def test_github_json_comes_back_from_that_action_with_its_times_and_counts(results):
    benches = json.loads(export(results, "github").stdout)
    assert [list(bench) for bench in benches] == [["name", "unit", "value", "range", "extra"]] * 2
    entry = {"commit": {"id": "a"}, "date": 0, "tool": "customSmallerIsBetter", "benches": benches}
    (run,) = parse_history(json.dumps({"entries": {"Benchmark": [entry]}}), "data.js")
    assert [(row["benchmark"], row["seconds"], row["counts"]) for row in run] == [
        (row["id"], row["seconds"], row["counts"]) for row in LATEST
    ]


def test_junit_has_a_suite_for_each_group_and_a_case_for_each_row(results):
    root = ElementTree.fromstring(export(results, "junit").stdout)
    assert (root.get("tests"), root.get("failures")) == ("2", "0")
    assert [(suite.get("name"), suite[0].get("name"), suite[0].get("time")) for suite in root] == [
        ("operators", "operators/add/rows=8/steady", "0.000002"),
        ("latency", "latency/start/steady", "1.5"),
    ]
    assert "subject=Réglé <b> & co" in root.findtext(".//system-out")


def test_junit_of_a_run_that_kept_only_its_passing_rows_is_not_green():
    root = ElementTree.fromstring("".join(junit_export.render(make_run(run_failures=2))))
    assert root.get("failures") == "1"
    assert root.find(".//failure").get("message").startswith("2 case(s) failed")


def test_junit_spells_out_the_characters_that_xml_cannot_hold():
    name = "\x1b[1m\0\uffff\"'<]]>&"
    root = ElementTree.fromstring(
        "".join(junit_export.render([make_row(benchmark=name, subject=name)]))
    )
    assert root.find(".//testcase").get("classname") == "operators.\\x1b[1m\\x00\\uffff\"'<]]>&"


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["=", "+", "-", "@", "\t=", "\r=", " =", 'a",=', "a\n="]), st.text())
def test_no_text_reaches_a_spreadsheet_as_a_formula(start, rest):
    text = start + rest
    row = make_row(id=text, benchmark=text, params={text: text}, subject=text) | {text: 1}
    for render in (csv_export.render, modular_export.render):
        header, line = csv.reader(io.StringIO("".join(render([row])), newline=""))
        assert len(header) == len(line)
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in header + line)


def test_an_output_file_is_replaced(results):
    output = results.with_name("rapport été.json")
    output.write_text("old " * 1000)
    assert export(results, "github", "--output", output).stdout == ""
    assert len(json.loads(output.read_text())) == 2


def test_a_full_disk_leaves_the_earlier_export(results):
    output = results.with_name("out.csv")
    output.write_text("old")
    full = {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        "env": {"PYTHONDONTWRITEBYTECODE": 1},
    }
    assert "cannot write" in export(results, "csv", "--output", output, expect=2, **full).stderr
    assert output.read_text() == "old"
    assert set(results.parent.iterdir()) == {results, output}


def test_a_full_standard_output_is_one_error(results):
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(
            [*COMMAND, "export", results], env=environment(), stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 2
    assert done.stderr == b"error: cannot write standard output: No space left on device\n"


def test_an_export_never_replaces_a_results_file(results):
    assert "is a results file" in export(results, "csv", "--output", results, expect=2).stderr
    assert results.read_bytes() == as_lines(OLDER, LATEST)


def test_an_export_never_replaces_a_history_that_a_merge_conflict_has_damaged(results):
    damaged = results.with_name("history.jsonl")
    damaged.write_bytes(content := b"<<<<<<< HEAD\n" + as_lines(OLDER))
    export(results, "csv", "--output", damaged, expect=2)
    assert damaged.read_bytes() == content


def test_a_dash_is_standard_output(results):
    assert export(results, "csv", "--output", "-").stdout == export(results, "csv").stdout


def test_a_name_that_looks_like_a_date_stays_text():
    row = make_row(benchmark="Mar-1", group="2 sep", subject="marker-1")
    (cells,) = csv.DictReader(io.StringIO("".join(csv_export.render([row]))))
    assert [cells[name] for name in ("benchmark", "group", "subject")] == [
        "'Mar-1",
        "'2 sep",
        "marker-1",
    ]


def test_a_new_field_reaches_junit_and_github_with_no_change_to_them():
    fields = {"error": 2.5e-4, "kernel_details": [{"name": "k<1>"}], "later": {"a": 1}}
    rows = [make_row(counts={"peak_bytes": 512, "syncs": 0}, **fields)]
    lines = ElementTree.fromstring("".join(junit_export.render(rows))).findtext(".//system-out")
    wanted = {"error=0.00025", 'kernel_details=[{"name":"k<1>"}]', "later.a=1", "counts.syncs=0"}
    assert wanted <= set(lines.splitlines())
    (entry,) = json.loads("".join(github_export.render(rows)))
    assert {"error=0.00025", "peak_bytes=512"} <= set(entry["extra"].splitlines())


def test_an_output_with_a_compressed_name_is_refused(results):
    assert "Leave out .gz" in export(results, "csv", "--output", "x.csv.gz", expect=2).stderr
    assert list(results.parent.iterdir()) == [results]


@pytest.mark.parametrize("render", [csv_export.render, junit_export.render])
def test_a_run_that_is_too_large_for_memory_gives_the_same_export(results, monkeypatch, render):
    in_memory = "".join(render(latest_without_samples(results)))
    monkeypatch.setattr(spool, "_MOST_IN_MEMORY", 10)
    assert "".join(render(latest_without_samples(results))) == in_memory
    assert LATEST[1]["id"] in in_memory
