"""Tells the loop how many more passes each case should get."""

from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.sampling.effort import HOST_TIME, Effort


class Schedule:
    """Gives each case a fixed number of passes. A comparison's subclass goes by its verdicts."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort

    def passes_left(self, case_run: CaseRun) -> int:
        """Returns how many more passes the case is expected to need. Only 0 is binding."""
        return max(self._effort.processes_for(case_run.case) - case_run.passes, 0)

    def wants_host_visit(self, case_run: CaseRun) -> bool:
        """Whether the case needs a visit for its host time.

        It gets only one, since each costs a script another run.
        """
        return not case_run.host_passes and any(each.timings for each in case_run.due_on_host())

    def host_effort(self, case_run: CaseRun) -> Effort:
        return HOST_TIME

    def priority(self, case_run: CaseRun) -> float:
        """Returns a case's priority.

        The highest go first in a pass, which a budget may cut short.
        """
        return 0.0

    def note_visit(self, case_run: CaseRun) -> None:
        """Is called when a case has finished a visit, for a subclass to judge it."""
