"""`compare --confirm`, on made-up stored runs of real commits."""

from helpers.repositories import COARSE, SUITE, commit, library, verdicts, write
from helpers.sample_rows import make_run, write_runs

STEADY = "\n\n@benchmark\ndef calm(b):\n    import time\n    b.timed(lambda: time.sleep(0.002))\n"


def stored(folder, base, new, **new_fields):
    """A history in which both rows have just tripled."""

    def run(seconds, **shared):
        rows = ({"benchmark": name} for name in ("nap", "calm"))
        return make_run(*rows, group="naps", seconds=seconds, **shared)

    earlier = [run(0.002, commit=base) for _ in range(6)]
    path = write_runs(folder / "history.jsonl", *earlier, run(0.006, commit=new, **new_fields))
    return ("compare", path, path, "--confirm", *COARSE)


def project(folder):
    return commit(folder, {"library.py": library(2), "benchgroups/naps.py": SUITE + STEADY})


def test_only_the_suspect_that_is_slower_side_by_side_fails(tmp_path):
    base = project(tmp_path)
    new = commit(tmp_path, {"library.py": library(8)})
    commit(tmp_path, {"library.py": library(2)})
    rows, _ = verdicts(*stored(tmp_path, base, new), cwd=tmp_path, expect=1)

    real, spurious = rows["naps/nap/steady"], rows["naps/calm/steady"]
    assert real["verdict"] == "regressed" and real["reason"].startswith("confirmed side by side")
    assert f"ab {base[:10]} {new[:10]} --filter naps/nap/steady" in real["command"]
    assert (spurious["verdict"], spurious["suspect"]) == ("unchanged", False)
    assert spurious["reason"].startswith("not confirmed side by side")


def test_a_dirty_run_is_confirmed_in_the_working_tree_and_a_broken_row_exits_3(tmp_path):
    base = project(tmp_path)
    write(tmp_path, {"library.py": library(8, result=2)})
    command = stored(tmp_path, base, base, dirty=True)
    flags = ("--budget", "0.01", "--diagnostics", tmp_path / "logs")
    rows, _ = verdicts(*command, *flags, cwd=tmp_path, expect=3)
    assert rows["naps/nap/steady"]["code"] == "gate_failed"


def test_a_regression_that_cannot_be_measured_again_still_fails(tmp_path):
    command = stored(tmp_path, "a" * 40, project(tmp_path / "project"))
    rows, _ = verdicts(*command, cwd=tmp_path / "project", expect=1)
    assert all("stands: there is no revision aaaa" in row["reason"] for row in rows.values())
    _, done = verdicts(*command, cwd=tmp_path, expect=1)
    assert "nothing can be confirmed" in done.stderr
