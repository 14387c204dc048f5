"""Small git repositories with a slowdown of a known size, and a way to run commands on them."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
USUAL_STEPS = 1000

_BENCHMARK = """\
import library
from orchestrator import benchmark


@benchmark
def mix(b):
    b.timed(library.mix)
    b.reference(lambda: 1)
"""


def library(steps: int) -> str:
    """Its time is in proportion to `steps`, but for the call itself."""
    return f"""\
from itertools import repeat


def mix():
    state = 1
    for _ in repeat(None, {steps}):
        state = (state * 5 + 3) % 7
    return state // 7 + 1
"""


def stalling_library(every: int) -> str:
    """One call in `every` does the work of all, so that calls cost twice as much."""
    return f"""\
from itertools import cycle, repeat

lengths = cycle([{USUAL_STEPS}] * {every - 1} + [{USUAL_STEPS * (every + 1)}])


def mix():
    state = 1
    for _ in repeat(None, next(lengths)):
        state = (state * 5 + 3) % 7
    return state // 7 + 1
"""


def plain_project(folder: Path) -> str:
    return commit(folder, {"library.py": library(USUAL_STEPS), "benchgroups/plain.py": _BENCHMARK})


def commit(folder: Path, files: Mapping[str, str], subject: str = "Change") -> str:
    """Makes the repository if need be. Returns the commit's hash."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = ["git", "-C", str(folder), "-c", "user.name=ci", "-c", "user.email=ci@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--allow-empty", "-m", subject]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


class Answer(NamedTuple):
    document: dict[str, Any]
    seconds: float


def timed_command(
    folder: Path, *arguments: str, path: str = ""
) -> tuple[subprocess.CompletedProcess[str], float]:
    search_path = os.pathsep.join(filter(None, [str(ROOT), path, os.environ.get("PYTHONPATH")]))
    start = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "orchestrator", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    return done, time.monotonic() - start


def orchestrator(folder: Path, *arguments: str, path: str = "") -> Answer:
    """`path` is added to PYTHONPATH."""
    done, seconds = timed_command(folder, *arguments, "--format", "json", path=path)
    if done.returncode not in (0, 1):
        print(done.stderr[-4000:], file=sys.stderr)
    return Answer(json.loads(done.stdout or '{"rows": []}'), seconds)


def describe(row: dict[str, Any]) -> str:
    change = f"{row['ratio'] - 1:+.2%}" if row["ratio"] else ""
    interval = " to ".join(f"{bound - 1:+.2%}" for bound in row["interval"] or ())
    return f"{row['verdict']:<13}{change:>9}  {interval:<18}  {row['id']}  {row['reason']}".rstrip()
