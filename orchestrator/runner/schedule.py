"""Tells the loop how many more passes each case should get."""

from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.sampling.effort import Effort


class Schedule:
    """This one is fixed. A comparison's goes by the verdicts so far."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort

    def passes_left(self, case_run: CaseRun) -> int:
        """Only whether it is 0 is binding."""
        return max(self._effort.processes_for(case_run.case) - case_run.passes, 0)

    def wants_host_visit(self, case_run: CaseRun) -> bool:
        """One gives a row its host time. Each costs a script another run."""
        return not case_run.host_passes and any(each.timings for each in case_run.due_on_host())

    def priority(self, case_run: CaseRun) -> float:
        """The most doubtful go first in a pass, which a budget may cut short."""
        return 0.0

    def note_visit(self, case_run: CaseRun) -> None:
        pass
