"""What is being measured, and what has been gathered about it so far."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.analysis.verdicts.counts import Counts, judged_counts, moves_in_every_pair
from orchestrator.planning import selection
from orchestrator.planning.project import Project
from orchestrator.protocol.cases import Case, Tag
from orchestrator.protocol.replies import (
    Declarations,
    DeviceWork,
    Fault,
    FirstCall,
    Method,
    Promises,
    Software,
    Wall,
)
from orchestrator.vcs.checkouts import Checkout

_MOST_COUNTED_PASSES = 4


class Side(NamedTuple):
    """One version of the code, in one environment."""

    name: str  # empty when there is only one side
    project: Project
    python: str
    variables: tuple[tuple[str, str], ...] = ()  # added to its workers' environment
    lacks_ignored_files: bool = False  # it is a checkout, and nothing was built in it
    checkout: Checkout | None = None
    has_lent_suite: bool = False  # its benchmarks are the other side's


class Failure(NamedTuple):
    cause: str = ""  # of a benchmark that broke
    traceback: str = ""
    log: Path | None = None
    faults: tuple[Fault, ...] = ()  # of one that failed its gates


@dataclass(eq=False)
class Measurement:
    """One implementation of one case on one side. It becomes a row."""

    side: Side
    case: Case
    tag: Tag
    terms: Promises = field(default_factory=lambda: Promises(None, None, None))
    work: dict[str, float] = field(default_factory=dict)
    has_reference: bool = False

    skip: str | None = None
    failure: Failure | None = None
    visits: int = 0  # the processes in which it has passed every gate
    checked: str = "none"
    unchecked_reason: str = "the benchmark has no reference"
    checked_params: dict[str, Any] = field(default_factory=dict)
    compile_only: bool = False

    method: Method | None = None
    samples: list[list[float]] = field(default_factory=list)
    process_means: list[float] = field(default_factory=list)
    knows_waits: bool = True  # whether the system said how long other programs held the CPU
    first_attempt: FirstCall | None = None  # of a cold measure, even if it was taken again
    phases: list[dict[str, float]] = field(default_factory=list)
    rank_skews: list[float] = field(default_factory=list)
    walls: list[Wall] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    least_counts: dict[str, int] = field(default_factory=dict)
    counts_by_visit: dict[int, Counts] = field(default_factory=dict)
    autotune: dict[str, str] = field(default_factory=dict)
    device_work: DeviceWork | None = None
    software: Software | None = None
    sm_mhz: list[int] = field(default_factory=list)
    throttled: set[str] = field(default_factory=set)
    other_gpu_processes: int | None = None
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set
    caveats: dict[str, None] = field(default_factory=dict)  # notes on what the reading proves

    @property
    def id(self) -> str:
        return selection.row_id(self.case, self.tag)

    @property
    def is_live(self) -> bool:
        return self.skip is None and self.failure is None

    def add_counts(self, most: dict[str, int], least: dict[str, int]) -> None:
        """Of the process that is being visited."""
        self.counts_by_visit[self.visits] = judged = judged_counts(most, least)
        self.counts = most | self.counts
        for name, count in judged.items():
            self.counts[name] = max(self.counts[name], count.most)
            self.least_counts[name] = min(self.least_counts.get(name, count.least), count.least)


class CaseRun:
    """The cases with one id, one from each side that has it."""

    def __init__(self, cases: dict[Side, Case], wants: Callable[[Case, Tag], bool]) -> None:
        self.cases = cases
        self.case = list(cases.values())[-1]  # the newest side's options steer the sampling
        self.sides = list(cases)
        self.passes = 0
        self.scarce_memory: str | None = None  # "host" or "GPU", if two sides do not fit in it
        self.declared_baselines: set[str] = set()  # wanted or not
        self._wants = wants
        # Baselines are known only once a body has run, so these stand for all until then.
        self._readings: dict[tuple[Side, Tag], Measurement] = {
            (side, None): Measurement(side, case, None) for side, case in cases.items()
        }
        self._outlined: set[Side] = set()

    def outline(self, side: Side, outline: Declarations) -> None:
        if side in self._outlined:
            return
        self._outlined.add(side)
        self.declared_baselines.update(filter(None, outline.implementations))
        case = self.cases[side]
        for tag, terms in outline.implementations.items():
            if self._wants(self.case, tag):
                reading = self._readings.setdefault((side, tag), Measurement(side, case, tag))
                reading.terms, reading.skip = terms, terms.unmet_need
                reading.work, reading.has_reference = outline.work, outline.has_reference
            else:
                self._readings.pop((side, tag), None)

    def readings(self, side: Side | None = None) -> list[Measurement]:
        return [each for each in self._readings.values() if side in (None, each.side)]

    def due(self, side: Side | None = None) -> list[Measurement]:
        """Those that this pass has yet to measure."""
        return [each for each in self.readings(side) if each.is_live and each.visits <= self.passes]

    def counted_pairs(self, tag: Tag) -> list[tuple[Counts, Counts]]:
        """BASE's and NEW's counts, in each pass that took both."""
        found = [self._readings.get((side, tag)) for side in self.sides]
        if len(found) < 2 or not (found[0] and found[1]):
            return []
        base, new = found[0].counts_by_visit, found[1].counts_by_visit
        return [(base[visit], new[visit]) for visit in base if visit in new]

    def needs_recount(self, tag: Tag) -> bool:
        """A count that only some calls raise can differ by chance, but not in every process."""
        pairs = self.counted_pairs(tag)
        if not pairs or self.passes >= _MOST_COUNTED_PASSES:
            return False
        moves = moves_in_every_pair(pairs)
        return bool(moves.rises or moves.falls)

    def only(self, side: Side) -> "CaseRun":
        """A view of one side, which shares its readings with this trial."""
        view = copy.copy(self)
        view.cases = {side: self.cases[side]}
        return view

    def sides_in_order(self) -> Iterator[Side]:
        """Each side goes first in every other pass."""
        return iter(list(self.cases)[:: -1 if self.passes % 2 else 1])


class Failed(Exception):
    """Ends a visit. The readings that it does not name are measured again, in a new worker."""

    def __init__(
        self, readings: list[Measurement], failure: Failure, timed_out: bool = False
    ) -> None:
        self.readings, self.failure, self.timed_out = readings, failure, timed_out
