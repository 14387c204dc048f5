"""Runs the real command of this checkout, and says what it answered and what it cost."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[3]
COMMAND = (sys.executable, "-m", "orchestrator")


def variables(path: str = "") -> dict[str, str]:
    """The environment in which COMMAND finds this checkout from any folder, and `path` too."""
    search_path = os.pathsep.join(filter(None, [str(ROOT), path, os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": search_path}


def timed(
    folder: Path, *arguments: str, path: str = ""
) -> tuple[subprocess.CompletedProcess[str], float]:
    start = time.monotonic()
    done = subprocess.run(
        [*COMMAND, *arguments], cwd=folder, env=variables(path), capture_output=True, text=True
    )
    return done, time.monotonic() - start


class Answer(NamedTuple):
    document: dict[str, Any]
    seconds: float


def answer(folder: Path, *arguments: str) -> Answer:
    """What the command prints under `--format json`."""
    done, seconds = timed(folder, *arguments, "--format", "json")
    if done.returncode not in (0, 1):
        print(done.stderr[-4000:], file=sys.stderr)
    return Answer(json.loads(done.stdout or '{"rows": []}'), seconds)


def describe(row: dict[str, Any]) -> str:
    change = f"{row['ratio'] - 1:+.2%}" if row["ratio"] else ""
    interval = " to ".join(f"{bound - 1:+.2%}" for bound in row["interval"] or ())
    return f"{row['verdict']:<13}{change:>9}  {interval:<18}  {row['id']}  {row['reason']}".rstrip()


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def cost_of(*arguments: str | Path) -> Cost:
    command = [*COMMAND, *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = time.perf_counter() - started
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
