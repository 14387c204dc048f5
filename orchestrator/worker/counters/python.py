"""Where a call's time goes among the user's functions, and a digest of the Python that it runs."""

import dataclasses
import hashlib
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from types import CodeType, FrameType, SimpleNamespace
from typing import Any

from orchestrator.protocol.details import Details, Function
from orchestrator.worker import clock, devices, reachable, user_code, values
from orchestrator.worker.counters import Counted
from orchestrator.worker.counters.calls import backward_on_this_thread
from orchestrator.worker.instance import Instance

_MOST_STEPS, _MOST_FUNCTIONS, _LEAST_SHARE = 200_000, 12, 0.01
_MOST_TIMED_CALLS, _SECONDS = 9, 0.01
_PLAIN, _MOST_PARTS = (bool, int, float, str, type(None)), 64


def count(instance: Instance, calls: Iterator[None]) -> Counted:
    details = Details()
    next(calls)
    if digest := _digest(instance):
        details["digest"] = digest
    shares, deadline = [], clock.monotonic() + _SECONDS
    for _ in itertools.islice(calls, _MOST_TIMED_CALLS):
        shares.append(_Profile().shares(instance))
        if not instance.runtime.on_any_rank(clock.monotonic() < deadline):
            break
    typical = {key: median(each.get(key, 0.0) for each in shares) for key in shares[-1]}
    largest = sorted(typical, key=lambda key: -typical[key])[:_MOST_FUNCTIONS]
    details["functions"] = [
        Function(name=key[0], callee=key[1], place=key[2], share=round(typical[key], 3))
        for key in largest
        if typical[key] >= _LEAST_SHARE
    ]
    return Counted([], details=details)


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


class _Profile:
    """Gives each moment to the user's innermost function, and the library's function under it."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[str, str, str], float] = defaultdict(float)
        self._stack = [("", "", "")]
        self._last = 0.0

    def shares(self, instance: Instance) -> dict[tuple[str, str, str], float]:
        call = instance.call
        with backward_on_this_thread():
            self._last = clock.perf_counter()
            sys.setprofile(self._note)
            try:
                call()
            finally:
                sys.setprofile(None)
        devices.synchronize()
        own = {key: seconds for key, seconds in self._seconds.items() if key[0]}
        total = sum(own.values())
        return {key: seconds / total for key, seconds in own.items()} if total else {}

    def _note(self, frame: FrameType, event: str, argument: Any) -> None:
        current = self._stack[-1]
        self._seconds[current] += clock.perf_counter() - self._last
        code = frame.f_code
        if event not in ("call", "c_call"):
            del self._stack[max(len(self._stack) - 1, 1) :]
        elif event == "call" and user_code.is_users(code.co_filename):
            place = f"{user_code.short(code.co_filename)}:{code.co_firstlineno}"
            self._stack.append((code.co_name, "", place))
        elif current[1] or not current[0]:
            self._stack.append(current)
        else:
            name = code.co_qualname if event == "call" else argument.__qualname__
            self._stack.append((current[0], _readable(name), user_code.place(frame)))
        self._last = clock.perf_counter()


def _readable(name: str) -> str:
    if name.startswith("KernelInterface.__getitem__"):
        return "a Triton launch"
    if name.startswith(("DisableContext.", "_disable_dynamo.", "_TorchDynamoContext.")):
        return "compiled code"
    return name.replace("_VariableFunctionsClass.", "torch.").replace("TensorBase.", "Tensor.")
