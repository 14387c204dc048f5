"""Runs the functions of a file in one process that is set up as a worker with no GPU is.

Triton decides on import whether it interprets, and the stand-ins patch torch for good, so none of
this can happen in the process of the tests.
"""

import ast
import json
import os
import subprocess
import sys
import traceback
from pathlib import Path

from helpers.harness import INPUTS, ROOT, environment

FOLDER = INPUTS / "no_gpu_cases"


def names(file):
    tree = ast.parse((FOLDER / file).read_text())
    functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    return [name.removeprefix("case_") for name in functions if name.startswith("case_")]


def outcomes(file, cache, target="sm_90", interprets=False):
    """For each `case_` function of the file, None if it passed, or else its traceback."""
    variables = {"TRITON_INTERPRET": 1} if interprets else {}
    done = subprocess.run(
        [sys.executable, "-m", __name__, FOLDER / file, target],
        env=environment(TRITON_CACHE_DIR=cache, CUDA_VISIBLE_DEVICES="", **variables),
        cwd=ROOT / "tests",
        capture_output=True,
        text=True,
        timeout=600,
    )
    if done.returncode:
        return dict.fromkeys(names(file), f"exit code {done.returncode}\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main(file, target):
    from orchestrator.worker import no_gpu
    from orchestrator.worker.checks import interpreter
    from orchestrator.worker.loading import imports
    from orchestrator.worker.shortcuts import paused_collection

    paused_collection.install()
    imports.watch(str(FOLDER))
    no_gpu.watch(target)
    if "TRITON_INTERPRET" in os.environ:
        interpreter.watch()
    sys.path.insert(0, str(FOLDER))
    found = {}
    for name, function in list(vars(__import__(Path(file).stem)).items()):
        if name.startswith("case_"):
            try:
                found[name.removeprefix("case_")] = function()
            except BaseException:
                found[name.removeprefix("case_")] = traceback.format_exc()
    print(json.dumps(found), flush=True)
    os._exit(0)  # as a worker does, since torch takes a while to unload


if __name__ == "__main__":
    main(*sys.argv[1:])
