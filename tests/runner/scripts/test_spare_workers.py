"""Real processes that import a script ahead of its later runs, where cores are idle."""

import os
import subprocess
import sys
import textwrap

import orjson
from helpers.harness import environment
from helpers.repositories import commit, library, write

from orchestrator.worker.scripts import leading_imports

# CI has two cores, so each is listed several times.
_ON_MANY_CORES = """
import os, sys
from orchestrator.cli.main import main
from orchestrator.hardware import machine
from orchestrator.runner.workers import preload
machine.cpus_by_preference = lambda: (8 * sorted(os.sched_getaffinity(0)))[:8]
preload._BYTES_A_WORKER = 1
sys.exit(main(sys.argv[1:]))
"""
SCRIPT = """
import os
import library
print("imported", os.getpid(), os.sched_getaffinity(0), file=open(os.environ["EVENTS"], "a"))
import timing

def main():
    assert not os.path.exists("results.csv") and os.path.exists("library.py")
    print("ran", os.getpid(), file=open(os.environ["EVENTS"], "a"))
    open("results.csv", "w").write(str(timing.time_it(library.nap)))

main()
"""
FILES = {
    "pyproject.toml": '[tool.orchestrator]\ntimers = ["timing.time_it"]\n',
    "timing.py": "def time_it(call):\n    call()\n    return 1.0\n",
    "library.py": library(1),
    "bench.py": SCRIPT,
}


def compare(tmp_path, files):
    """Gives the exit code, the verdict, and each event's words."""
    project, events = tmp_path / "project", tmp_path / "events"
    commit(project, FILES | files)
    write(project, {"library.py": library(3)})
    done = subprocess.run(
        [sys.executable, "-c", _ON_MANY_CORES, "ab", "HEAD", "--script=bench.py", "--format=json"],
        cwd=project,
        env=environment(EVENTS=str(events)),
        capture_output=True,
    )
    (row,) = orjson.loads(done.stdout)["rows"]
    lines = [each.split(maxsplit=2) for each in events.read_text().splitlines()]
    return done.returncode, row["verdict"], lines


def test_later_runs_were_imported_beside_the_first_and_find_a_fresh_copy(tmp_path):
    exit_code, verdict, events = compare(tmp_path, {})
    assert (exit_code, verdict) == (1, "regressed")
    assert [kind for kind, *_ in events[:16]] == ["imported"] * 8 + ["ran"] * 8
    cores = {each[2] for each in events[:8]}
    assert len(cores) == min(len(os.sched_getaffinity(0)), 8)


FREEZES = """
import gc, os
gc.unfreeze()  # what the worker froze as it started
import library, timing

frozen = [gc.get_freeze_count() > 0]

def call():
    if len(frozen) == 1:
        frozen.append(gc.get_freeze_count() > 0)
    library.nap()

timing.time_it(call)
print(*frozen, file=open(os.environ["EVENTS"], "a"))
"""


def test_the_collector_passes_over_the_imports_in_the_set_up_but_not_in_the_timed_call(tmp_path):
    _, verdict, events = compare(tmp_path, {"bench.py": FREEZES})
    assert (verdict, events[:2]) == ("regressed", [["True", "False"]] * 2)


def test_an_import_that_cannot_be_done_twice_in_one_copy_still_works(tmp_path):
    timing = "import os\nos.mkdir('made')\n" + FILES["timing.py"]
    assert compare(tmp_path, {"timing.py": timing})[:2] == (1, "regressed")


def test_a_script_is_stopped_after_its_leading_imports_and_before_its_work(tmp_path):
    source = """
        '''Kept.'''
        from __future__ import annotations
        import sys
        seen.append("path")
        try:
            import absent_module
        except ImportError:
            seen.append("optional")
        seen.append("constant")
        for _ in range(1):
            seen.append("work")
        import json
        """
    (file := tmp_path / "bench.py").write_text(textwrap.dedent(source))
    scope = {"seen": (seen := [])}
    code = compile(file.read_text(), file, "exec")
    exec(leading_imports.call_after(lambda: seen.append("stop"), code, scope), scope)
    assert seen == ["path", "optional", "stop", "constant", "work"]
    assert scope["__doc__"] == "Kept." and not any("leading" in name for name in scope)
