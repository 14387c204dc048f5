"""`steady`, for the call in which a script has stopped."""

from typing import Any

from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case
from orchestrator.protocol.requests import Request
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.context import RunContext
from orchestrator.runner.measures.steady import Steady
from orchestrator.runner.result_checks import ResultChecks
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.side import Side


class ScriptSteady(Steady):
    def __init__(self, context: RunContext) -> None:
        # A paused script is the only place where its calls exist, so no other worker can check one.
        usual = context._replace(conditions=context.conditions._replace(thorough=False))
        super().__init__(context, ResultChecks(usual))
        self.workers: dict[Side, Worker] = {}

    def visit(self, case_run: CaseRun, effort: Effort) -> None:
        self._visit_sides(case_run, case_run.sides_in_order(), effort)

    def ask_ahead(self, asked: list[tuple[Worker, Request[Any]]]) -> None:
        self._ask_at_once(asked)

    def _uses_profiler(self, case: Case) -> bool:
        return True

    def _worker(self, side: Side, case: Case) -> Worker:
        return self.workers[side]
