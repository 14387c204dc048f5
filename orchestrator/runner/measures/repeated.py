"""Takes one process's samples of warm calls, from every implementation and side in turns."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator

from orchestrator.process.together import OutOfMemoryTogether
from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Skipped, Tag
from orchestrator.protocol.catalog import AFTER_SAMPLING, BEFORE_SAMPLING, LAST, probed_gates
from orchestrator.protocol.replies import Evidence
from orchestrator.protocol.requests import (
    ChooseTimer,
    CloseCase,
    Finish,
    Inspect,
    ListSoftware,
    OpenCase,
    Prepare,
)
from orchestrator.runner import memory_estimate, reach
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.checks import base_reference
from orchestrator.runner.checks.result_checks import ResultChecks
from orchestrator.runner.client import Failed, WorkerClient, on_behalf_of
from orchestrator.runner.context import RunContext
from orchestrator.runner.measures import competitors
from orchestrator.runner.measures.warm_workers import WarmWorkerMeasure
from orchestrator.runner.sampling import turns
from orchestrator.runner.sampling.effort import COMPETITOR, Effort
from orchestrator.runner.sampling.pacing import Pacer
from orchestrator.runner.sampling.sampler import Sampler
from orchestrator.runner.side import Side
from orchestrator.runner.sources.source import CaseSource
from orchestrator.runner.workers.factory import WorkerKey

# Sides that set up at the same time have their memory polled, and could overrun a smaller limit
# between two polls. Under it, each side is first set up alone to see whether two would fit.
_ROOMY_BYTES = 8 * 2**30


class RepeatedMeasure(WarmWorkerMeasure):
    """The base of the measures that take many samples of a warm call in each process.

    A visit opens the case, checks each result, takes the samples, and checks again.
    """

    times_the_work = False  # and not only the launch of it

    def __init__(self, context: RunContext, checks: ResultChecks, source: CaseSource) -> None:
        super().__init__(context, checks, source)
        self._scratch = context.scratch
        self._max_memory = context.factory.max_memory

    @abstractmethod
    def _timer_for(self, client: WorkerClient) -> ChooseTimer | Skipped:
        """Returns the request that chooses the timer, or why there is nothing to time."""

    def pooled_workers(self, case_run: CaseRun, side: Side) -> list[WorkerKey]:
        key = self._key(side, case_run.cases[side])
        counts_kernels = self._resources.gpu and not case_run.passes
        return [key, key._replace(kind="traced")] if counts_kernels else [key]

    def visit(self, case_run: CaseRun, sides: list[Side], effort: Effort) -> None:
        is_watched = self._works_at_once(case_run) and self._max_memory >= _ROOMY_BYTES
        is_unknown = len(sides) > 1 and not case_run.passes and self._source.has_standalone_cases
        if is_unknown and not is_watched and (memory := self._scarce_memory(case_run)):
            raise OutOfMemoryTogether(memory)
        self._visit_sides(case_run, sides, effort)

    def _scarce_memory(self, case_run: CaseRun) -> str | None:
        """Sets the case up on one side at a time, and returns which memory could not hold two."""
        for side in filter(case_run.due, case_run.sides):
            free_before = memory_estimate.free_gpu_bytes(self._resources.gpu)
            worker = self._open(case_run, [side])[side]
            for measurement in case_run.due(side):
                WorkerClient(measurement, worker).ask(Prepare(measurement.tag, False))
            scarce = memory_estimate.too_small_for_two(
                worker, self._max_memory, self._resources.gpu, free_before
            )
            with on_behalf_of(case_run.due(side)):
                worker.ask(CloseCase())
            if scarce:
                return scarce
        return None

    def _visit_sides(self, case_run: CaseRun, sides: list[Side], effort: Effort) -> None:
        workers = self._open(case_run, [side for side in sides if case_run.due(side)])
        recounted = {each.tag for each in case_run.due() if case_run.needs_recount(each.tag)}
        by_tag: dict[Tag, list[WorkerClient]] = {}
        for side, worker in workers.items():
            for measurement in case_run.due(side):
                client = WorkerClient(measurement, worker, times_the_work=self.times_the_work)
                by_tag.setdefault(client.tag, []).append(client)
        for tag, clients in by_tag.items():
            by_tag[tag] = self._prepare(case_run, clients, tag in recounted)
        prepared = [client for clients in by_tag.values() for client in clients]
        self._sample(case_run, prepared if effort.is_timed else [], effort)
        for tag, clients in by_tag.items():
            self._finish(case_run, _unfailed(clients), tag in recounted)
        for side, worker in workers.items():
            called = [each.tag for each in _unfailed(prepared) if each.worker is worker]
            reach.note(worker, case_run.measurements(side), called)
            with on_behalf_of([each.measurement for each in prepared if each.worker is worker]):
                worker.ask(CloseCase())
        for client in prepared:
            if case_run.scarce_memory:
                client.note(case_run.why_apart)
            self._commit(client)

    @contextlib.contextmanager
    def _going_on_if_refused(self) -> Iterator[None]:
        """Reports a failed gate and lets the visit go on, unless the fault spoils the worker.

        That spares the other implementations a new import of torch.
        """
        try:
            yield
        except Failed as failed:
            faults = failed.failure.faults
            if not faults or any(fault.spoils_worker for fault in faults):
                raise
            self._diagnostics.fail(failed, [])

    def _open(self, case_run: CaseRun, sides: list[Side]) -> dict[Side, Worker]:
        """Has each side's worker run the case's set-up, and returns the workers."""
        workers, requests = {}, {}
        for side in sides:
            with on_behalf_of(case_run.due(side)):
                workers[side] = self._worker(side, case := case_run.cases[side])
            workers[side].allow(self._conditions.timeout_for(case))
            is_first = not all(each.processes for each in case_run.due(side))
            requests[side] = OpenCase(case, is_first)
        self._ask_ahead(case_run, [(workers[side], requests[side]) for side in sides])
        for side in sides:
            with on_behalf_of(case_run.due(side)):
                declarations = workers[side].ask(requests[side])
            if isinstance(declarations, Skipped):
                for measurement in case_run.due(side):
                    measurement.skip_because(declarations.reason)
            else:
                case_run.declare(side, declarations)
        return workers

    def _prepare(
        self, case_run: CaseRun, clients: list[WorkerClient], is_recount: bool
    ) -> list[WorkerClient]:
        """Checks one implementation on each side before it is timed.

        Returns the clients that can go on.
        """
        kept = base_reference.kept_elements(case_run, clients[0], self._conditions.accept)
        buffers = case_run.trials[clients[0].tag].possible_buffers
        requests = {
            each: Prepare(each.tag, each.is_first_process, kept, possible_buffers=buffers)
            for each in clients
        }
        self._ask_ahead(case_run, [(each.worker, requests[each]) for each in clients])
        for client in clients:
            evidence: Evidence | Skipped = client.ask(requests[client])
            if isinstance(evidence, Skipped):
                client.measurement.skip_because(evidence.reason)
                continue
            with self._going_on_if_refused():
                probed = probed_gates([BEFORE_SAMPLING], client.is_first_process)
                client.admit(evidence, "results", "settings", *probed)
        admitted = [each for each in clients if each.measurement.is_live]
        if len(admitted) > 1:
            self._ask_ahead(case_run, self._checks.due_in_interpreter(admitted))
        for client in admitted:
            with self._going_on_if_refused():
                self._checks.complete(client)
        if kept:
            with self._going_on_if_refused():
                base_reference.check_before_sampling(case_run, clients, self._scratch)
        live = [each for each in clients if each.measurement.is_live]
        if self._resources.has_gpu_for(case_run.case):
            uncounted = (each for each in live if each.is_first_process or is_recount)
            self._inspect(case_run, [each for each in uncounted if each.uses_torch], is_recount)
        return _unfailed(live)

    def _inspect(self, case_run: CaseRun, clients: list[WorkerClient], is_recount: bool) -> None:
        """Has a profiler see what each call does on the GPU.

        Only a traced worker may run one, so it stands in for a plain worker.
        """
        requests, tracers = {}, {}
        for client in clients:
            side, case = client.measurement.side, client.measurement.case
            timer = case.spec.options.timer if self.times_the_work else "launch"
            requests[client] = Inspect(client.tag, timer, is_recount)
            with on_behalf_of([client.measurement]):
                key = self._key(side, case)._replace(kind="traced")
                tracers[client] = self._source.worker(key, case)
                if tracers[client] is not client.worker:
                    tracers[client].allow(self._conditions.timeout_for(case))
                    tracers[client].ask(OpenCase(case, is_first_process=False))
        self._ask_ahead(case_run, [(tracers[each], requests[each]) for each in clients])
        for client in clients:
            with self._going_on_if_refused():
                work, seen = client.ask(requests[client], tracers[client])
                of_device = ["untimed_work", "kernel_names"] if work else []
                client.admit(seen, "allocations", *of_device)
                client.update(device_work=work)
            if tracers[client] is not client.worker:
                client.ask(CloseCase(), tracers[client])

    def _sample(self, case_run: CaseRun, clients: list[WorkerClient], effort: Effort) -> None:
        samplers = []
        for client in clients:
            with self._going_on_if_refused():
                if sampler := self._sampler(client):
                    samplers.append(sampler)
        if samplers:
            self._quiet_for_timing(each.client.worker for each in samplers if not each.is_traced)
        if competitors.is_competitor(clients) and all(each.is_traced for each in samplers):
            effort = COMPETITOR
        pacer = Pacer(self._resources.gpu, self._clock, may_rest=self.times_the_work)
        turns.take_samples(samplers, case_run.case, effort, pacer)

    def _sampler(self, client: WorkerClient) -> Sampler | None:
        if isinstance(request := self._timer_for(client), Skipped):
            client.measurement.skip_because(request.reason)
            return None
        method = client.ask(request)
        if client.record.compile_only:
            method = method._replace(timer="compile-only")
        return Sampler(client, method, self._clock)

    def _finish(self, case_run: CaseRun, clients: list[WorkerClient], is_recount: bool) -> None:
        """Checks and counts one implementation on each side, after its samples."""
        requests = {
            each: Finish(
                each.tag,
                each.is_first_process,
                is_recount,
                each.record.counts is None,
                each.record.result_digest,
            )
            for each in clients
        }
        self._ask_ahead(case_run, [(each.worker, requests[each]) for each in clients])
        for client, request in requests.items():
            required = probed_gates([AFTER_SAMPLING, LAST], request.is_first_process)
            if request.may_profile and (request.is_first_process or is_recount):
                required.append("allocations")
            with self._going_on_if_refused():
                client.admit(client.ask(request), "results", "settings", "compiling", *required)
                self._require_check(case_run, client)
        for client in clients:
            if client.measurement.side == case_run.sides[-1]:
                with self._going_on_if_refused():
                    base_reference.check_after_sampling(case_run, client)
        self._list_software(case_run, [c for c in _unfailed(clients) if not c.record.software])

    def _list_software(self, case_run: CaseRun, clients: list[WorkerClient]) -> None:
        """Records what each worker has loaded.

        The rows of one worker share its list of modules, which has thousands.
        """
        requests = {each: ListSoftware(bool(each.worker.modules)) for each in clients}
        self._ask_ahead(case_run, [(each.worker, requests[each]) for each in clients])
        for client, request in requests.items():
            software = client.ask(request)
            modules = software.modules or client.worker.modules or {}
            client.update(software=software._replace(modules=modules))
            if case_run.case.spec.options.ranks == 1:  # the lists of several ranks are merged
                client.worker.remember_modules(modules)


def _unfailed(clients: list[WorkerClient]) -> list[WorkerClient]:
    return [each for each in clients if not each.measurement.failure]
