"""Joining shards into one run."""

import pytest
from helpers.harness import orchestrator, read_rows
from helpers.sample_rows import as_lines, make_run, write_runs

from orchestrator.store import read_runs
from orchestrator.store.empty_shard import EmptyShard

EARLIER = make_run()


def shard(label, *names, **shared):
    return make_run(*({"benchmark": name} for name in names), shard=label, **shared)


def merge(folder, *contents, expect=0):
    names = [f"part {number}.jsonl" for number in range(len(contents))]
    for name, content in zip(names, contents, strict=True):
        (folder / name).write_bytes(content)
    return orchestrator("merge", *names, "--output", "all.jsonl", cwd=folder, expect=expect)


def test_shards_in_any_order_become_one_run_after_the_earlier_ones(tmp_path):
    history = write_runs(tmp_path / "all.jsonl", EARLIER)
    first = shard("1/2", "a", "b", started="2026-01-02T00:00:09Z", environment={"gpu": "A"})
    second = shard("2/2", "c", started="2026-01-02T00:00:05Z", dirty=True, later="kept")

    merge(tmp_path, as_lines(second), as_lines(first))

    earlier, merged = read_runs(history)
    shared = {"run": merged[0]["run"], "run_rows": 3, "shard": None, "dirty": True}
    assert earlier == EARLIER
    assert merged == [row | shared | {"started": "2026-01-02T00:00:05Z"} for row in first + second]


def test_shards_may_share_a_file(tmp_path):
    merge(tmp_path, as_lines(shard("2/2", "b"), shard("1/2", "a")))
    assert [row["benchmark"] for row in read_rows(tmp_path / "all.jsonl")] == ["a", "b"]


def test_a_merge_that_is_done_twice_is_read_once(tmp_path):
    parts = as_lines(shard("1/2", "a")), as_lines(shard("2/2", "b"))
    merge(tmp_path, *parts)
    merge(tmp_path, *reversed(parts))
    assert len(list(read_runs(tmp_path / "all.jsonl"))) == 1


ONE = as_lines(shard("1/3", "a"), shard("3/3", "z"))
REFUSED = {
    "missing shard(s) 2/3": [],
    "part 1.jsonl holds no run": [b""],
    "shard 1/3 in part 1.jsonl is a duplicate of the one in part 0": [as_lines(shard("1/3", "b"))],
    "is torn: found 1 of its 2 rows": [as_lines(shard("2/3", "b", "c")[:1])],
    "part 1.jsonl:2: a row is cut off": [as_lines(shard("2/3", "b")) + b'{"format": 1, "ru'],
    "shard 2/3 in part 1.jsonl failed: 4 of": [as_lines(shard("2/3", "b", run_failures=4))],
    "different commits": [as_lines(shard("2/3", "b", commit="abc"))],
    "different numbers of shards": [as_lines(shard("2/4", "b"))],
    "overlap: both have operators/a/steady": [as_lines(shard("2/3", "a"))],
    "is not a shard": [as_lines(shard(None, "b"))],
    "has the shard '0/3'": [as_lines(shard("0/3", "b"))],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_shards_that_are_not_one_whole_passing_run_are_refused(tmp_path, cause):
    history = write_runs(tmp_path / "all.jsonl", EARLIER)
    assert cause in merge(tmp_path, ONE, *REFUSED[cause], expect=2).stderr
    assert history.read_bytes() == as_lines(EARLIER)


def test_a_part_that_was_never_written_is_refused(tmp_path):
    done = orchestrator("merge", "failed.jsonl", "--output", "all.jsonl", cwd=tmp_path, expect=2)
    assert "cannot read failed.jsonl" in done.stderr
    assert not (tmp_path / "all.jsonl").exists()


def test_the_output_may_not_be_a_part(tmp_path):
    part = write_runs(tmp_path / "part.jsonl", shard("1/1", "a"))
    done = orchestrator("merge", part, "--output", "part.jsonl", cwd=tmp_path, expect=2)
    assert "is one of the parts" in done.stderr


def test_a_shard_whose_cases_all_skip_passes_and_counts_as_present(tmp_path):
    (tmp_path / "benchgroups").mkdir()
    (tmp_path / "benchgroups/g.py").write_text(
        "from orchestrator import benchmark\n"
        "@benchmark\ndef a(b):\n    b.timed(lambda: sum(range(99)))\n"
        "@benchmark\ndef b(b):\n    b.skip('needs another card')\n"
    )
    for number in (1, 2):
        flags = ("--quick", "--shard", f"{number}/2", "--output", f"{number}.jsonl")
        done = orchestrator("run", *flags, cwd=tmp_path)
    assert "shard 2/2 has nothing to measure" in done.stderr

    orchestrator("merge", "1.jsonl", "2.jsonl", "--output", "all.jsonl", cwd=tmp_path)

    assert [row["id"] for row in read_rows(tmp_path / "all.jsonl")] == ["g/a/steady"]


def empty(label, *untimed, commit=EARLIER[0]["commit"]):
    return EmptyShard(label, commit, [*untimed]).as_line()


def test_an_empty_shard_hands_on_its_untimed_rows(tmp_path):
    merge(tmp_path, as_lines(shard("1/2", "a", run_untimed=["x"])) + empty("2/2", "y"))
    assert read_rows(tmp_path / "all.jsonl")[0]["run_untimed"] == ["x", "y"]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (empty("1/2"), "no shard had anything that could run"),
        (as_lines(shard("1/2", "a", commit="abc")), "different commits"),
        (as_lines(shard("1/3", "a")), "different numbers of shards"),
        (as_lines(shard("1/2", "a"), shard("2/2", "b")), "duplicate"),
    ],
)
def test_an_empty_shard_must_belong_with_the_others(tmp_path, other, cause):
    assert cause in merge(tmp_path, other, empty("2/2"), expect=2).stderr


def test_an_earlier_run_does_not_pass_for_an_empty_shard(tmp_path):
    write_runs(tmp_path / "old.jsonl", EARLIER)
    (tmp_path / "part.jsonl").write_bytes(as_lines(shard("2/2", "a")) + empty("2/2"))
    done = orchestrator("compare", "old.jsonl", "part.jsonl", cwd=tmp_path, expect=2)
    assert "shard 2/2 had nothing to measure" in done.stderr
