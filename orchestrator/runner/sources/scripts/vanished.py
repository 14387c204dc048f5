"""Decides whether a call that only BASE's script makes was dropped on purpose."""

from collections.abc import Sequence

from orchestrator.protocol.scripts import CaughtError, ScriptCall
from orchestrator.runner.events import Failure

_VANISHED = "the script no longer makes this call of its timer"


def failure_of(
    call: ScriptCall, caught: Sequence[CaughtError], is_same_source: bool
) -> Failure | None:
    """Returns the failure for a call that NEW no longer makes, or None if an edit dropped it.

    `caught` are the exceptions that reached NEW's script.
    """
    texts = call.point.texts.items()
    matching = [each for each in caught if each.loop_values.items() <= texts]
    # An exception that is caught outside the sweep, as from an optional import, says less.
    error = max(reversed(matching), key=lambda each: len(each.loop_values), default=None)
    if error and (is_same_source or error.loop_values):
        return Failure(f"{_VANISHED}, having caught {error.message}", error.traceback)
    return Failure(f"{_VANISHED}, though its own source is the same") if is_same_source else None
