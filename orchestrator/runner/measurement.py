"""One implementation of one case on one side, and what each of its processes found."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orchestrator.analysis.verdicts.counts import Counts as JudgedCounts
from orchestrator.analysis.verdicts.counts import judged_counts
from orchestrator.hardware.gpu import Clocks
from orchestrator.planning import selection
from orchestrator.protocol.cases import Case, Tag
from orchestrator.protocol.catalog import TIMERS
from orchestrator.protocol.details import Details
from orchestrator.protocol.replies import (
    Counts,
    Declarations,
    DeviceWork,
    Method,
    Promises,
    Reach,
    Software,
    Wall,
)
from orchestrator.protocol.row import NO_REFERENCE, OutputError
from orchestrator.runner.events import Failure
from orchestrator.runner.side import Side

EMPTY = "the result is empty"


@dataclass(frozen=True)
class CheckStatus:
    """How a result was checked, or why it was not."""

    by: str = "none"  # as a row's `checked` spells it
    why_not: str = NO_REFERENCE
    params: Mapping[str, Any] = field(default_factory=dict)  # that check_params replaced
    errors: Mapping[str, OutputError] | None = None


class Timing(NamedTuple):
    """The samples that one process took, and the state of the machine meanwhile."""

    method: Method
    samples: list[float]
    mean: float | None = None  # the mean cost of a call, where a process gives many samples
    knows_waits: bool = True  # whether the system said how long other programs held the CPU
    phases: dict[str, float] | None = None
    rank_skews: tuple[float, ...] = ()
    clocks: tuple[Clocks, ...] = ()
    kernel_seconds: dict[str, float] | None = None


@dataclass(frozen=True)
class ProcessRecord:
    """What was found in one process, in which the implementation passed every gate."""

    # These six carry over from the process before.
    check: CheckStatus = field(default_factory=CheckStatus)
    compile_only: bool = False
    device_work: DeviceWork | None = None
    software: Software | None = None
    details: Details = field(default_factory=lambda: Details())
    result_digest: str | None = None

    timing: Timing | None = None
    wall: Wall | None = None
    counts: Counts | None = None
    autotune: Mapping[str, str] = field(default_factory=dict)
    other_gpu_processes: int | None = None
    notes: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()  # notes on what the measurement proves

    def successor(self) -> "ProcessRecord":
        """Returns the record with which the next process starts."""
        return ProcessRecord(
            self.check,
            self.compile_only,
            self.device_work,
            self.software,
            self.details,
            self.result_digest,
        )


class Measurement:
    """Gathers the records of one implementation on one side, from which its row is made."""

    def __init__(self, side: Side, case: Case, tag: Tag) -> None:
        self.side, self.case, self.tag = side, case, tag
        self.id = selection.row_id(case, tag)
        self.declarations = Declarations({tag: Promises(None, None, None)}, {}, False)
        self.processes: tuple[ProcessRecord, ...] = ()
        self.host_visits: tuple[Timing | None, ...] = ()  # None where the set-up skipped itself
        self._wants_host_time: bool | None = None  # unless its timer says
        self.script_fields: dict[str, Any] = {}  # for its row, if it comes from a script
        self.script_files: frozenset[str] = frozenset()  # the script's own, from the project's root
        self.notes: tuple[str, ...] = ()  # on how its source ran it
        self.reach: Reach | None = None  # what it ran, if that is recorded
        self.reach_of_check: Reach | None = None  # in Triton's interpreter
        self.skip: str | None = None
        self.failure: Failure | None = None

    def replace_case(self, case: Case) -> None:
        self.case = case

    def describe_script(self, notes: tuple[str, ...], files: frozenset[str]) -> None:
        """Records how the script ran this row's call, and which files are the script's own."""
        self.notes, self.script_files = notes, files

    def add_script_fields(self, **fields: Any) -> None:
        self.script_fields |= fields

    def note_reach(self, reach: Reach | None) -> None:
        self.reach = reach

    def note_reach_of_check(self, reach: Reach | None) -> None:
        self.reach_of_check = reach

    def ask_for_host_time(self, is_wanted: bool) -> None:
        """Says whether the row gets a host time, for a row whose timer does not decide that."""
        self._wants_host_time = is_wanted

    def declare(self, declarations: Declarations) -> None:
        self.declarations = declarations
        self.skip = self.promises.unmet_need

    def add(self, record: ProcessRecord) -> None:
        self.processes += (record,)

    def forget_processes(self) -> None:
        self.processes = ()

    def add_host_visit(self, timing: Timing | None) -> None:
        self.host_visits += (timing,)

    def skip_because(self, reason: str | None) -> None:
        self.skip = reason

    def fail(self, failure: Failure) -> None:
        self.failure = failure

    @property
    def implementation_key(self) -> Hashable:
        """A key that all the measures of this implementation share, on this side and point."""
        case = self.case
        return self.side, case.group, case.spec.name, str(case.point.texts), self.tag

    @property
    def promises(self) -> Promises:
        return self.declarations.implementations[self.tag]

    @property
    def is_live(self) -> bool:
        """Whether it has been neither skipped nor failed."""
        return self.skip is None and self.failure is None

    @property
    def is_untimed(self) -> bool:
        """Whether it passed its gates with kernels that were compiled and not run."""
        return self.latest.compile_only and not self.timings and not self.failure

    @property
    def latest(self) -> ProcessRecord:
        return self.processes[-1] if self.processes else ProcessRecord()

    @property
    def timings(self) -> list[Timing]:
        return [each.timing for each in self.processes if each.timing]

    @property
    def host_timings(self) -> list[Timing]:
        return list(filter(None, self.host_visits))

    @property
    def needs_host_time(self) -> bool:
        """Whether its own time, if it has one, leaves out what the call costs the host."""
        if self.case.measure != "steady" or self.failure:
            return False
        if self._wants_host_time is not None:
            return self._wants_host_time
        timers = (TIMERS.get(each.method.timer) for each in self.timings)
        on_device = any(each and each.on_device for each in timers)
        return self.is_untimed or on_device

    @property
    def phases(self) -> list[dict[str, float]]:
        return [each.phases for each in self.timings if each.phases is not None]

    def judged_counts(self) -> dict[int, JudgedCounts]:
        """Returns the counts whose rise is a regression, by the number of the process."""
        counted = ((number, each.counts) for number, each in enumerate(self.processes))
        return {number: judged_counts(*counts) for number, counts in counted if counts}

    def counts(self) -> Counts:
        """Returns the row's counts.

        Those that are judged span all processes, and the rest are the first one's.
        """
        most = next((dict(each.counts.most) for each in self.processes if each.counts), {})
        least: dict[str, int] = {}
        for judged in self.judged_counts().values():
            for name, count in judged.items():
                most[name] = max(most.get(name, 0), count.most)
                least[name] = min(least.get(name, count.least), count.least)
        return Counts(most, {name: count for name, count in least.items() if count < most[name]})
