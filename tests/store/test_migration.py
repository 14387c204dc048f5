"""Rows that earlier versions stored are judged as today's are, and are passed on unchanged."""

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.sample_rows import make_run, write_runs

from orchestrator.analysis.verdicts.comparability import conditions
from orchestrator.analysis.verdicts.lost_checks import check_moves
from orchestrator.store import latest_run, read_runs
from orchestrator.store.lazy_row import LazyRow

SOURCE = {"suite": "benchgroups", "file": "add.py", "line": 1, "digest": "0" * 16}
OLD_CHECK = {"checked": "interpreter"}
TODAYS_CHECK = {"checked": "interpreter", "error": 0.0}
STAND_IN = {"checked": "none", "checked_params": {"dtype": "float32"}}


@pytest.mark.parametrize(
    ("base", "new", "is_lost"),
    [
        (OLD_CHECK, STAND_IN, False),
        (OLD_CHECK, OLD_CHECK, False),
        (OLD_CHECK, {"checked": "none"}, True),
        (TODAYS_CHECK, OLD_CHECK, False),
        (TODAYS_CHECK, STAND_IN, True),
        ({"checked": "reference"}, STAND_IN, True),
    ],
)
def test_only_an_old_check_in_the_interpreter_may_have_been_a_stand_in(
    tmp_path, base, new, is_lost
):
    runs = (make_run(each, source=SOURCE) for each in (base, new))
    (before,), (after,) = read_runs(write_runs(tmp_path / "r.jsonl", *runs), lazy_samples=True)
    assert bool(check_moves(before, after).rises) == is_lost


@pytest.mark.parametrize(("host", "exit_code"), [("a", 1), ("b", 0)])
def test_compare_judges_an_unnamed_cpu_only_against_its_own_host(tmp_path, host, exit_code):
    base = make_run(environment={"cpu": "aarch64", "host": "a"}, commit="1")
    new = make_run(environment={"cpu": "aarch64", "host": host}, commit="2", seconds=1.0)
    write_runs(tmp_path / "base.jsonl", base)
    write_runs(tmp_path / "new.jsonl", new)
    done = orchestrator("compare", "base.jsonl", "new.jsonl", cwd=tmp_path, expect=exit_code)
    assert ("the CPU's model was not recorded" in done.stdout) == (host == "b")


def test_merge_and_export_pass_an_old_row_on_as_it_was_stored(tmp_path):
    run = make_run(OLD_CHECK, environment={"gpu": "Card (MIG)"}, shard="1/1")
    assert latest_run(write_runs(tmp_path / "part.jsonl", run)) != run
    orchestrator("merge", "part.jsonl", "--output", "whole.jsonl", cwd=tmp_path)
    (merged,) = read_rows(tmp_path / "whole.jsonl")
    assert merged | {"run": run[0]["run"], "shard": "1/1"} == run[0]
    exported = orchestrator("export", "part.jsonl", cwd=tmp_path).stdout
    assert "machine" not in exported and "stand_in" not in exported


def test_todays_row_is_read_and_placed_in_a_history_without_a_full_parse(tmp_path, monkeypatch):
    """That parse would make a long history three times slower to judge."""
    monkeypatch.delattr(LazyRow, "_whole")
    path = write_runs(tmp_path / "r.jsonl", run := make_run(TODAYS_CHECK))
    ((row,),) = read_runs(path, lazy_samples=True)
    assert conditions(row) == conditions(run[0])
