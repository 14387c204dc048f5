"""Notices a call of a timer in a process that the script has started. It cannot be a row."""

import os
import sys
from typing import Any

from orchestrator.worker import script_timers, user_code
from orchestrator.worker.loading import imports
from orchestrator.worker.scripts import callers

_RECORD_VARIABLE, _TIMERS_VARIABLE = "ORCHESTRATOR_CHILD_TIMERS", "ORCHESTRATOR_OWN_TIMERS"


def watch_children(record: str, own_timers: tuple[str, ...]) -> None:
    """Has each Python process that the script starts write its calls of a timer to `record`.

    A fork has the worker's stand-ins already. Other children get theirs from child_site.
    """
    site = os.path.join(os.path.dirname(__file__), "child_site")
    search_path = filter(None, [site, os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(search_path)
    os.environ["ORCHESTRATOR_SCRIPT_PYTHON"] = sys.executable
    os.environ[_RECORD_VARIABLE], os.environ[_TIMERS_VARIABLE] = record, " ".join(own_timers)


def watch_this_child() -> None:
    imports.watch(os.getcwd())
    script_timers.install(_ChildRecipient(), os.environ.get(_TIMERS_VARIABLE, "").split())


def note_call() -> None:
    with open(os.environ[_RECORD_VARIABLE], "ab") as record:
        record.write(os.fsencode(f"{user_code.place(sys._getframe())}\n"))


def calls_so_far() -> tuple[str, ...]:
    """Returns each place at which a child has called a timer."""
    with open(os.environ[_RECORD_VARIABLE], "a+b") as record:
        record.seek(0)
        return tuple(dict.fromkeys(os.fsdecode(record.read()).splitlines()))


class _ChildRecipient:
    """Records each call of a timer, and leaves it to the real timer."""

    def is_scripts_call(self) -> bool:
        if not callers.is_in_a_tuner(sys._getframe()):
            note_call()
        return False

    def samples_of(self, timed: Any) -> list[float]:
        raise AssertionError("no call is the script's")

    def run_point(self, function: Any, benchmark: Any, given: dict[str, Any]) -> Any:
        return function(**given)
