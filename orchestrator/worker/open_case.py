"""A case that is held open, so that the parent can take samples from it in turns."""

import gc
import sys
import time
from collections import Counter

from orchestrator.findings import Evidence, Inspection, Method, RecordsLost
from orchestrator.model import Compiles, Tag
from orchestrator.worker import census, compilers, growth, host, no_gpu, settings, timers
from orchestrator.worker.checking import Checker
from orchestrator.worker.instance import Instance
from orchestrator.worker.subject import Subject
from orchestrator.worker.timers import cupti
from orchestrator.worker.timers.base import Timer
from orchestrator.worker.timers.wall import typical_wall

# A result can go wrong only after many calls, so those that sampling did not make are made after.
_SOAK_CALLS, _SOAK_SECONDS = 2000, 0.25
_CALLS_BEFORE_INSPECTION, _SECONDS_BEFORE_INSPECTION = 20, 0.01


class OpenCase:
    def __init__(self, subject: Subject) -> None:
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

    def prepare(self, tag: Tag) -> Evidence:
        if tag is not None:
            self._checker.compute_reference()
        instance = self._instances[tag] = self._checker.instance(tag)
        self._compiles[tag] = Compiles()
        checks = self._checker.first_checks(instance)
        launches, earlier = no_gpu.launches, compilers.so_far()
        is_wrong = instance.host.on_any_rank(any(check.faults for check in checks))
        found = None if is_wrong else growth.find(instance)
        return Evidence(
            checks,
            compile_only=no_gpu.launches > launches,
            uses_torch="torch" in sys.modules,
            growth=found,
            compiles=compilers.since(earlier) if found else None,  # a likely cause of growth
            changed_settings=settings.changed_since(self._settings),
        )

    def inspect(self, tag: Tag) -> Inspection | RecordsLost:
        if tag not in self._instances:
            self._instances[tag] = self._checker.instance(tag)
            self._call_until(tag, 2, float("inf"))
        instance = self._instances[tag]
        self._call_until(tag, _CALLS_BEFORE_INSPECTION, _SECONDS_BEFORE_INSPECTION)
        allocations = census.most_allocated(instance)
        work = cupti.device_work(instance) if host.started_cuda() else None
        return work if isinstance(work, RecordsLost) else Inspection(work, allocations)

    def choose_timer(self, tag: Tag, name: str, cache: str | None) -> Method:
        timer = self._timers[tag] = timers.make(name, self._instances[tag], cache)
        return Method(timer.name, timer.cache, timer.in_blocks)

    def take(self, tag: Tag, calls: int, samples: int, counted: bool) -> list[float] | RecordsLost:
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

    def finish(self, tag: Tag, thorough: bool, with_allocations: bool) -> Evidence:
        instance, timer = self._instances[tag], self._timers.get(tag)
        wall = typical_wall(instance) if timer and timer.on_device else None
        counts = autotune = None
        if thorough:
            earlier = compilers.so_far()
            self._call_until(tag, _SOAK_CALLS, _SOAK_SECONDS)
            self._count_compiles(tag, earlier)
            has_budget = self.outline.implementations[tag].allocations is not None
            counts, autotune = census.take(instance, has_budget, with_allocations)
            if {"triton", "torch._dynamo"} & sys.modules.keys():
                counts["compilations"] = self._compiles[tag].kernels + self._compiles[tag].graphs

        moment = f"after {self._calls[tag]:,} calls"
        checks = [self._checker.last_check(instance, instance.call, moment)]
        if timer and timer.replay:
            checks.append(self._checker.last_check(instance, timer.replay, "on a graph replay"))
        return Evidence(
            tuple(checks),
            counts=counts,
            autotune=autotune,
            compiles=self._compiles[tag],
            changed_settings=settings.changed_since(self._settings),
            wall=wall,
        )

    def _call_until(self, tag: Tag, total_calls: int, most_seconds: float) -> None:
        instance = self._instances[tag]
        deadline = time.monotonic() + most_seconds
        made = 0
        while self._calls[tag] < total_calls and instance.host.on_any_rank(
            time.monotonic() < deadline
        ):
            batch = min(made // 4 + 1, total_calls - self._calls[tag])
            for _ in range(batch):
                instance.prelude()
                instance.call()
            host.synchronize()
            made += batch
            self._calls[tag] += batch

    def _count_compiles(self, tag: Tag, earlier: Compiles) -> None:
        pairs = zip(self._compiles[tag], compilers.since(earlier), strict=True)
        self._compiles[tag] = Compiles(*map(sum, pairs))
