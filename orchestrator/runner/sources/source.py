"""Where the loop's cases come from: a group of benchmarks, or a script."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.process.worker import CutShort, Worker
from orchestrator.protocol.cases import Case
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.client import Failed
from orchestrator.runner.schedule import Schedule
from orchestrator.runner.side import Side
from orchestrator.runner.workers.factory import WorkerKey

if TYPE_CHECKING:
    from orchestrator.runner.measures.base import Measure


class StartAgain(CutShort):
    """Says that a source has stopped its workers in a visit, which it will offer again."""


class Stage(NamedTuple):
    """One kind of visit. A pass goes through a source's cases once for each stage."""

    measure_of: Callable[[CaseRun], "Measure"]
    due_sides: Callable[[CaseRun], list[Side]]  # that still need this visit in this pass
    schedule: Schedule
    is_traced: bool = False  # its workers may run a profiler
    records_draws: bool = False  # its workers record the random numbers of the set-up
    is_profiled: bool = False  # its workers run under Nsight Compute


class Visit(NamedTuple):
    """One case that is ready to be measured on these sides."""

    case_run: CaseRun
    sides: list[Side]  # which take turns in it
    measure: "Measure | None" = None  # the source's own, in place of the stage's


class CaseSource(ABC):
    """Offers the loop the cases of one group or script, and the workers that can open them."""

    group: str
    sides: list[Side]
    has_standalone_cases: bool  # any new worker can set one of them up

    @property
    @abstractmethod
    def case_runs(self) -> list[CaseRun]:
        """The cases that are known so far. A script's come to light during the first pass."""

    @abstractmethod
    def visits(self, stage: Stage) -> Iterator[Visit]:
        """Yields each case that is due once its workers are ready, until it is due no more."""

    @abstractmethod
    def worker(self, key: WorkerKey, case: Case) -> Worker:
        """Returns the worker that can open this case during a visit."""

    @abstractmethod
    def stop_workers(self) -> None: ...

    @abstractmethod
    def recover_from(self, failed: Failed) -> None:
        """Stops the workers that a failed visit may have left unfit."""

    @abstractmethod
    def separate_sides(self, case_run: CaseRun, memory: str) -> None:
        """Offers the sides one at a time from now on, as both do not fit in this memory."""

    def end_pass(self) -> None:  # noqa: B027
        """Stops the workers that the next pass may not use again."""

    @abstractmethod
    def close(self) -> None: ...
