"""What `ab` and `compare` come to."""

from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.protocol.row import Row
from orchestrator.runner.events import FailureSeen


class Judged(NamedTuple):
    verdicts: list[Verdict]
    new_rows: list[Row]
    failed: Sequence[str] = ()  # ids, and files that did not import
    failures: Sequence[FailureSeen] = ()  # of those, and of any that --accept excuses
    objections: Sequence[str] = ()  # what would have failed a stored run itself
