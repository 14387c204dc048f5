"""Takes one process's samples of warm calls, from every implementation and side in turns."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

from orchestrator.analysis.verdicts.verdict import names_row
from orchestrator.process.together import OutOfMemoryTogether, ask_together
from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case, Skipped, Tag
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
    Request,
)
from orchestrator.runner import base_outputs, memory_estimate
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
from orchestrator.runner.workers import preload
from orchestrator.runner.workers.factory import WorkerKey

_ROOMY_BYTES = 8 * 2**30


class RepeatedMeasure(Measure):
    times_the_work = False  # and not only the launch of it

    def __init__(self, context: RunContext, checks: ResultChecks) -> None:
        super().__init__(context, checks)
        self._clock, self._say = context.clock, context.say
        self._scratch = context.scratch
        self._max_memory = context.factory.max_memory
        self._cores = preload.nearby(context.resources.cpus)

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
        is_contested = len({each.side for each in case_run.due()}) > 1
        is_unknown = not (case_run.passes or case_run.scarce_memory)
        # Sides that work at once are only watched, and could overrun a small limit unseen.
        is_watched = self._works_at_once(case_run) and self._max_memory >= _ROOMY_BYTES
        if is_contested and is_unknown and not is_watched:
            self._note_scarcity(case_run, self._scarce_memory(case_run))
        if not case_run.scarce_memory:
            try:
                return self._visit_sides(case_run, case_run.sides_in_order(), effort)
            except OutOfMemoryTogether:
                self._note_scarcity(case_run, "host")
            except Failed as failed:
                if not (is_contested and _is_out_of_gpu_memory(failed)):
                    raise
                self._note_scarcity(case_run, "GPU")
        for side in case_run.sides_in_order():
            self._pool.retire_all()
            self._visit_sides(case_run, [side], effort)
        return self._pool.retire_all()

    def _note_scarcity(self, case_run: CaseRun, memory: str | None) -> None:
        case_run.scarce_memory = memory
        if memory:
            self._say(f"{case_run.case.id}: {_too_large(case_run)}")

    def _works_at_once(self, case_run: CaseRun) -> bool:
        """Whether the sides can do what is not timed at the same time, each on its own core."""
        is_small = all(
            each.threads == each.spec.options.ranks == 1 for each in case_run.cases.values()
        )
        return is_small and len(self._cores) > 1 and self._conditions.autotune != "base"

    def _ask_ahead(self, case_run: CaseRun, asked: list[tuple[Worker, Request[Any]]]) -> None:
        if self._works_at_once(case_run):
            self._ask_at_once(asked)

    def _ask_at_once(self, asked: list[tuple[Worker, Request[Any]]]) -> None:
        if len(asked) > 1 and len(self._cores) > 1 and self._conditions.autotune != "base":
            for (worker, _), core in zip(asked, self._cores, strict=False):
                worker.move_to([core])
            ask_together(asked, self._max_memory)

    def _key(self, side: Side, case: Case) -> WorkerKey:
        is_traced = self._uses_profiler(case) and self._resources.has_gpu_for(case)
        kind = "traced" if is_traced else "plain"
        return WorkerKey(side, case.group, case.threads, kind, case.spec.options.ranks)

    def _scarce_memory(self, case_run: CaseRun) -> str | None:
        """Which memory is too small for the case twice. It is set up on one side at a time."""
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
        for worker in workers.values():
            with on_behalf_of([each.measurement for each in prepared if each.worker is worker]):
                worker.ask(CloseCase())
        for client in prepared:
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

    def _worker(self, side: Side, case: Case) -> Worker:
        return self._pool.with_file(self._key(side, case), case.spec.file)

    def _open(self, case_run: CaseRun, sides: list[Side]) -> dict[Side, Worker]:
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
        """Of one implementation on each side. Returns those that can go on."""
        keeps_outputs = self._rests_on_base(clients)
        requests = {
            each: Prepare(each.tag, each.is_first_process, keeps_outputs) for each in clients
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
        if keeps_outputs and all(c.measurement.is_live for c in clients):
            base, new = sorted(
                clients, key=lambda each: case_run.sides.index(each.measurement.side)
            )
            with self._going_on_if_refused():
                base_outputs.check(base, new, self._scratch / "outputs")
        live = [each for each in clients if each.measurement.is_live]
        if self._resources.has_gpu_for(case_run.case):
            uncounted = (each for each in live if each.is_first_process or is_recount)
            self._inspect(case_run, [each for each in uncounted if each.uses_torch], is_recount)
        return _unfailed(live)

    def _rests_on_base(self, clients: list[WorkerClient]) -> bool:
        measurement = clients[0].measurement
        is_excused = any(
            names_row(glob, measurement.id, measurement.case.spec.name)
            for glob in self._conditions.accept
        )
        is_checkable = any(each.measurement.declarations.is_checkable for each in clients)
        is_pair = len(clients) == 2 and measurement.case.spec.options.ranks == 1
        return is_pair and clients[0].is_first_process and not (is_checkable or is_excused)

    def _inspect(self, case_run: CaseRun, clients: list[WorkerClient], is_recount: bool) -> None:
        """Only a traced worker may run a profiler, so it stands in for a plain one."""
        requests, tracers = {}, {}
        for client in clients:
            side, case = client.measurement.side, client.measurement.case
            timer = case.spec.options.timer if self.times_the_work else "launch"
            requests[client], tracers[client] = (
                Inspect(client.tag, timer, is_recount),
                client.worker,
            )
            if (key := self._key(side, case)).kind != "traced":
                with on_behalf_of([client.measurement]):
                    tracers[client] = self._pool.with_file(
                        key._replace(kind="traced"), case.spec.file
                    )
                    tracers[client].allow(self._conditions.timeout_for(case))
                    tracers[client].ask(OpenCase(case, is_first_process=False))
        self._ask_ahead(case_run, [(tracers[each], requests[each]) for each in clients])
        for client in clients:
            with self._going_on_if_refused():
                work, seen = client.ask(requests[client], tracers[client])
                client.admit(
                    seen, "allocations", *(["untimed_work", "kernel_names"] if work else [])
                )
                client.update(device_work=work)
            if tracers[client] is not client.worker:
                client.ask(CloseCase(), tracers[client])

    def _sample(self, case_run: CaseRun, clients: list[WorkerClient], effort: Effort) -> None:
        samplers = []
        for client in clients:
            with self._going_on_if_refused():
                samplers += self._sampler(client)
        if samplers:
            self._quiet_for_timing(each.client.worker for each in samplers if not each.is_traced)
        pacer = Pacer(self._resources.gpu, self._clock, may_rest=self.times_the_work)
        turns.take_samples(samplers, case_run.case, effort, pacer)

    def _sampler(self, client: WorkerClient) -> list[Sampler]:
        if isinstance(request := self._timer_for(client), Skipped):
            client.measurement.skip_because(request.reason)
            return []
        method = client.ask(request)
        if client.record.compile_only:
            method = method._replace(timer="compile-only")
        return [Sampler(client, method, self._clock)]

    def _finish(self, case_run: CaseRun, clients: list[WorkerClient], is_recount: bool) -> None:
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
            required += ["allocations"] * (
                request.may_profile and (request.is_first_process or is_recount)
            )
            with self._going_on_if_refused():
                client.admit(client.ask(request), "results", "settings", "compiling", *required)
                self._require_check(case_run, client)
        self._list_software(case_run, [c for c in _unfailed(clients) if not c.record.software])

    def _list_software(self, case_run: CaseRun, clients: list[WorkerClient]) -> None:
        """The rows of one worker share its list of modules, which has thousands."""
        requests = {each: ListSoftware(bool(each.worker.modules)) for each in clients}
        self._ask_ahead(case_run, [(each.worker, requests[each]) for each in clients])
        for client, request in requests.items():
            software = client.ask(request)
            modules = software.modules or client.worker.modules or {}
            client.update(software=software._replace(modules=modules))
            if case_run.case.spec.options.ranks == 1:  # the lists of several ranks are merged
                client.worker.modules = modules


def _unfailed(clients: list[WorkerClient]) -> list[WorkerClient]:
    return [each for each in clients if not each.measurement.failure]


def _too_large(case_run: CaseRun) -> str:
    memory = case_run.scarce_memory
    return f"too large to hold twice in {memory} memory, so the sides alternated by process"


def _is_out_of_gpu_memory(failed: Failed) -> bool:
    return "CUDA" in failed.failure.cause and "out of memory" in failed.failure.cause
