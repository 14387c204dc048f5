"""Takes one process's samples of warm calls, from every implementation and side in turns."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator

from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case, Skipped
from orchestrator.protocol.catalog import AFTER_SAMPLING, BEFORE_SAMPLING, LAST, probed_gates
from orchestrator.protocol.replies import Counts, Evidence, Inspection
from orchestrator.protocol.requests import (
    ChooseTimer,
    CloseCase,
    Finish,
    Inspect,
    ListSoftware,
    OpenCase,
    Prepare,
)
from orchestrator.runner import memory_estimate
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.client import Failed, WorkerClient, on_behalf_of
from orchestrator.runner.context import RunContext
from orchestrator.runner.measures.base import Measure
from orchestrator.runner.result_checks import ResultChecks
from orchestrator.runner.sampling import turns
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.sampling.pacing import Pacer
from orchestrator.runner.sampling.sampler import Sampler
from orchestrator.runner.side import Side
from orchestrator.runner.workers.factory import WorkerKey


class RepeatedMeasure(Measure):
    times_the_work = False  # and not only the launch of it

    def __init__(self, context: RunContext, checks: ResultChecks) -> None:
        super().__init__(context, checks)
        self._clock, self._say = context.clock, context.say
        self._max_memory = context.factory.max_memory

    @abstractmethod
    def _timer_for(self, client: WorkerClient) -> ChooseTimer | Skipped: ...

    def _uses_profiler(self, case: Case) -> bool:
        return False

    def order(self, side: Side, case: Case) -> tuple[int, int, str]:
        """Cases that share a worker come together."""
        return 0, case.threads, self._key(side, case).kind

    def pooled_workers(self, case_run: CaseRun, side: Side) -> list[WorkerKey]:
        key = self._key(side, case_run.cases[side])
        counts_kernels = self._resources.gpu and not case_run.passes
        return [key, key._replace(kind="traced")] if counts_kernels else [key]

    def visit(self, case_run: CaseRun, effort: Effort) -> None:
        if not case_run.passes and len({each.side for each in case_run.due()}) > 1:
            case_run.scarce_memory = self._scarce_memory(case_run)
            if case_run.scarce_memory:
                self._say(f"{case_run.case.id}: {_too_large(case_run)}")
        if not case_run.scarce_memory:
            self._visit_sides(case_run, case_run.sides_in_order(), effort)
            return
        for side in case_run.sides_in_order():
            self._pool.retire_all()
            self._visit_sides(case_run, [side], effort)
        self._pool.retire_all()

    def _key(self, side: Side, case: Case) -> WorkerKey:
        is_traced = self._uses_profiler(case) and self._resources.has_gpu_for(case)
        kind = "traced" if is_traced else "plain"
        return WorkerKey(side, case.group, case.threads, kind, case.spec.options.ranks)

    def _scarce_memory(self, case_run: CaseRun) -> str | None:
        """Which memory is too small for the case twice. It is set up on one side at a time."""
        for side in filter(case_run.due, case_run.sides):
            free_before = memory_estimate.free_gpu_bytes(self._resources.gpu)
            worker = self._open(case_run, side)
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
        workers = {side: self._open(case_run, side) for side in sides if case_run.due(side)}
        recounted = {each.tag for each in case_run.due() if case_run.needs_recount(each.tag)}
        clients, samplers = [], []
        for side, worker in workers.items():
            for measurement in case_run.due(side):
                client = WorkerClient(measurement, worker, times_the_work=self.times_the_work)
                with self._going_on_if_refused():
                    evidence = self._prepare(client, client.tag in recounted)
                    clients += [client] if evidence else []
                    if evidence and effort.is_timed:
                        samplers += self._sampler(client, evidence.uses_torch)
        pacer = Pacer(self._resources.gpu, self._clock, may_rest=self.times_the_work)
        turns.take_samples(samplers, case_run.case, effort, pacer)
        for client in (each for each in clients if not each.measurement.failure):
            with self._going_on_if_refused():
                self._finish(client, client.tag in recounted)
                self._require_check(case_run, client)
        for worker in workers.values():
            with on_behalf_of([each.measurement for each in clients if each.worker is worker]):
                worker.ask(CloseCase())
        for client in clients:
            client.note(*[_too_large(case_run)] * bool(case_run.scarce_memory))
            self._commit(client)

    @contextlib.contextmanager
    def _going_on_if_refused(self) -> Iterator[None]:
        """A wrong result leaves its worker fit for use, which spares a new import of torch."""
        try:
            yield
        except Failed as failed:
            faults = failed.failure.faults
            if not faults or any(fault.spoils_worker for fault in faults):
                raise
            self._diagnostics.fail(failed, [])

    def _open(self, case_run: CaseRun, side: Side) -> Worker:
        case = case_run.cases[side]
        with on_behalf_of(case_run.due(side)):
            worker = self._pool.with_file(self._key(side, case), case.spec.file)
            worker.allow(self._conditions.timeout_for(case))
            declarations = worker.ask(OpenCase(case))
        if isinstance(declarations, Skipped):
            for measurement in case_run.due(side):
                measurement.skip_because(declarations.reason)
        else:
            case_run.declare(side, declarations)
        return worker

    def _prepare(self, client: WorkerClient, is_recount: bool) -> Evidence | None:
        is_first, case = client.is_first_process, client.measurement.case
        evidence: Evidence | Skipped = client.ask(Prepare(client.tag, is_first))
        if isinstance(evidence, Skipped):
            client.measurement.skip_because(evidence.reason)
            return None
        client.admit(evidence, "results", "settings", *probed_gates([BEFORE_SAMPLING], is_first))
        self._checks.complete(client)
        if evidence.uses_torch and self._resources.has_gpu_for(case) and (is_first or is_recount):
            work, seen = self._inspect(client, is_recount)
            client.admit(seen, "allocations", *(["untimed_work", "kernel_names"] if work else []))
            if work:
                client.admit(Evidence(counts=_kernel_counts(work.kernels, work.least_kernels)))
                client.update(device_work=work)
        return evidence

    def _inspect(self, client: WorkerClient, is_recount: bool) -> Inspection:
        """Only a traced worker may run a profiler, so it stands in for the other."""
        side, case = client.measurement.side, client.measurement.case
        timer = case.spec.options.timer if self.times_the_work else None
        request, key = Inspect(client.tag, timer, is_recount), self._key(side, case)
        if key.kind == "traced":
            return client.ask(request)
        with on_behalf_of([client.measurement]):
            tracer = self._pool.with_file(key._replace(kind="traced"), case.spec.file)
            tracer.allow(self._conditions.timeout_for(case))
            tracer.ask(OpenCase(case))
            inspection: Inspection = client.ask(request, tracer)
            tracer.ask(CloseCase())
        return inspection

    def _sampler(self, client: WorkerClient, uses_torch: bool) -> list[Sampler]:
        if isinstance(request := self._timer_for(client), Skipped):
            client.measurement.skip_because(request.reason)
            return []
        method = client.ask(request)
        if client.record.compile_only:
            method = method._replace(timer="compile-only")
        return [Sampler(client, method, uses_torch, self._clock)]

    def _finish(self, client: WorkerClient, is_recount: bool) -> None:
        is_first, may_profile = client.is_first_process, client.record.counts is None
        evidence = client.ask(Finish(client.tag, is_first, is_recount, may_profile))
        required = probed_gates([AFTER_SAMPLING, LAST], is_first)
        required += ["allocations"] * (may_profile and (is_first or is_recount))
        client.admit(evidence, "results", "settings", "compiling", *required)
        if not client.record.software:
            client.update(software=client.ask(ListSoftware()))


def _kernel_counts(most: int, least: int) -> Counts:
    return Counts({"kernels": most}, {"kernels": least} if least < most else {})


def _too_large(case_run: CaseRun) -> str:
    memory = case_run.scarce_memory
    return f"too large to hold twice in {memory} memory, so the sides alternated by process"
