"""What the parts share. A job has a folder of its own, and prints each result as it comes."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from ci.measure.shared import commands


class Outcome(NamedTuple):
    exit_code: int
    rows: list[dict[str, Any]]
    seconds: float


class Job:
    def __init__(self, name: str, folder: Path, logs: Path | None) -> None:
        self.name, self.folder, self._logs = name, folder, logs
        self.misses = 0

    def report(self, is_met: bool, text: str) -> None:
        self.misses += not is_met
        print(f"{'ok  ' if is_met else 'MISS'} {self.name}: {text}", flush=True)

    def check_out(self, clone: Path, *revisions: str) -> list[str]:
        """Checks out the last of them, and returns their hashes."""
        hashes = subprocess.check_output(["git", "rev-parse", *revisions], cwd=clone, text=True)
        if not (self.folder / ".git").exists():
            subprocess.run(["git", "clone", "-qns", clone, self.folder], check=True)
        subprocess.run(["git", "checkout", "-q", hashes.split()[-1]], cwd=self.folder, check=True)
        return hashes.split()

    def orchestrator(self, *arguments: str) -> Outcome:
        done, seconds = commands.timed(
            self.folder, *arguments, "--format", "json", path=self._own_path()
        )
        if self._logs:
            with (self._logs / f"{self.name}.log").open("a") as log:
                log.write(done.stderr + done.stdout)
        if done.returncode not in (0, 1):
            print(f"{self.name}: {done.stderr[-2000:]}", flush=True)
        return Outcome(done.returncode, json.loads(done.stdout or "{}").get("rows", []), seconds)

    def alone(self, script: str) -> tuple[str, float]:
        """Its output and its seconds, with an empty cache of kernels as in a comparison."""
        with tempfile.TemporaryDirectory() as cache:
            path = os.pathsep.join(filter(None, [self._own_path(), os.environ.get("PYTHONPATH")]))
            variables = os.environ | {"TRITON_CACHE_DIR": cache, "PYTHONPATH": path}
            command, start = [sys.executable, *shlex.split(script)], time.monotonic()
            done = subprocess.run(
                command, cwd=self.folder, env=variables, capture_output=True, text=True
            )
        if done.returncode:
            self.report(False, f"it fails alone: {(done.stdout + done.stderr)[-1000:]}")
        return done.stdout, time.monotonic() - start

    def _own_path(self) -> str:
        """Where an editable install would lead."""
        return str(self.folder / "src" if (self.folder / "src").is_dir() else self.folder)
