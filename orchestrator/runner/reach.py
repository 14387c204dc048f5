"""Asks a worker what a row has run, in a run that keeps a record of that."""

from collections.abc import Sequence

from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Tag
from orchestrator.protocol.replies import Reach
from orchestrator.protocol.requests import ListReach
from orchestrator.runner.client import on_behalf_of
from orchestrator.runner.measurement import Measurement


def note(worker: Worker, measurements: Sequence[Measurement], warm: Sequence[Tag] = ()) -> None:
    """Records what these measurements ran, unless an earlier process has done so.

    Each implementation in `warm` makes one more call, to show what a warm call runs.
    """
    if wanted := [each for each in measurements if not (each.reach or each.failure)]:
        found = asked_of(worker, wanted, warm)
        for measurement in wanted:
            measurement.note_reach(found)


def asked_of(
    worker: Worker, measurements: Sequence[Measurement], warm: Sequence[Tag] = ()
) -> Reach | None:
    """Returns what the worker has run, or None if it keeps no record."""
    if not worker.launch.setup.reach:
        return None
    with on_behalf_of(measurements):
        return worker.ask(ListReach([*warm]))
