"""A case that is held open, so that the parent can take samples from it in turns."""

import contextlib
import gc
import sys
from collections import Counter

from orchestrator.protocol import requests
from orchestrator.protocol.cases import Compiles, Tag
from orchestrator.protocol.catalog import (
    AFTER_SAMPLING,
    BEFORE_SAMPLING,
    COUNTERS,
    LAST,
    TIMERS,
    implementation,
)
from orchestrator.protocol.comparisons import Check
from orchestrator.protocol.outputs import Movement, Role
from orchestrator.protocol.replies import (
    Counts,
    Evidence,
    Finding,
    Inspection,
    Method,
    RecordsLost,
    Samples,
)
from orchestrator.worker import clock, compilers, counters, device_lock, devices, no_gpu, settings
from orchestrator.worker.checks import probes, untimed_work, without_cupti
from orchestrator.worker.checks.against_base.outputs import Outputs
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.checks.references import FIRST_DRAW
from orchestrator.worker.counters import native_kernels
from orchestrator.worker.instance import Instance
from orchestrator.worker.loading.body import Body
from orchestrator.worker.no_gpu import native_launches, wide_products
from orchestrator.worker.timers import cupti
from orchestrator.worker.timers.base import Timer
from orchestrator.worker.timers.launch import typical_wall

# A result can go wrong only after many calls, so those that sampling did not make are made after.
_SOAK_CALLS = 2000
_SOAK_SECONDS = 0.15  # the most that this may add to a row
# What is counted and traced should be a warm call, whose caches have filled.
_CALLS_BEFORE_INSPECTION = 20
_SECONDS_BEFORE_INSPECTION = 0.01  # a slow call gets fewer


class HeldCase:
    """Answers the requests about one open case, for each of its implementations by tag.

    They come in the order `prepare`, `inspect`, `choose_timer`, `take_samples` and `finish`.
    protocol/requests.py says what each asks for.
    """

    def __init__(self, body: Body, is_first_process: bool) -> None:
        self._settings = settings.current()
        with _widening_if(no_gpu.installed):
            self._checker = Checker(body)
        # Those that are never timed here, and keep no_gpu/wide_products.py's quicker products.
        self._widened: set[Tag] = set()
        self.declarations = self._checker.declarations
        self._instances: dict[Tag, Instance] = {}
        self._timers: dict[Tag, Timer] = {}
        self._outputs: dict[Tag, Outputs] = {}
        self._timed_on_device: set[Tag] = set()
        self._calls: Counter[Tag] = Counter()
        self._compiles: dict[Tag, Compiles] = {}  # since warm-up
        # With no GPU, a Triton kernel is checked elsewhere, and its reference may never be needed.
        if is_first_process and not no_gpu.installed:
            self._checker.compute_reference()

    def answering_for(self, tag: Tag) -> contextlib.AbstractContextManager[None]:
        """Returns the context that every call of this implementation must be made in."""
        return _widening_if(tag in self._widened)

    def prepare(self, request: requests.Prepare) -> Evidence:
        """Makes an implementation's first calls, and returns the evidence for the early gates.

        With no GPU, large 16-bit products are first computed in a wider type, which is quicker. If
        the calls then show that this implementation is timed here, they are made again with torch's
        own.
        """
        products = wide_products.products
        with _widening_if(no_gpu.installed):
            evidence = self._prepare(request)
        if wide_products.products == products:
            return evidence
        if not evidence.compile_only:
            return self._prepare(request)
        self._widened.add(request.tag)
        return evidence

    def _prepare(self, request: requests.Prepare) -> Evidence:
        tag, checker, launches_before = request.tag, self._checker, no_gpu.launches
        if tag is not None and request.is_first_process:
            checker.compute_reference()
        instance = self._instances[tag] = checker.instance(tag)
        self._compiles[tag] = Compiles()
        if not request.is_checked:
            instance.prelude()
            with native_launches.counting_launches():
                instance.call()
            return Evidence(compile_only=no_gpu.launches > launches_before)
        if request.kept_elements:
            self._outputs[tag] = Outputs(instance, request.kept_elements, request.possible_buffers)
        if request.is_first_process:
            checks = checker.first_checks(instance)
        else:  # its result is checked at the end
            checks = ()
            instance.prelude_to_check(FIRST_DRAW)
            instance.call()
        launches, earlier = no_gpu.launches, compilers.so_far()
        found = probes.run([BEFORE_SAMPLING], checker, instance, checks, request.is_first_process)
        evidence = Evidence(
            (Finding("results", checks), *found, self._changed_settings()),
            compile_only=no_gpu.launches > launches or instance.is_only_compiled,
            uses_torch="torch" in sys.modules,
            outputs=self._outputs[tag].described() if request.kept_elements else None,
        )
        if any(evidence.of("memory_growth")):  # compiling is a likely cause of that
            return evidence.plus(Finding("compiling", compilers.since(earlier)))
        return evidence

    def save_outputs(self, request: requests.SaveOutputs) -> dict[str, str]:
        return self._outputs[request.tag].save(request.file, request.view)

    def compare_outputs(self, request: requests.CompareOutputs) -> Check:
        return self._outputs[request.tag].compare(request.file, request.own_names, request.view)

    def find_role(self, request: requests.FindRole) -> Role:
        return self._outputs[request.tag].role(request.name, request.may_race)

    def is_passed_on(self, request: requests.IsPassedOn) -> bool:
        return self._outputs[request.tag].is_passed_on(request.name)

    def rearrange_inputs(self, request: requests.RearrangeInputs) -> dict[str, Movement]:
        return self._outputs[request.tag].on_rearranged_inputs(request.how)

    def close(self) -> None:
        """Leaves the case's tensors as one call would, since a script goes on with them."""
        for outputs in self._outputs.values():
            outputs.restore()

    def inspect(self, request: requests.Inspect) -> Inspection | RecordsLost:
        """Counts what a warm call does, and on a GPU traces its kernels."""
        if (tag := request.tag) not in self._instances:
            self._instances[tag] = self._checker.instance(tag)
            self._call_until(tag, 2, float("inf"))
        instance = self._instances[tag]
        if not instance.is_brief:
            self._call_until(tag, _CALLS_BEFORE_INSPECTION, _SECONDS_BEFORE_INSPECTION)
        profiled = [name for name, entry in COUNTERS.items() if entry.uses_profiler]
        evidence = counters.take(instance, profiled, request.is_recount)
        if not devices.current.is_in_use():
            return Inspection(None, evidence)
        with device_lock.changed_to(device_lock.ALONE):
            if without_cupti.applies(instance):
                return without_cupti.inspection(instance, evidence)
            traced = cupti.device_work(instance, counters.window(instance, request.is_recount))
            untimed = untimed_work.find(instance, request.timer)
        if isinstance(traced, RecordsLost):
            return traced
        if isinstance(untimed, RecordsLost):
            return untimed
        work, counts = native_kernels.with_machine_code(instance, *traced, evidence.details)
        earlier = evidence.counts or Counts({}, {})
        counts = Counts(earlier.most | counts.most, earlier.least | counts.least)
        found = Finding("untimed_work", untimed), Finding("kernel_names", work.names)
        return Inspection(work, evidence._replace(counts=counts).plus(*found))

    def choose_timer(self, request: requests.ChooseTimer) -> Method:
        entry, kind = TIMERS[request.timer], implementation("worker.timers", request.timer).TIMER
        cache = request.cache or ("cold" if entry.on_device else "warm")
        timer = self._timers[request.tag] = kind(self._instances[request.tag], cache)
        if entry.on_device:
            self._timed_on_device.add(request.tag)
        return Method(request.timer if entry.is_selectable else "wall", cache, timer.in_blocks)

    def take_samples(self, request: requests.TakeSamples) -> Samples | RecordsLost:
        earlier = compilers.so_far()
        collecting = gc.isenabled()
        gc.disable()
        try:
            taken = self._timers[request.tag].take(request.calls, request.samples)
        finally:
            if collecting:
                gc.enable()
        self._calls[request.tag] += request.calls * request.samples
        if not request.is_warm_up:
            self._count_compiles(request.tag, earlier)
        return taken

    def finish(self, request: requests.Finish) -> Evidence:
        """Makes the last checks and counts after sampling, and returns their evidence."""
        tag, checker, is_first = request.tag, self._checker, request.is_first_process
        instance, timer = self._instances[tag], self._timers.get(tag)
        if is_first and not instance.is_brief:
            earlier = compilers.so_far()
            self._call_until(tag, _SOAK_CALLS, _SOAK_SECONDS)
            self._count_compiles(tag, earlier)
        evidence = self._counted(request) if is_first or request.is_recount else Evidence()

        check, digest = checker.last_check(instance, request.checked_digest)
        checks = [check._replace(calls=self._calls[tag])]
        if timer and timer.replay:
            checks.append(checker.later_check(instance, timer.replay, "graph replay"))
        if outputs := self._outputs.get(tag):
            outputs.repeat()
            evidence = evidence._replace(
                outputs=outputs.described()._replace(calls=self._calls[tag])
            )
        evidence = evidence._replace(result_digest=digest).plus(
            Finding("results", tuple(checks)),
            *probes.run([AFTER_SAMPLING, LAST], checker, instance, checks, is_first),
            Finding("compiling", self._compiles[tag]),
            self._changed_settings(),
        )
        if tag not in self._timed_on_device:
            return evidence
        # Last, or the other side would wait through all of the above for its turn.
        with device_lock.changed_to(device_lock.ALONE):
            return evidence._replace(wall=typical_wall(instance))

    def call_again(self, tag: Tag) -> None:
        """Makes one more call, for the record of what a row runs."""
        with self.answering_for(tag):
            self._instances[tag].prelude()
            self._instances[tag].call()
        devices.synchronize()

    def _counted(self, request: requests.Finish) -> Evidence:
        names = [n for n, each in COUNTERS.items() if request.may_profile or not each.uses_profiler]
        evidence = counters.take(self._instances[request.tag], names, request.is_recount)
        if evidence.counts and compilers.has_loaded_any():
            compiles = self._compiles[request.tag]
            evidence.counts.most["compilations"] = compiles.total
        return evidence

    def _changed_settings(self) -> Finding:
        return Finding("settings", settings.changed_since(self._settings))

    def _call_until(self, tag: Tag, total_calls: int, most_seconds: float) -> None:
        """Calls an implementation until it has had `total_calls` in all, or the time is up."""
        instance = self._instances[tag]
        deadline = clock.monotonic() + most_seconds
        made = 0
        while self._calls[tag] < total_calls and instance.runtime.on_any_rank(
            clock.monotonic() < deadline
        ):
            batch = min(made // 4 + 1, total_calls - self._calls[tag])
            for _ in range(batch):
                instance.prelude()
                instance.call()
            devices.synchronize()
            made += batch
            self._calls[tag] += batch

    def _count_compiles(self, tag: Tag, earlier: Compiles) -> None:
        pairs = zip(self._compiles[tag], compilers.since(earlier), strict=True)
        self._compiles[tag] = Compiles(*map(sum, pairs))


def _widening_if(condition: bool) -> contextlib.AbstractContextManager[None]:
    return wide_products.standing_in() if condition else contextlib.nullcontext()
