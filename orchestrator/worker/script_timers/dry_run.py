"""Runs a timer up to its first call of the callable that it was given, to see how it calls it."""

import contextlib
import gc
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from orchestrator.worker.script_timers.grad_modes import GradModes
from orchestrator.worker.script_timers.timer_call import TimerCall, with_arguments


class FirstCall(NamedTuple):
    """A timer's first call of its callable, with the arguments bound, and torch's modes then."""

    function: Callable[[], Any]
    modes: GradModes


class _Interrupt(BaseException):
    """Ends a dry run. It is no Exception, so a timer that catches errors lets it through."""


_active: list["DryRun"] = []


def note_another_timer() -> None:
    """Ends the dry run that is under way, if any, since its timer has called another timer."""
    if _active:
        _active[-1].stop_at_another_timer()


class DryRun:
    """Runs a timer with a spy in place of `function`, until it calls that or another timer."""

    def __init__(self, call: TimerCall, function: Any) -> None:
        self._call, self._function = call, function
        self._undo = contextlib.ExitStack()
        self.first_call: FirstCall | None = None
        self.reached_another_timer = False

    def run(self) -> Any:
        """Returns the timer's answer if it ran to its end, or None if it was interrupted."""
        with self._undo:
            _active.append(self)
            self._undo.callback(_active.pop)
            if gc.isenabled():  # timers switch it off, and seldom restore it in a `finally`
                self._undo.callback(gc.enable)
            spy, bound = self._watched(self._function), self._call.bound
            if torch := sys.modules.get("torch"):
                self._follow_compile(torch, spy)
            arguments = [spy if each is self._function else each for each in bound.args]
            named = {n: spy if each is self._function else each for n, each in bound.kwargs.items()}
            try:
                return self._call.timer(*arguments, **named)
            except _Interrupt:
                return None
            except Exception:
                if not (self.first_call or self.reached_another_timer):
                    raise
                return None  # the timer stumbled over being cut short

    def stop_at_another_timer(self) -> NoReturn:
        self.reached_another_timer = not self.first_call
        raise _Interrupt

    def _stop_at(self, function: Any, arguments: Any, named: Any) -> NoReturn:
        found = FirstCall(with_arguments(function, arguments, named), GradModes.now())
        self.first_call = self.first_call or found
        raise _Interrupt

    def _watched(self, function: Any) -> Any:
        """Returns what the timer gets in place of the function, whose call ends the dry run."""
        torch, dry_run = sys.modules.get("torch"), self
        if torch and isinstance(function, torch.nn.Module):  # `model.eval()` would shed a spy
            hook = function.register_forward_pre_hook(self._stop_at, prepend=True, with_kwargs=True)
            self._undo.callback(hook.remove)
            return function

        class Spy:
            def __call__(self, /, *arguments: Any, **named: Any) -> Any:
                if dry_run in _active:
                    dry_run._stop_at(function, arguments, named)
                return function(*arguments, **named)  # the timer has kept it

            def __getattr__(self, name: str) -> Any:
                return getattr(function, name)

        return Spy()

    def _follow_compile(self, torch: Any, spy: Any) -> None:
        """Watches torch.compile too, since a timer that compiles its callable times the result."""
        real_compile = torch.compile

        def compile_watched(model: Any = None, **options: Any) -> Any:
            if self not in _active:
                return real_compile(model, **options)
            # The compiler cannot trace a spy, which a function of the timer's own may call.
            self._undo.enter_context(torch.compiler.set_stance("force_eager"))
            if model is spy:
                return self._watched(real_compile(self._function, **options))
            return real_compile(model, **options)

        torch.compile = compile_watched
        self._undo.callback(setattr, torch, "compile", real_compile)
