"""Runs a timer up to its first call of the callable that it was given, to see how it calls it."""

import contextlib
import gc
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from orchestrator.worker.script_timers.grad_modes import GradModes
from orchestrator.worker.script_timers.timer_call import TimerCall, with_arguments


class FirstCall(NamedTuple):
    function: Callable[[], Any]
    modes: GradModes


class _CutShort(BaseException):
    """Not an Exception, so that a timer which catches its callable's errors lets it through."""


_under_way: list["Rehearsal"] = []


def note_another_timer() -> None:
    """Called as the script enters any timer."""
    if _under_way:
        _under_way[-1].reached_another_timer = not _under_way[-1].first_call
        raise _CutShort


class Rehearsal:
    def __init__(self, call: TimerCall, function: Any) -> None:
        self._call, self._function = call, function
        self._undo = contextlib.ExitStack()
        self.first_call: FirstCall | None = None
        self.reached_another_timer = False

    def run(self) -> Any:
        """Returns the timer's answer, if it came to its end."""
        with self._undo:
            _under_way.append(self)
            self._undo.callback(_under_way.pop)
            if gc.isenabled():  # timers switch it off, and seldom restore it in a `finally`
                self._undo.callback(gc.enable)
            spy, bound = self._watched(self._function), self._call.bound
            if torch := sys.modules.get("torch"):
                self._follow_compile(torch, spy)
            arguments = [spy if each is self._function else each for each in bound.args]
            named = {n: spy if each is self._function else each for n, each in bound.kwargs.items()}
            try:
                return self._call.timer(*arguments, **named)
            except _CutShort:
                return None
            except Exception:
                if not (self.first_call or self.reached_another_timer):
                    raise
                return None  # the timer stumbled over being cut short

    def _stop_at(self, function: Any, arguments: Any, named: Any) -> NoReturn:
        found = FirstCall(with_arguments(function, arguments, named), GradModes.now())
        self.first_call = self.first_call or found
        raise _CutShort

    def _watched(self, function: Any) -> Any:
        """What the timer is to get in place of the function."""
        torch, rehearsal = sys.modules.get("torch"), self
        if torch and isinstance(function, torch.nn.Module):  # `model.eval()` would shed a spy
            hook = function.register_forward_pre_hook(self._stop_at, prepend=True, with_kwargs=True)
            self._undo.callback(hook.remove)
            return function

        class Spy:
            def __call__(self, /, *arguments: Any, **named: Any) -> Any:
                if rehearsal in _under_way:
                    rehearsal._stop_at(function, arguments, named)
                return function(*arguments, **named)  # the timer has kept it

            def __getattr__(self, name: str) -> Any:
                return getattr(function, name)

        return Spy()

    def _follow_compile(self, torch: Any, spy: Any) -> None:
        """If the timer compiles its callable, the compiled one is what it times."""
        real_compile = torch.compile

        def compile_watched(model: Any = None, **options: Any) -> Any:
            if self not in _under_way:
                return real_compile(model, **options)
            # The compiler cannot trace a spy, which a function of the timer's own may call.
            self._undo.enter_context(torch.compiler.set_stance("force_eager"))
            if model is spy:
                return self._watched(real_compile(self._function, **options))
            return real_compile(model, **options)

        torch.compile = compile_watched
        self._undo.callback(setattr, torch, "compile", real_compile)
