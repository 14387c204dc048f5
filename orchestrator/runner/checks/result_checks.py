"""The checks of a result that need a worker of their own."""

from typing import Any

from orchestrator.process.worker import Worker, WorkerFailed
from orchestrator.protocol.requests import CallUnchecked, Request
from orchestrator.runner.checks.interpreter import InterpreterChecks
from orchestrator.runner.checks.thorough import ThoroughChecks
from orchestrator.runner.client import Failed, WorkerClient
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Failure
from orchestrator.runner.workers.factory import WorkerKey


class ResultChecks:
    """Leads the checks in Triton's interpreter, under --thorough and after a device's fault."""

    def __init__(self, context: RunContext, has_standalone_cases: bool) -> None:
        """Makes the checks for one source.

        Only standalone cases can be checked in another worker, since a script's call exists only in
        the process that has stopped in it.
        """
        self._pool, self._has_standalone_cases = context.pool, has_standalone_cases
        is_thorough = context.conditions.thorough and has_standalone_cases
        self._conditions = context.conditions._replace(thorough=is_thorough)
        self._interpreter = InterpreterChecks(context.pool, self._conditions)
        self._thorough = ThoroughChecks(context.pool, self._conditions, context.resources)

    def due_in_interpreter(self, clients: list[WorkerClient]) -> list[tuple[Worker, Request[Any]]]:
        return self._interpreter.due(clients)

    def complete(self, client: WorkerClient) -> None:
        """Makes the checks that the client's own worker could not, or raises `Failed`."""
        self._interpreter.check_if_unchecked(client)
        self._thorough.check(client)

    def with_faulty_kernel(self, failed: Failed) -> Failed:
        """Returns the failure again, placed at the kernel that faulted if that can be found.

        A GPU reports a fault late, so the call is made again with launches that wait.
        """
        if not (failed.is_device_fault and failed.measurements and self._has_standalone_cases):
            return failed
        measurement = failed.measurements[0]
        side, case = measurement.side, measurement.case
        key = WorkerKey(side, case.group, case.threads, "blocking", case.spec.options.ranks)
        try:
            worker = self._pool.with_file(key, case.spec.file)
            worker.allow(self._conditions.timeout_for(case))
            worker.ask(CallUnchecked(case, measurement.tag, self._conditions.thorough))
        except WorkerFailed as error:
            if error.is_device_fault:
                return Failed(failed.measurements, Failure(str(error), error.traceback, error.log))
        finally:
            self._pool.retire(key)
        return failed
