"""Has a kernel that could only be compiled checked by Triton's interpreter, in another process."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from orchestrator.gates import judge
from orchestrator.gates.base import Expected
from orchestrator.process.worker import Worker, WorkerFailed
from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.replies import Interpreted, Reach
from orchestrator.protocol.requests import Interpret, Request
from orchestrator.runner import reach
from orchestrator.runner.checks import result_errors
from orchestrator.runner.client import Failed, WorkerClient, on_behalf_of
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.events import Failure
from orchestrator.runner.measurement import EMPTY, CheckStatus, Measurement
from orchestrator.runner.workers.factory import WorkerKey
from orchestrator.runner.workers.pool import WorkerPool


class _Outcome(NamedTuple):
    status: CheckStatus
    caveats: tuple[str, ...] = ()
    reach: Reach | None = None


class InterpreterChecks:
    """Runs the interpreter once for each implementation, whose measures share the outcome."""

    def __init__(self, pool: WorkerPool, conditions: Conditions) -> None:
        self._pool, self._conditions = pool, conditions
        self._outcomes: dict[Hashable, _Outcome | Failure] = {}

    def due(self, clients: list[WorkerClient]) -> list[tuple[Worker, Request[Any]]]:
        """Returns the requests that `check_if_unchecked` will make, to be put ahead of it."""
        wanted = (each.measurement for each in clients if self._is_wanted(each))
        return [
            self._request(each) for each in wanted if each.implementation_key not in self._outcomes
        ]

    def _is_wanted(self, client: WorkerClient) -> bool:
        record = client.record
        is_thorough = self._conditions.thorough and client.tag is None and record.compile_only
        is_unchecked = record.check.by == "none" and client.measurement.declarations.is_checkable
        return (is_unchecked or is_thorough) and record.check.why_not != EMPTY

    def _request(self, measurement: Measurement) -> tuple[Worker, Interpret]:
        case = measurement.case
        key = WorkerKey(measurement.side, case.group, 1, "interpreter", case.spec.options.ranks)
        with on_behalf_of([measurement]):
            worker = self._pool.with_file(key, case.spec.file)
        worker.allow(self._conditions.timeout_for(case))
        is_thorough = self._conditions.thorough and measurement.tag is None
        return worker, Interpret(case, measurement.tag, is_thorough)

    def check_if_unchecked(self, client: WorkerClient) -> None:
        """Checks a result that is still unchecked, and raises `Failed` if it is wrong."""
        if not self._is_wanted(client):
            return
        measurement = client.measurement
        if (key := measurement.implementation_key) not in self._outcomes:
            try:
                self._outcomes[key] = self._interpret(measurement)
            except Failed as failed:
                self._outcomes[key] = failed.failure
        if isinstance(outcome := self._outcomes[key], Failure):
            raise Failed([measurement], outcome)
        client.update(check=outcome.status)
        client.caveat(*outcome.caveats)
        measurement.note_reach_of_check(outcome.reach)

    def _interpret(self, measurement: Measurement) -> _Outcome:
        """Runs the check in the interpreter's worker.

        Running out of time is a failure, or the machine's load would decide what gets checked.
        """
        worker, request = self._request(measurement)
        with on_behalf_of([measurement]):
            try:
                reply = worker.ask(request)
            except WorkerFailed as error:
                cause = f"in Triton's interpreter: {error}"
                if error.timed_out:
                    cause += " Smaller sizes in check_params are quicker to check."
                raise error.reworded(cause) from None
        ran = reach.asked_of(worker, [measurement])
        if isinstance(reply, Skipped):
            return _Outcome(CheckStatus(why_not=reply.reason), reach=ran)
        expected = Expected(
            measurement.promises,
            "nothing",
            is_interpreted=True,
            is_baseline=measurement.tag is not None,
        )
        ruling = judge.judge(reply.evidence, expected, ["results"])
        WorkerClient(measurement, worker).refuse(ruling.faults)
        return _Outcome(_status(reply), tuple(ruling.notes), ran)


def _status(reply: Interpreted) -> CheckStatus:
    by_rank = reply.evidence.of("results")
    checks = [check for checks in by_rank for check in checks]
    if not all(check.compared for check in checks):
        return CheckStatus(why_not=EMPTY if checks[0].is_empty else "nothing was compared")
    if reply.is_stand_in:
        swaps = ", ".join(f"{name}={value}" for name, value in reply.replaced.items())
        why_not = f"Triton's interpreter passed only a stand-in, with {swaps}"
        return CheckStatus("none", why_not, reply.replaced)
    by = "custom" if checks[0].is_custom else "interpreter"
    return CheckStatus(by, params=reply.replaced, errors=result_errors.by_output(by_rank))
