"""A timer of which we know only that it takes a callable, such as one in the `timers` setting.

Only the timer knows what it passes to the callable, and what form its answer has. So it runs twice.
The first run is cut short where it would first call the callable, which shows the row's arguments.
The second comes after the row is measured, and answers the script.
"""

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from orchestrator.worker.script_timers.grad_modes import GradModes
from orchestrator.worker.script_timers.stand_ins import options
from orchestrator.worker.script_timers.timer_call import TimerCall, with_arguments


class _FirstCall(NamedTuple):
    function: Callable[[], Any]
    modes: GradModes


class _CutShort(BaseException):
    """Not an Exception, so that a timer which catches its callable's errors lets it through."""


class _Rehearsal:
    def __init__(self) -> None:
        self.first_call: _FirstCall | None = None
        self.reached_another_timer = False

    def stop_at(self, function: Any, arguments: Any, named: Any) -> NoReturn:
        found = _FirstCall(with_arguments(function, arguments, named), GradModes.now())
        self.first_call = self.first_call or found
        raise _CutShort


_rehearsals: list[_Rehearsal] = []  # the one that is under way, if any


def timer(call: TimerCall) -> Any:
    candidates = [*call.bound.args, *call.bound.kwargs.values()]
    if next(iter(call.parameters), "") in ("self", "cls"):
        del candidates[0]
    if (function := next(filter(callable, candidates), None)) is None:
        return call.run_real_timer()

    rehearsal, modes = _Rehearsal(), GradModes.now()
    answer = _rehearse(call, function, rehearsal)
    if rehearsal.reached_another_timer:
        call.gave_a_row = True  # it wraps that timer, whose call is the row
        return call.run_real_timer()
    if not (first := rehearsal.first_call):
        return answer

    def run_real_timer() -> Any:
        with modes.restored():
            return call.run_real_timer()

    with first.modes.restored():
        return call.real_answer(options.timed(call, first.function), run_real_timer)


def note_another_timer() -> None:
    """Called as the script enters any timer."""
    if _rehearsals:
        _rehearsals[-1].reached_another_timer = not _rehearsals[-1].first_call
        raise _CutShort


def _rehearse(call: TimerCall, function: Any, rehearsal: _Rehearsal) -> Any:
    """Returns the timer's answer, if it came to its end."""
    was_collecting = gc.isenabled()  # timers switch it off, and seldom restore it in a `finally`
    _rehearsals.append(rehearsal)
    try:
        with _watched(function, rehearsal) as spy:
            arguments = [spy if each is function else each for each in call.bound.args]
            named = {n: spy if each is function else each for n, each in call.bound.kwargs.items()}
            return call.timer(*arguments, **named)
    except _CutShort:
        return None
    except Exception:
        if not (rehearsal.first_call or rehearsal.reached_another_timer):
            raise
        return None  # the timer stumbled over being cut short
    finally:
        _rehearsals.pop()
        if was_collecting:
            gc.enable()


@contextlib.contextmanager
def _watched(function: Any, rehearsal: _Rehearsal) -> Iterator[Any]:
    """Gives what the timer is to get in place of the function."""
    torch = sys.modules.get("torch")
    if torch and isinstance(function, torch.nn.Module):  # `model.eval()` would shed a spy
        with function.register_forward_pre_hook(rehearsal.stop_at, prepend=True, with_kwargs=True):
            yield function
    else:
        yield _spy(function, rehearsal)


def _spy(function: Any, rehearsal: _Rehearsal) -> Any:
    class Spy:
        def __call__(self, /, *arguments: Any, **named: Any) -> NoReturn:
            rehearsal.stop_at(function, arguments, named)

        def __getattr__(self, name: str) -> Any:
            return getattr(function, name)

    return Spy()
