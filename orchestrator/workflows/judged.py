"""The results of `ab`, `watch` and `compare`."""

from typing import NamedTuple

from orchestrator.analysis.verdicts.verdict import Judgement
from orchestrator.errors import Interrupted
from orchestrator.protocol.row import Row


class Judged(NamedTuple):
    judgement: Judgement
    new_rows: list[Row]


class Stopped(Interrupted):
    """A signal ended a comparison. It carries the verdicts that had been settled."""

    def __init__(self, signal_number: int, settled: Judgement) -> None:
        super().__init__(signal_number)
        self.judgement = settled._replace(stopped_by=signal_number)
