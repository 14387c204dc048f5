"""Finds where a call's time goes among the user's functions, and hashes the Python that it runs."""

import dataclasses
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, SimpleNamespace
from typing import Any

from orchestrator.protocol.details import Details
from orchestrator.worker import clock, devices, reachable, user_code, values
from orchestrator.worker.counters import Counted, function_times
from orchestrator.worker.counters.calls import backward_on_this_thread
from orchestrator.worker.instance import Instance

_MOST_STEPS = 200_000  # each is a call of a trace function, so this bounds what a digest costs
# Three calls give a spread. More are made while they are cheap, and fewer if each is very slow.
_FEWEST_TIMED_CALLS = 3
_MOST_TIMED_CALLS = 9
_SECONDS = 0.03  # after which no more than the fewest are made
_MOST_SECONDS = 1.0  # after which not even those are
_PLAIN = (bool, int, float, str, type(None))
_MOST_PARTS = 64  # of a container of settings; a larger one is data


def count(instance: Instance, calls: Iterator[None]) -> Counted:
    details = Details()
    next(calls)
    if digest := _digest(instance):
        details["digest"] = digest
    return Counted([], details=details | function_times.details(list(_traced_calls(instance))))


def _traced_calls(instance: Instance) -> Iterator[function_times.TracedCall]:
    start = clock.monotonic()
    for made in range(1, _MOST_TIMED_CALLS + 1):
        instance.prelude()
        yield function_times.TracedCall(instance)
        allowed = _MOST_SECONDS if made < _FEWEST_TIMED_CALLS else _SECONDS
        if not instance.runtime.on_any_rank(clock.monotonic() < start + allowed):
            return


def _digest(instance: Instance) -> str | None:
    """Makes a call, and hashes the code that it runs, its settings and its tensors' layouts.

    Returns None for a call of too many steps to follow.
    """
    seen: dict[CodeType, str] = {}
    steps = 0

    def follow(frame: FrameType, event: str, _argument: Any) -> Any:
        nonlocal steps
        if (steps := steps + 1) >= _MOST_STEPS:
            return sys.settrace(None)
        if event == "call" and frame.f_code not in seen:
            is_users = user_code.is_users(frame.f_code.co_filename)
            seen[frame.f_code] = _contents(frame) if is_users else frame.f_code.co_qualname
        return follow

    call, tracer = instance.call, sys.gettrace()
    with backward_on_this_thread():
        sys.settrace(follow)
        try:
            call()
        finally:
            sys.settrace(tracer)
    devices.synchronize()
    layouts = [_layout(each) for each in reachable.numeric(instance.functions).values()]
    if steps >= _MOST_STEPS:
        return None
    return values.short_digest((steps, list(seen.values()), layouts))


def _contents(frame: FrameType) -> str:
    """Describes a function's code and the settings that it reads, without files and lines."""
    code = frame.f_code
    constants = [each for each in code.co_consts if not isinstance(each, CodeType | frozenset)]
    given = dict(frame.f_locals)
    scopes = [frame.f_globals]
    scopes += [
        vars(each) for name in code.co_names if type(each := frame.f_globals.get(name)) is type(sys)
    ]
    read = [scope.get(name) for scope in scopes for name in code.co_names if name in scope]
    settings = [_plain_parts(each, depth=2) for each in (*given.values(), *read)]
    return repr((code.co_code, constants, code.co_names, settings))


def _plain_parts(value: Any, depth: int) -> Any:
    """Returns the numbers and text in a value, since a size or flag is often kept in a dict."""
    if type(value) in _PLAIN:
        return value
    if dataclasses.is_dataclass(type(value)) or type(value) is SimpleNamespace:
        value = getattr(value, "__dict__", None)
    parts = list(value.values()) if type(value) is dict and len(value) <= _MOST_PARTS else value
    if depth and isinstance(parts, list | tuple):
        return [_plain_parts(each, depth - 1) for each in parts[:_MOST_PARTS]]
    return None


def _layout(value: Any) -> str:
    strides = value.stride() if values.is_tensor(value) else value.strides
    return f"{value.dtype}{tuple(value.shape)}{strides}"
