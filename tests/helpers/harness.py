"""Runs the real command in a real subprocess."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
INPUTS = ROOT / "tests/inputs"
STAND_INS = ROOT / "tests/stand_ins"
COMMAND = [sys.executable, "-m", "orchestrator"]


def environment(**variables):
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": search_path} | {k: str(v) for k, v in variables.items()}


def orchestrator(*arguments, cwd, env=None, expect=0, **options):
    """Returns the finished process, having checked its exit code unless `expect` is None."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=environment(**(env or {})),
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    assert expect is None or done.returncode == expect, done.stdout + done.stderr
    return done


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]
