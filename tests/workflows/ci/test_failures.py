"""Which exit code a build ends with, when its flags are wrong or a shard has nothing to give."""

import pytest
from helpers.ci_world import FLAGS, TOTAL, World
from helpers.harness import orchestrator
from helpers.repositories import write

SKIPPING = """
from orchestrator import benchmark

@benchmark
def on_a_card(b):
    b.skip("needs another card")
"""


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


class Shards:
    """Two shards and their last job, in one folder, as if the artifacts had been moved."""

    def __init__(self, world, commit):
        self.world, self.folder = world, world.checkout(commit)

    def step(self, step, flags, **options):
        flags = f"{FLAGS} {flags}"
        return self.world.on_github(self.folder, "push", {}, step=step, flags=flags, **options)

    def shard(self, index, flags, expect=0):
        return self.step("shard", flags, shard=index, shards=2, expect=expect)


def test_a_bad_filter_exits_2_on_main_and_in_a_pull_request(world):
    flags = f"{FLAGS} --filter fodl"
    job = world.push(world.first, flags=flags, expect=2)
    assert "flags or set-up were refused. Nothing was published" in job.summary
    world.pull_request(1, world.commit("Reword", branch="topic"), flags=flags, expect=2)
    assert "Did you mean fold?" in world.comments(1)[0]
    assert world.published() == []


def test_a_bad_filter_exits_2_in_a_shard_and_in_the_last_job(world):
    jobs = Shards(world, world.first)
    jobs.shard(1, "--filter fodl", expect=2)
    assert "Did you mean fold?" in jobs.step("finish", "--filter fodl", expect=2).summary


@pytest.mark.parametrize("target", ["sm_999", "sm_91", "gfx999"])
def test_an_unknown_target_exits_2_before_anything_is_imported(world, target):
    write(world.desk, {"benchgroups/lists.py": "raise SystemExit('imported')"})
    done = orchestrator("run", "--target", target, cwd=world.desk, expect=2)
    assert f"{target} is not one of the targets" in done.stderr and "sm_90" in done.stderr


@pytest.mark.slow
def test_a_shard_whose_cases_all_skip_fails_no_build_but_a_lost_one_does(world):
    write(world.desk, {"benchgroups/rare.py": SKIPPING})
    head = world.commit("Add a benchmark for another card")
    jobs, flags = Shards(world, head), f"--filter {TOTAL} --filter on_a_card"

    assert "shard 2/2 has nothing to measure" in jobs.shard(2, flags).stderr
    assert "missing shard(s) 1/2" in jobs.step("finish", flags, expect=3).summary
    finished = jobs.shard(1, flags)
    jobs.step("finish", flags)
    assert world.published() == [head]

    note = finished.artifact / "shard-2.json"
    note.write_text(note.read_text().replace(head, world.first))
    assert f"is of {world.first}" in jobs.step("finish", flags, expect=3).summary
    note.unlink()
    note.with_suffix(".jsonl").unlink()
    assert "missing shard(s) 2/2" in jobs.step("finish", flags, expect=3).summary
    assert world.published() == [head]
