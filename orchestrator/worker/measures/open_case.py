"""A case that is held open, so that the parent can take samples from it in turns."""

import gc
import sys
from collections import Counter

from orchestrator.protocol.cases import Compiles, Tag
from orchestrator.protocol.replies import Evidence, Inspection, Method, RecordsLost, Samples
from orchestrator.worker import clock, timers
from orchestrator.worker.checks import (
    leftover_work,
    memory_growth,
    settings,
    stored_answers,
    uniform_inputs,
)
from orchestrator.worker.checks.checker import SECOND_DRAW, Checker
from orchestrator.worker.compat import compilers, no_gpu
from orchestrator.worker.counters import calls
from orchestrator.worker.devices import runtime
from orchestrator.worker.instance import Instance
from orchestrator.worker.loading.body import Body
from orchestrator.worker.timers import cupti, untimed_work
from orchestrator.worker.timers.base import Timer
from orchestrator.worker.timers.wall import typical_wall

# A result can go wrong only after many calls, so those that sampling did not make are made after.
_SOAK_CALLS, _SOAK_SECONDS = 2000, 0.25
_CALLS_BEFORE_INSPECTION, _SECONDS_BEFORE_INSPECTION = 20, 0.01


class OpenCase:
    def __init__(self, subject: Body) -> None:
        self._settings = settings.current()
        self._checker = Checker(subject)
        self.outline = self._checker.outline
        self._instances: dict[Tag, Instance] = {}
        self._timers: dict[Tag, Timer] = {}
        self._calls: Counter[Tag] = Counter()
        self._compiles: dict[Tag, Compiles] = {}  # since warm-up
        # With no GPU, a Triton kernel is checked elsewhere, and its reference may never be needed.
        if not no_gpu.installed:
            self._checker.compute_reference()

    def prepare(self, tag: Tag, thorough: bool) -> Evidence:
        if tag is not None:
            self._checker.compute_reference()
        instance = self._instances[tag] = self._checker.instance(tag)
        self._compiles[tag] = Compiles()
        checks = self._checker.first_checks(instance)
        launches, earlier = no_gpu.launches, compilers.so_far()
        is_wrong = instance.host.on_any_rank(any(check.faults for check in checks))
        leftovers = leftover_work.find(instance, SECOND_DRAW) if thorough and not is_wrong else ()
        found = None if is_wrong else memory_growth.find(instance)
        return Evidence(
            checks,
            compile_only=no_gpu.launches > launches,
            uses_torch="torch" in sys.modules,
            growth=found,
            leftovers=leftovers,
            compiles=compilers.since(earlier) if found else None,  # a likely cause of growth
            changed_settings=settings.changed_since(self._settings),
        )

    def inspect(self, tag: Tag, timer: str | None, is_recount: bool) -> Inspection | RecordsLost:
        if tag not in self._instances:
            self._instances[tag] = self._checker.instance(tag)
            self._call_until(tag, 2, float("inf"))
        instance = self._instances[tag]
        self._call_until(tag, _CALLS_BEFORE_INSPECTION, _SECONDS_BEFORE_INSPECTION)
        by_call = calls.allocated(instance, is_recount)
        inspection = Inspection(None, *calls.extremes(by_call))
        if not runtime.started_cuda():
            return inspection
        work = cupti.device_work(instance, len(by_call))
        untimed = untimed_work.find(instance, timer)
        if isinstance(work, RecordsLost):
            return work
        if isinstance(untimed, RecordsLost):
            return untimed
        return inspection._replace(device_work=work, untimed=untimed)

    def choose_timer(self, tag: Tag, name: str, cache: str | None) -> Method:
        timer = self._timers[tag] = timers.make(name, self._instances[tag], cache)
        return Method(timer.name, timer.cache, timer.in_blocks)

    def take(self, tag: Tag, calls: int, samples: int, counted: bool) -> Samples | RecordsLost:
        """Seconds a call, for each of `samples` blocks. Compiling is allowed unless `counted`."""
        earlier = compilers.so_far()
        collecting = gc.isenabled()
        gc.disable()
        try:
            taken = self._timers[tag].take(calls, samples)
        finally:
            if collecting:
                gc.enable()
        self._calls[tag] += calls * samples
        if counted:
            self._count_compiles(tag, earlier)
        return taken

    def finish(self, tag: Tag, thorough: bool, recount: bool, with_allocations: bool) -> Evidence:
        instance, timer = self._instances[tag], self._timers.get(tag)
        evidence = Evidence(wall=typical_wall(instance) if timer and timer.on_device else None)
        if thorough:
            earlier = compilers.so_far()
            self._call_until(tag, _SOAK_CALLS, _SOAK_SECONDS)
            self._count_compiles(tag, earlier)
        if thorough or recount:
            has_budget = self.outline.implementations[tag].allocations is not None
            counted = calls.take(instance, has_budget, with_allocations, is_long=recount)
            if {"triton", "torch._dynamo"} & sys.modules.keys():
                compiles = self._compiles[tag]
                counted.counts["compilations"] = compiles.kernels + compiles.graphs
            evidence = evidence._replace(**counted._asdict())

        moment = f"after {self._calls[tag]:,} calls"
        check, result = self._checker.last_check(instance, instance.call, moment)
        checks = [check]
        if thorough:
            evidence = evidence._replace(uniform_inputs=uniform_inputs.find(instance, result))
        del result
        if timer and timer.replay:
            checks.append(self._checker.last_check(instance, timer.replay, "on a graph replay")[0])
        if thorough and not instance.host.on_any_rank(any(each.faults for each in checks)):
            redrawing = stored_answers.search(self._checker, tag, instance)
            evidence = evidence._replace(redrawing=redrawing)
        return evidence._replace(
            checks=tuple(checks),
            compiles=self._compiles[tag],
            changed_settings=settings.changed_since(self._settings),
        )

    def _call_until(self, tag: Tag, total_calls: int, most_seconds: float) -> None:
        instance = self._instances[tag]
        deadline = clock.monotonic() + most_seconds
        made = 0
        while self._calls[tag] < total_calls and instance.host.on_any_rank(
            clock.monotonic() < deadline
        ):
            batch = min(made // 4 + 1, total_calls - self._calls[tag])
            for _ in range(batch):
                instance.prelude()
                instance.call()
            runtime.synchronize()
            made += batch
            self._calls[tag] += batch

    def _count_compiles(self, tag: Tag, earlier: Compiles) -> None:
        pairs = zip(self._compiles[tag], compilers.since(earlier), strict=True)
        self._compiles[tag] = Compiles(*map(sum, pairs))
