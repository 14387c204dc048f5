"""Checks many calls on the same inputs. On a GPU, a race between programs shows only in some."""

from orchestrator.protocol.comparisons import Check
from orchestrator.worker import devices
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.instance import Instance

_CALLS = 12  # a race that shows in a third of the calls is then missed once in a hundred runs


def probe(checker: Checker, instance: Instance) -> tuple[Check, ...] | None:
    """Returns the first check that disagrees, if any does. With no GPU it makes none."""
    if not devices.current.is_in_use():
        return None
    for _ in range(_CALLS):
        check = checker.later_check(instance, instance.call, "repeated call")
        if instance.runtime.on_any_rank(not check.agrees()):
            return (check,)
    return ()
