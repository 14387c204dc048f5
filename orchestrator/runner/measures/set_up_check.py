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
from orchestrator.runner.measures.warm_workers import WarmWorkerMeasure
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.side import Side


class SetUpCheck(WarmWorkerMeasure):
    """The second stage of a pass. It takes no samples."""

    def due_sides(self, case_run: CaseRun) -> list[Side]:
        return [side for side in case_run.sides if _undescribed(case_run, side)]

    def visit(self, case_run: CaseRun, sides: list[Side], effort: Effort) -> None:
        for side in sides:
            for measurement in _undescribed(case_run, side):
                with on_behalf_of([measurement]):
                    worker = self._worker(side, measurement.case)
                    worker.allow(self._conditions.timeout_for(measurement.case))
                    set_up = worker.ask(DescribeSetUp(measurement.case, measurement.tag))
                mismatch = case_run.input_mismatches[measurement.tag]
                mismatch.add_set_up(side, None if isinstance(set_up, Skipped) else set_up)
        for mismatch in case_run.take_described_mismatches():
            if failed := base_outputs.settle(mismatch):
                self._diagnostics.fail(failed, [])


def _undescribed(case_run: CaseRun, side: Side) -> list[Measurement]:
    """Returns this side's measurements whose set-up has yet to be run again."""
    pairs = (each for each in case_run.input_mismatches.values() if side not in each.set_ups)
    live = (each for each in pairs if not (each.base.failure or each.new.failure))
    return [m for each in live for m in (each.base, each.new) if m.side == side]
