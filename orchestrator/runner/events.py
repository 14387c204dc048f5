"""What a run tells whoever is watching it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.gates.base import Fault


class Failure(NamedTuple):
    """Why a row has no time: its benchmark broke, or it failed its gates."""

    cause: str = ""  # of a benchmark that broke
    traceback: str = ""
    log: Path | None = None
    faults: tuple[Fault, ...] = ()  # of one that failed its gates


class Message(NamedTuple):
    text: str


class Activity(NamedTuple):
    """Says that something which takes a while has begun."""

    text: str


class VisitsPlanned(NamedTuple):
    visits: int


class VisitBegun(NamedTuple):
    case_id: str
    process: int  # counting from 1


class FailureSeen(NamedTuple):
    name: str  # an id, or a file that did not import
    side: str
    failure: Failure
    hints: tuple[str, ...] = ()


class VerdictReached(NamedTuple):
    verdict: Verdict


Event = Message | Activity | VisitsPlanned | VisitBegun | FailureSeen | VerdictReached
Listener = Callable[[Event], None]
