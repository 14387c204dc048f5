"""Leaves a script alone if its code names a timer, so that it costs nothing more to run."""

import os
import re
import runpy
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

from orchestrator.worker import user_code
from orchestrator.worker.script_timers.outline import functions_in, nested_code, outline_of

_TIMER = re.compile(
    r"do_bench.*|bench_gpu_time.*|bench_kineto|interleaved_bench.*|benchmarker"
    r"|(blocked|adaptive)_autorange"
)
_MOST_FUNCTIONS = 300  # that are read; a timer lies a few calls from the script


def before_main(prepare: Callable[[CodeType, dict[str, Any]], CodeType]) -> None:
    """Has `prepare` called with the script's code and globals. It returns the code to run."""
    machinery: Any = runpy
    run_code, waiting = machinery._run_code, [prepare]

    def run(code: CodeType, scope: dict[str, Any], *arguments: Any, **named: Any) -> Any:
        if waiting:  # only the script itself, and not what it runs through runpy
            code = waiting.pop()(code, scope)
        return run_code(code, scope, *arguments, **named)

    machinery._run_code = run


def will_call_a_timer(script: CodeType, own_timers: Sequence[str]) -> bool:
    """Whether the script's code, or a helper in a file beside it, names a timer. Nothing is run."""
    names = {name for each in nested_code(script) for name in each.co_names}
    for module in [*names]:
        for folder in (os.path.dirname(script.co_filename), os.getcwd()):
            file = os.path.join(folder, *module.split(".")) + ".py"
            if os.path.isfile(file):
                functions = _functions_in(file)
                for name in names & functions.keys():
                    names |= outline_of(functions[name], functions).uses
    return _has_a_timer(names, own_timers)


def _functions_in(file: str) -> dict[str, CodeType]:
    try:
        with open(file, "rb") as source:
            return functions_in(compile(source.read(), file, "exec", dont_inherit=True))
    except (OSError, SyntaxError, ValueError):  # if the script imports it, that will say so
        return {}


def names_a_timer(code: CodeType, scope: Mapping[str, Any], own_timers: Sequence[str]) -> bool:
    """Whether this code names a timer, itself or through the project's functions in `scope`."""
    pending, seen = [(code, scope)], {id(code)}
    while pending and len(seen) < _MOST_FUNCTIONS:
        code, scope = pending.pop(0)
        names = {name for each in nested_code(code) for name in each.co_names}
        if _has_a_timer(names, own_timers):
            return True
        for function in _functions(names, scope):
            if id(function.__code__) not in seen:
                seen.add(id(function.__code__))
                pending.append((function.__code__, function.__globals__))
    return False


def _has_a_timer(names: set[str], own_timers: Sequence[str]) -> bool:
    if any(map(_TIMER.fullmatch, names)) or names & {e.rpartition(".")[2] for e in own_timers}:
        return True
    # torch's, since the standard library has a `timeit` too.
    return {"timeit", "Timer"} <= names and any("benchmark" in each for each in names)


def _functions(names: set[str], scope: Mapping[str, Any]) -> Iterator[FunctionType]:
    """Yields the project's functions that these names stand for, in `scope` or its modules."""
    values = [scope[name] for name in names if name in scope]
    for module in [each for each in values if type(each) is ModuleType]:
        values += [vars(module)[name] for name in names if name in vars(module)]
    for value in values:
        while type(value) is FunctionType:
            file = value.__code__.co_filename
            # A tuner's calls of a timer are its own.
            if user_code.is_projects(file) and "autotun" not in str(value.__module__):
                yield value
            value = vars(value).get("__wrapped__")
