"""Finds the timers in each module as it is imported, and puts their stand-ins in their place."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any

from orchestrator.worker import user_code
from orchestrator.worker.script_timers import dry_run, table
from orchestrator.worker.script_timers.recipient import Recipient
from orchestrator.worker.script_timers.stand_ins import unknown
from orchestrator.worker.script_timers.table import StandIn
from orchestrator.worker.script_timers.timer_call import TimerCall

_ANY_ARGUMENTS = inspect.signature(lambda *arguments, **named: None)


class Replacer:
    """Replaces libraries' timers, copies of them, and those in the `timers` setting."""

    def __init__(self, recipient: Recipient, own_timers: Sequence[str]) -> None:
        self._recipient, self._own_timers = recipient, own_timers
        self._gave_a_row: dict[str, bool] = {}  # for each of `own_timers` that has been called
        self._wrappers: list[Any] = []

    def check_own_timers(self) -> None:
        """Refuses a timer in the setting whose calls all gave no row. Call it after the script."""
        if idle := [name for name, gave_a_row in self._gave_a_row.items() if not gave_a_row]:
            from orchestrator.worker.refusal import Refusal  # a script's children need none

            raise Refusal(
                f"the script called {idle[0]}, which the timers setting names, but no call gave a "
                "row. A timer must be given a callable as one of its arguments, and must call it."
            )

    def replace_in(self, module: Any) -> None:
        if not issubclass(type(module), ModuleType):
            return
        members = object.__getattribute__(module, "__dict__")  # a lazy module stays unloaded
        name, file = members.get("__name__", ""), str(members.get("__file__") or "<built in>")
        for path, stand_in in table.LIBRARY_TIMERS.get(name, {}).items():
            self._replace(module, path, stand_in)
        if user_code.is_users(file) and any(map(table.COPIED_NAMES.fullmatch, map(str, members))):
            for path, stand_in in table.copies_among(_own_functions(members)).items():
                self._replace(module, path, stand_in)
        for setting, path in self.own_timers_in(name, file):
            self._replace(module, path, unknown.timer, setting)

    def own_timers_in(self, module: str, file: str) -> list[tuple[str, str]]:
        """Returns each name in the setting that may lie in this module, with its path inside it.

        A project's file answers to its path too, since `benchmarks/utils.py` is just `utils` to the
        scripts beside it.
        """
        if not self._own_timers:
            return []
        names = {module}
        if user_code.is_projects(file):
            parts = file.removesuffix(".py").removesuffix("/__init__").split(os.sep)
            names |= {".".join(parts[start:]) for start in range(len(parts))}
        return [
            (setting, setting.removeprefix(f"{name}."))
            for setting in self._own_timers
            for name in names
            if setting.startswith(f"{name}.") or (name == "__main__" and "." not in setting)
        ]

    def _replace(self, module: Any, path: str, stand_in: StandIn, setting: str = "") -> None:
        *owners, name = path.split(".")
        owner = module
        for step in owners:
            owner = inspect.getattr_static(owner, step, None)
        # Only a name in the setting may be inherited. The table lists each class that defines one.
        if not setting and name not in getattr(owner, "__dict__", ()):
            return
        found = inspect.getattr_static(owner, name, None)
        if isinstance(found, staticmethod | classmethod):
            setattr(owner, name, type(found)(self.wrap(found.__func__, stand_in, setting)))
        elif callable(found) and not isinstance(found, type):
            setattr(owner, name, replacement := self.wrap(found, stand_in, setting))
            if setting and type(owner) is ModuleType:
                _rebind(found, replacement)

    def wrap(self, timer: Callable[..., Any], stand_in: StandIn, setting: str = "") -> Any:
        """Returns a function that gives the script's calls to `stand_in`, and others to `timer`.

        `setting` is the name in the `timers` setting that asked for it, if any.
        """
        if any(timer is each for each in self._wrappers):
            return timer

        @functools.wraps(timer)
        def wrapper(*arguments: Any, **named: Any) -> Any:
            if not self._recipient.is_scripts_call():
                return timer(*arguments, **named)
            dry_run.note_another_timer()
            try:
                bound, chosen = inspect.signature(timer).bind(*arguments, **named), stand_in
            except (TypeError, ValueError):  # the call is wrong, or the signature does not tell
                bound, chosen = _ANY_ARGUMENTS.bind(*arguments, **named), unknown.timer
            answer = chosen(call := TimerCall(self._recipient, timer, bound))
            if setting:
                self._gave_a_row[setting] = self._gave_a_row.get(setting, False) or call.gave_a_row
            return answer

        self._wrappers.append(wrapper)
        return wrapper


def _own_functions(members: dict[str, Any]) -> dict[str, Any]:
    """Returns the code of each function that a module defines itself, under any decorators."""
    plain = {n: inspect.unwrap(v) for n, v in list(members.items()) if type(v) is FunctionType}
    return {
        name: value.__code__
        for name, value in plain.items()
        if type(value) is FunctionType and value.__globals__ is members
    }


def _rebind(timer: Any, replacement: Any) -> None:
    """Replaces a timer in every module that has already imported it by name."""
    for module in list(sys.modules.values()):
        if type(module) is ModuleType:
            for name in [name for name, value in vars(module).items() if value is timer]:
                setattr(module, name, replacement)
