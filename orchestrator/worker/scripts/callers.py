"""Tells an autotuner's call of a timer from a script's, and finds the script's own files."""

import functools
import os
import sys
from types import FrameType, ModuleType

from orchestrator.worker import user_code

_TUNERS = ("autotun", "/_inductor/")  # in the path of code whose calls of a timer are its own
_TUNER_MODULES = {"autotune", "autotuner", "autotuning"}  # the same, in the project itself
_FOLDERS_OF_SCRIPTS = ("bench", "perf", "test", "example")  # how their names begin


def is_in_a_tuner(frame: FrameType | None) -> bool:
    return any(
        _is_a_tuner(each.f_code.co_filename, each.f_globals.get("__name__", ""))
        for each in user_code.stack(frame)
    )


def own_files(frame: FrameType | None, project: str) -> tuple[str, ...]:
    """Returns the project's files on the stack, and those loaded from a folder of benchmarks."""
    on_stack = (each.f_code.co_filename for each in user_code.stack(frame))
    files = {file for file in on_stack if user_code.is_projects(file)}
    return tuple(sorted(files | _in_folders_of_scripts(project, len(sys.modules))))


@functools.lru_cache(maxsize=1)  # each row asks, and most import nothing new
def _in_folders_of_scripts(project: str, _module_count: int) -> set[str]:
    folders = tuple(project + os.sep + name for name in _FOLDERS_OF_SCRIPTS)
    modules = (each for each in list(sys.modules.values()) if type(each) is ModuleType)
    files = (vars(module).get("__file__") for module in modules)
    return {file for file in files if isinstance(file, str) and file.startswith(folders)}


def _is_a_tuner(file: str, module: str) -> bool:
    if not user_code.is_projects(file):
        path = user_code.installed_path(file) or file
        return any(sign in f"/{path}" for sign in _TUNERS)
    package, *inner = module.split(".")  # benchmarks.autotune would time a tuner, and not be one
    return "bench" not in package and not _TUNER_MODULES.isdisjoint(inner)
