"""Follows calls through the user's functions: who calls what, how often, and for how long."""

import inspect
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median
from types import FrameType
from typing import Any, NamedTuple

from orchestrator.protocol.details import Details, Function
from orchestrator.worker import clock, devices, user_code
from orchestrator.worker.compat import callee_names
from orchestrator.worker.counters.calls import backward_on_this_thread
from orchestrator.worker.instance import Instance
from orchestrator.worker.timers import cpu_waits

# A thread that loses the CPU is away for longer than this, and asking costs several microseconds.
_LONG_STEP_SECONDS = 100e-6
_FEWEST_FOR_SPREAD = 3  # calls, so that two remain once the slowest is left out
# These keep a row small.
_MOST_FUNCTIONS = 64
_LEAST_SHARE = 0.005  # of the call's time, for a library's function to be listed


class _Part(NamedTuple):
    """One of the user's functions as one line calls it, or a library's function that it calls."""

    name: str = ""
    callee: str = ""
    place: str = ""
    caller: str = ""
    called_at: str = ""


_OUTSIDE = _Part()


class TracedCall:
    """Makes one call, and divides its time among the user's functions and those that they call.

    Each moment goes to the user's innermost function, or to the library's function directly under
    it.
    """

    def __init__(self, instance: Instance) -> None:
        self.seconds: dict[_Part, float] = defaultdict(float)
        self.calls: Counter[_Part] = Counter()
        self._stack = [_OUTSIDE]
        call = instance.call
        with backward_on_this_thread():
            self._waited = cpu_waits.so_far(has_one_core=False)
            self._last = clock.perf_counter()
            sys.setprofile(self._note)
            try:
                call()
            finally:
                sys.setprofile(None)
        devices.synchronize()
        self.seconds.pop(_OUTSIDE, None)
        self.total = sum(self.seconds.values())

    def _note(self, frame: FrameType, event: str, argument: Any) -> None:
        now, current = clock.perf_counter(), self._stack[-1]
        step = now - self._last
        if step > _LONG_STEP_SECONDS:
            step = max(step - self._newly_waited(), 0.0)
        self.seconds[current] += step
        if event not in ("call", "c_call"):
            if len(self._stack) > 1:  # a return; the frames around the call were never pushed
                self._stack.pop()
        elif event == "call" and user_code.is_users(frame.f_code.co_filename):
            self._stack.append(part := _users_function(frame, current.name))
            self.calls[part] += 0 if _is_resumed(frame) else 1
        elif current.callee or current is _OUTSIDE:
            self._stack.append(current)
        else:
            callee = callee_names.of_frame(frame) if event == "call" else None
            callee = callee or callee_names.of_builtin(argument)
            self._stack.append(part := _Part(current.name, callee, user_code.place(frame)))
            self.calls[part] += 1
        if clock.perf_counter() - now > _LONG_STEP_SECONDS:
            self._newly_waited()  # a wait in here must not be taken off the next step
        self._last = clock.perf_counter()

    def _newly_waited(self) -> float:
        earlier, self._waited = self._waited, cpu_waits.so_far(has_one_core=False)
        return self._waited - earlier


def _users_function(frame: FrameType, caller: str) -> _Part:
    code = frame.f_code
    place = f"{user_code.short(code.co_filename)}:{code.co_firstlineno}"
    called_at = user_code.place(frame.f_back) if caller else ""
    return _Part(callee_names.of_code(code), "", place, caller, called_at)


def _is_resumed(frame: FrameType) -> bool:
    code = frame.f_code
    return bool(code.co_flags & inspect.CO_GENERATOR) and frame.f_lineno != code.co_firstlineno


def details(traced: Sequence[TracedCall]) -> Details:
    """Returns the functions that take the most time, for a row's details.

    A function is listed with all the lines that call it or with none, so that its calls add up.
    """
    functions = _typical(traced)
    shares: dict[tuple[str, str], float] = defaultdict(float)
    for each in functions:
        shares[each["name"], each["callee"]] += each["share"]
    notable = [key for key in shares if not key[1] or shares[key] >= _LEAST_SHARE]
    listed = set(sorted(notable, key=lambda key: -shares[key])[:_MOST_FUNCTIONS])
    found = Details(functions=[e for e in functions if (e["name"], e["callee"]) in listed])
    if unlisted := [share for key, share in shares.items() if key not in listed]:
        found["unlisted_share"] = max(round(max(unlisted), 4), 1e-4)
    return found


def _typical(traced: Sequence[TracedCall]) -> list[Function]:
    """Returns the median figures of each part that most of the calls had, the slowest first."""
    found = []
    for part in dict.fromkeys(part for each in traced for part in each.seconds):
        seconds = [each.seconds.get(part, 0.0) for each in traced]
        if not (usual := median(seconds)):
            continue
        share = median(
            each.seconds.get(part, 0.0) / each.total if each.total else 0.0 for each in traced
        )
        counts = {each.calls[part] for each in traced}
        function = Function(
            name=part.name,
            callee=part.callee,
            place=part.place,
            share=round(share, 4),
            seconds=float(f"{usual:.3g}"),
            calls=counts.pop() if len(counts) == 1 else None,
        )
        if part.caller:
            function["caller"], function["called_at"] = part.caller, part.called_at
        if len(seconds) >= _FEWEST_FOR_SPREAD:
            function["spread"] = round(_spread(seconds) / usual, 2)
        found.append(function)
    return sorted(found, key=lambda each: -each["share"])


def _spread(seconds: list[float]) -> float:
    """Returns half of the times' range, without the slowest third, since first calls are slow."""
    usual = sorted(seconds)[: len(seconds) - len(seconds) // 3]
    return (usual[-1] - usual[0]) / 2
