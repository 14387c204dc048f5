"""The methods of `torch.utils.benchmark.Timer`, which answer with a `Measurement` in seconds."""

import ast
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from orchestrator.worker.compat.private import lookup
from orchestrator.worker.script_timers import timer_internals
from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.script_timers.timer_call import TimerCall

_WALL_CLOCKS = (time.perf_counter, time.monotonic, time.time)


def measure(call: TimerCall) -> Any:
    """Stands in for `timeit`, `blocked_autorange` and `adaptive_autorange`."""
    if not (parts := timer_internals.parts_of(call.given["self"])):
        return call.run_real_timer()
    task, scope, module = parts.task, dict(parts.scope), sys.modules[call.timer.__module__]
    exec(task.setup, scope)
    named = {name: getattr(task, name) for name in ("sub_label", "description", "env")}
    named = {name: value for name, value in named.items() if value is not None}
    if task.num_threads != 1:
        named["num_threads"] = task.num_threads
    function = _as_function(task.stmt, scope)
    timed = Timed(function, timer="wall", name=task.label or task.stmt, named=named)
    if parts.clock not in (lookup(module, "timer"), *_WALL_CLOCKS):  # so its unit is not known
        return call.real_answer(timed)

    samples, number = call.seconds(timed), call.given.get("number", 1)
    if "number" in call.parameters:  # `timeit` reads the clock once, around all its calls
        samples = [statistics.fmean(samples) * number]
    if callback := call.given.get("callback"):
        for each in samples:
            callback(number, each)
    return lookup(module, "common.Measurement")(number, samples, task)


def _as_function(statement: str, scope: dict[str, Any]) -> Callable[[], Any]:
    """Turns a Timer's statement into a function, which returns its value if it is an expression.

    The variables that it uses go into its closure, where the checks look for its tensors.
    """
    body = ast.parse(statement).body or [ast.Pass()]
    nodes = [node for each in body for node in ast.walk(each)]
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    used = sorted((names & scope.keys()) - declared)
    if len(body) == 1 and isinstance(body[0], ast.Expr):
        body = [ast.Return(body[0].value)]
    tree: Any = ast.parse(
        f"def close({', '.join(used)}):\n def statement(): pass\n return statement"
    )
    inner_function = tree.body[0].body[0]
    inner_function.body = [ast.Nonlocal(used), *body] if used else body
    made: dict[str, Any] = {}
    exec(compile(ast.fix_missing_locations(tree), "<stmt>", "exec"), scope, made)
    function: Callable[[], Any] = made["close"](*(scope[name] for name in used))
    return function
