"""Settles a case whose result differs from BASE's while its inputs differ too.

The set-up is run again on each side, with its random draws recorded. If both sides drew the same
numbers, then the change to the code made the inputs differ, and the result is wrong.
"""

from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.requests import DescribeSetUp
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.checks import base_outputs
from orchestrator.runner.client import on_behalf_of
from orchestrator.runner.measurement import Measurement
from orchestrator.runner.measures.launch import Launch
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.side import Side
from orchestrator.runner.workers.factory import WorkerKey


class SetUpCheck(Launch):
    def pooled_workers(self, case_run: CaseRun, side: Side) -> list[WorkerKey]:
        return [self._key(side, case_run.cases[side])]

    def due_sides(self, case_run: CaseRun) -> list[Side]:
        return [side for side in case_run.sides if _undescribed(case_run, side)]

    def visit(self, case_run: CaseRun, sides: list[Side], effort: Effort) -> None:
        for side in sides:
            for measurement in _undescribed(case_run, side):
                with on_behalf_of([measurement]):
                    worker = self._worker(side, measurement.case)
                    worker.allow(self._conditions.timeout_for(measurement.case))
                    set_up = worker.ask(DescribeSetUp(measurement.case, measurement.tag))
                doubt = case_run.doubts[measurement.tag]
                doubt.set_ups[side] = None if isinstance(set_up, Skipped) else set_up
        for tag, doubt in list(case_run.doubts.items()):
            if len(doubt.set_ups) == len(case_run.sides):
                del case_run.doubts[tag]
                if failed := base_outputs.settle(doubt):
                    self._diagnostics.fail(failed, [])


def _undescribed(case_run: CaseRun, side: Side) -> list[Measurement]:
    pairs = (each for each in case_run.doubts.values() if side not in each.set_ups)
    live = (each for each in pairs if not (each.base.failure or each.new.failure))
    return [m for each in live for m in (each.base, each.new) if m.side == side]
