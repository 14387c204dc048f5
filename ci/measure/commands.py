"""Runs the real command, and bare scripts to set beside it."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ci.measure.planting import timed_command
from orchestrator import store
from orchestrator.hardware import machine
from orchestrator.process import environment
from orchestrator.protocol.row import Row


class Run(NamedTuple):
    rows: list[Row]
    seconds: float


def run(source: str, *arguments: str) -> Run:
    """Measures a suite of one file."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "benchgroups").mkdir()
        Path(folder, "benchgroups/only.py").write_text(source)
        done, seconds = timed_command(Path(folder), *arguments)
        if done.returncode:
            sys.exit(done.stderr)
        return Run(store.latest_run(Path(folder, "results.jsonl")), seconds)


def bare_seconds(source: str, gpus: tuple[str, ...] = ()) -> float:
    """From spawn to the script's last line, with a worker's core, threads and empty caches."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(f"{source}\nimport time\nprint(time.monotonic())")
        variables = environment.for_worker(1, Path(folder, "caches"), list(gpus), False)
        usual = os.sched_getaffinity(0)
        os.sched_setaffinity(0, machine.cpus_by_preference()[:1])
        start = time.monotonic()
        printed = subprocess.check_output([sys.executable, script], env=variables)
        os.sched_setaffinity(0, usual)
    return float(printed.split()[-1]) - start
