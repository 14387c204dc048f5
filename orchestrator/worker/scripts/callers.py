"""Whose code has called a timer: a tuner's, or a script's, and which files make up that script."""

import functools
import os
import sys
from types import FrameType

from orchestrator.worker import user_code

_TUNERS = ("autotun", "/_inductor/")  # in the path of code whose calls of a timer are its own
_TUNER_MODULES = {"autotune", "autotuner", "autotuning"}  # the same, in the project itself
_FOLDERS_OF_SCRIPTS = ("bench", "perf", "test", "example")


def is_in_a_tuner(frame: FrameType | None) -> bool:
    return any(
        _is_a_tuner(each.f_code.co_filename, each.f_globals.get("__name__", ""))
        for each in user_code.stack(frame)
    )


def own_files(frame: FrameType | None, project: str) -> tuple[str, ...]:
    """Those on the stack, and the modules that were loaded from a folder of benchmarks."""
    on_stack = (each.f_code.co_filename for each in user_code.stack(frame))
    files = {file for file in on_stack if is_projects(file)}
    return tuple(sorted(files | _in_folders_of_scripts(project, len(sys.modules))))


def is_projects(file: str) -> bool:
    return user_code.is_users(file) and "-packages/" not in file


@functools.lru_cache(maxsize=1)  # each row asks, and most import nothing new
def _in_folders_of_scripts(project: str, _module_count: int) -> set[str]:
    files = (
        getattr(each, "__dict__", {}).get("__file__")
        for each in list(sys.modules.values())
        if type(each) is type(sys)
    )
    inside = (each for each in files if isinstance(each, str) and each.startswith(project + os.sep))
    return {
        file
        for file in inside
        if file.removeprefix(project + os.sep).startswith(_FOLDERS_OF_SCRIPTS)
    }


def _is_a_tuner(file: str, module: str) -> bool:
    if not is_projects(file):
        return any(sign in file.rpartition("-packages")[2] for sign in _TUNERS)
    package, *inner = module.split(".")  # benchmarks.autotune would time a tuner, and not be one
    return "bench" not in package and not _TUNER_MODULES.isdisjoint(inner)
