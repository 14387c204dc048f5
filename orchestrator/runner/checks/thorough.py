"""The parent's half of --thorough for code that runs here. interpreter.py has the rest."""

import contextlib
from collections.abc import Hashable

from orchestrator.process.worker import WorkerFailed
from orchestrator.protocol.cases import Skipped
from orchestrator.protocol.catalog import THOROUGH, probed_gates
from orchestrator.protocol.replies import Evidence, Finding
from orchestrator.protocol.requests import CallUnchecked, CheckThoroughly, CloseCase
from orchestrator.runner.checks import sanitizer
from orchestrator.runner.client import Failed, WorkerClient, on_behalf_of
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.events import Failure
from orchestrator.runner.workers.factory import WorkerKey
from orchestrator.runner.workers.pool import WorkerPool
from orchestrator.runner.workers.resources import Resources


class ThoroughChecks:
    """Checks each case thoroughly once. Its measures share the caveats, or the failure."""

    def __init__(self, pool: WorkerPool, conditions: Conditions, resources: Resources) -> None:
        self._pool, self._conditions, self._resources = pool, conditions, resources
        self._outcomes: dict[Hashable, tuple[str, ...] | Failure] = {}

    def check(self, client: WorkerClient) -> None:
        """Under --thorough, checks the code under test, and raises `Failed` if it is wrong."""
        measurement, case = client.measurement, client.measurement.case
        if not self._conditions.thorough or client.tag is not None or client.record.compile_only:
            return
        key = measurement.implementation_key
        if key not in self._outcomes:
            own = WorkerClient(measurement, client.worker)
            try:
                self._probe(own)
                if self._resources.has_gpu_for(case):
                    self._sanitize(own)
            except Failed as failed:
                self._outcomes[key] = failed.failure
                raise
            self._outcomes[key] = own.record.caveats
        if isinstance(outcome := self._outcomes[key], Failure):
            raise Failed([measurement], outcome)
        client.caveat(*outcome)

    def _probe(self, client: WorkerClient) -> None:
        """Runs the thorough gates' probes in a worker of their own."""
        side, case = client.measurement.side, client.measurement.case
        key = WorkerKey(side, case.group, case.threads, "thorough", case.spec.options.ranks)
        with on_behalf_of([client.measurement]):
            worker = self._pool.with_file(key, case.spec.file)
            worker.allow(self._conditions.timeout_for(case))
            evidence = worker.ask(CheckThoroughly(case))
            worker.ask(CloseCase())
        if isinstance(evidence, Skipped):
            return client.caveat(f"not checked thoroughly: {evidence.reason}")
        return client.admit(evidence, "results", *probed_gates([THOROUGH], is_first_process=True))

    def _sanitize(self, client: WorkerClient) -> None:
        """Calls the case under compute-sanitizer, or notes why that cannot be done."""
        side, case = client.measurement.side, client.measurement.case
        if not sanitizer.find():
            return client.caveat(sanitizer.MISSING)
        if case.spec.options.ranks > 1:
            return client.caveat("compute-sanitizer was not run, since the case has several ranks")
        try:
            worker = self._pool.with_file(
                WorkerKey(side, case.group, 1, "sanitized"), case.spec.file
            )
            worker.allow(self._conditions.timeout_for(case))
            worker.ask(CallUnchecked(case, None, with_every_config=True))
            worker.ask(CloseCase())
        except WorkerFailed as error:
            log = ""
            with contextlib.suppress(OSError):
                log = error.log.read_text(errors="replace") if error.log else ""
            client.admit(Evidence((Finding("hazards", sanitizer.hazards(log)),)))
            if error.is_device_fault:
                failure = Failure(f"under compute-sanitizer: {error}", error.traceback, error.log)
                raise Failed([client.measurement], failure) from None
            # The case has just passed without it. CUDA graphs, for one, need torch's allocator.
            client.caveat(f"compute-sanitizer could not run it: {str(error).splitlines()[0][:200]}")
        return None
