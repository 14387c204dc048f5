"""Git repositories whose one benchmark sleeps, so that its time is known and costs no CPU."""

import json
import subprocess
import venv
from pathlib import Path

from helpers.harness import orchestrator

ROW = "naps/nap/steady"
SUITE = """\
import library
from orchestrator import benchmark


@benchmark
def nap(b):
    b.timed(library.nap)
    b.reference(lambda: 1)
"""
# Far from the planted changes and from any noise, so that the first look settles a row.
COARSE = ("--threshold", "50", "--device", "cpu")
BRIEF = ("--budget", "0.01", *COARSE)

# A script's own copy of the timer is known by its looks, and is never run. Importing Triton's would
# cost each worker four times as much as all else that it does.
DO_BENCH = "def do_bench(fn, rep=100): return fn().elapsed_time()\n"
TIMED_BY_HAND = """\
import time, library
start = time.perf_counter()
for _ in range(8):
    library.nap()
print(time.perf_counter() - start)
"""


def library(milliseconds, result=1):
    return (
        f"import time\n\ndef nap():\n    time.sleep({milliseconds / 1000})\n    return {result}\n"
    )


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "protocol.file.allow=always", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def commit(folder, files, subject="Change"):
    write(folder, files)
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", subject)
    return git(folder, "rev-parse", "HEAD")


def napping_project(folder, place=""):
    return commit(folder, {f"{place}library.py": library(2), "benchgroups/naps.py": SUITE})


def verdicts(*arguments, cwd, **options):
    """The rows by id, and the finished process."""
    done = orchestrator(*arguments, "--format", "json", cwd=cwd, **options)
    assert done.stdout, done.stderr
    return {row["id"]: row for row in json.loads(done.stdout)["rows"]}, done


def ratio(*arguments, cwd, **options):
    rows, done = verdicts("ab", *arguments, *BRIEF, cwd=cwd, expect=None, **options)
    assert done.returncode in (0, 1), done.stderr
    return rows[ROW]["ratio"]


def bare_environment(folder, files):
    venv.create(folder, symlinks=True)
    write(site_packages(folder), files)
    return folder


def site_packages(environment):
    return next(environment.glob("lib/*/site-packages"))
