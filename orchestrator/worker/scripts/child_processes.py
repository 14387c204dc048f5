"""Notices a call of a timer in a process that the script has started. It cannot be a row."""

import os
import sys
from typing import Any

from orchestrator.worker import script_timers, user_code
from orchestrator.worker.loading import imports
from orchestrator.worker.scripts import callers

_RECORD, _TIMERS = "ORCHESTRATOR_CHILD_TIMERS", "ORCHESTRATOR_OWN_TIMERS"


def watch_children(record: str, own_timers: tuple[str, ...]) -> None:
    """A fork has the worker's stand-ins already. Other children get theirs from child_site."""
    site = os.path.join(os.path.dirname(__file__), "child_site")
    search_path = filter(None, [site, os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(search_path)
    os.environ["ORCHESTRATOR_SCRIPT_PYTHON"] = sys.executable
    os.environ[_RECORD], os.environ[_TIMERS] = record, " ".join(own_timers)


def watch_this_child() -> None:
    imports.watch(os.getcwd())
    script_timers.install(_Bystander(), os.environ.get(_TIMERS, "").split())


def note_call() -> None:
    with open(os.environ[_RECORD], "ab") as record:
        record.write(os.fsencode(f"{user_code.place(sys._getframe())}\n"))


def calls_so_far() -> tuple[str, ...]:
    """The place of each."""
    with open(os.environ[_RECORD], "a+b") as record:
        record.seek(0)
        return tuple(dict.fromkeys(os.fsdecode(record.read()).splitlines()))


class _Bystander:
    """Leaves every timer to do its own work."""

    def is_scripts_call(self) -> bool:
        if not callers.is_in_a_tuner(sys._getframe()):
            note_call()
        return False

    def samples_of(self, timed: Any) -> list[float]:
        raise AssertionError("no call is the script's")

    def run_point(self, function: Any, benchmark: Any, given: dict[str, Any]) -> Any:
        return function(**given)
