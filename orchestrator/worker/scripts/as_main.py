"""Runs a script in this process as `python script.py` or `python -m module` would run it."""

import os
import runpy
import sys
import traceback

from orchestrator.worker import user_code


def enter_copy(folder: str, working_tree: str, copy: str) -> None:
    """Changes to `folder`, and points `sys.path` at the project's private copy.

    An editable install puts the user's own working tree there.
    """
    os.chdir(folder)
    os.environ["PWD"] = folder
    sys.path[:] = [_in_copy(each, working_tree, copy) for each in sys.path]


def _in_copy(entry: str, working_tree: str, copy: str) -> str:
    is_in_tree, is_in_copy = (f"{entry}/".startswith(f"{top}/") for top in (working_tree, copy))
    if is_in_tree and not is_in_copy and "-packages" not in entry:  # a venv is not copied
        return copy + entry.removeprefix(working_tree)
    return entry


def run(file: str, arguments: list[str]) -> None:
    """Runs `file`. If that is empty, the first argument names a module to run."""
    if file:
        sys.argv[:] = [file, *arguments]
        sys.path.insert(0, os.path.dirname(file))
        runpy.run_path(file, run_name="__main__")
    else:
        sys.argv[:] = arguments
        sys.path.insert(0, os.getcwd())
        runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)


def place_of_exit(leaving: SystemExit) -> str:
    """Returns `file:line` for the user's line that ended the script, or "" if none did."""
    for frame in reversed(traceback.extract_tb(leaving.__traceback__)):
        if user_code.is_users(frame.filename):
            return f"{user_code.short(frame.filename)}:{frame.lineno}"
    return ""
