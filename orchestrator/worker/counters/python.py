"""Where a call's time goes among the user's functions, and a digest of the Python that it runs."""

import dataclasses
import hashlib
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, SimpleNamespace
from typing import Any

from orchestrator.protocol.details import Details
from orchestrator.worker import clock, devices, reachable, user_code, values
from orchestrator.worker.counters import Counted, function_times
from orchestrator.worker.counters.calls import backward_on_this_thread
from orchestrator.worker.instance import Instance

_MOST_STEPS = 200_000
# Three calls give a spread. More are made while they are cheap, and fewer if each is very slow.
_FEWEST_TIMED_CALLS, _MOST_TIMED_CALLS, _SECONDS, _MOST_SECONDS = 3, 9, 0.03, 1.0
_PLAIN, _MOST_PARTS = (bool, int, float, str, type(None)), 64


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
    """None for a call of too many steps to follow."""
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
    text = repr((steps, list(seen.values()), layouts))
    return hashlib.sha256(text.encode()).hexdigest()[:16] if steps < _MOST_STEPS else None


def _contents(frame: FrameType) -> str:
    """Without names of files, line numbers and comments."""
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
    """A size or a flag is often kept in a dict or an object of settings."""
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
