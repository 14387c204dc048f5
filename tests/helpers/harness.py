"""Runs the real command in a real subprocess."""

import atexit
import functools
import json
import os
import subprocess
import sys
from pathlib import Path

from helpers.command_server import CommandServer

ROOT = Path(__file__).parents[2]
INPUTS = ROOT / "tests/inputs"
STAND_INS = ROOT / "tests/stand_ins"
COMMAND = [sys.executable, "-m", "orchestrator"]
_TIMEOUT_SECONDS = 600


def environment(**variables):
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": search_path} | {k: str(v) for k, v in variables.items()}


_SERVER_ENVIRONMENT = environment(CUDA_VISIBLE_DEVICES="")


def orchestrator(*arguments, cwd, env=None, expect=0, new_interpreter=False, **options):
    """Returns the finished process, having checked its exit code unless `expect` is None.

    The command is forked from a `CommandServer`. It gets a new interpreter on request, and if it
    has `options` for `subprocess.run`, may see a GPU, or differs in a variable that is read as a
    process starts.
    """
    words, variables = [*map(str, arguments)], environment(**(env or {}))
    starts_alike = _start_up_variables(variables) == _start_up_variables(_SERVER_ENVIRONMENT)
    if new_interpreter or options or not starts_alike:
        options |= {"capture_output": True, "text": True, "timeout": _TIMEOUT_SECONDS}
        done = subprocess.run([*COMMAND, *words], cwd=cwd, env=variables, **options)
    else:
        done = _server().run(words, cwd, variables, _TIMEOUT_SECONDS)
    assert expect is None or done.returncode == expect, done.stdout + done.stderr
    return done


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def _start_up_variables(variables):
    prefixes = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "CUDA_VISIBLE_DEVICES")
    return {name: value for name, value in variables.items() if name.startswith(prefixes)}


@functools.cache
def _server():
    server = CommandServer(_SERVER_ENVIRONMENT)
    atexit.register(server.close)
    return server
