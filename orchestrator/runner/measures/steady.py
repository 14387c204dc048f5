"""steady: what a warm call's work costs, on the device if it has any there."""

from orchestrator.gates.base import Fault
from orchestrator.protocol.cases import Case, Skipped
from orchestrator.protocol.catalog import TIMERS
from orchestrator.protocol.requests import ChooseTimer
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.client import WorkerClient
from orchestrator.runner.measurement import CheckStatus
from orchestrator.runner.measures.repeated import RepeatedMeasure
from orchestrator.runner.side import Side
from orchestrator.runner.workers.factory import WorkerKey

_USUAL_DEVICE_TIMER = "cupti"


class Steady(RepeatedMeasure):
    times_the_work = True

    def _uses_profiler(self, case: Case) -> bool:
        return TIMERS[case.spec.options.timer or _USUAL_DEVICE_TIMER].uses_profiler

    def pooled_workers(self, case_run: CaseRun, side: Side) -> list[WorkerKey]:
        """Returns the usual workers, and the plain one that will take the host time."""
        keys = super().pooled_workers(case_run, side)
        is_first_on_gpu = self._resources.gpu and not case_run.passes
        return [*keys, keys[0]._replace(kind="plain")] if is_first_on_gpu else keys

    def _timer_for(self, client: WorkerClient) -> ChooseTimer | Skipped:
        case, record = client.measurement.case, client.record
        on_gpu = bool(record.device_work and record.device_work.names)
        timer = case.spec.options.timer or (_USUAL_DEVICE_TIMER if on_gpu else "wall")
        if record.compile_only:
            return _not_run(record.check)
        if record.device_work and not record.device_work.is_traced:
            return _timer_without_cupti(client, record.device_work.suits_events)
        if on_gpu:
            return ChooseTimer(client.tag, timer, case.spec.options.cache)
        if TIMERS[timer].on_device:
            if not self._resources.has_gpu_for(case):
                return Skipped(f"the {timer} timer needs a GPU")
            advice = 'Put its tensors on b.device, or use timer="wall".'
            expected = f"work on the GPU for the {timer} timer to read"
            raise client.refusal(Fault("timer", expected, "none", advice))
        if record.device_work:
            client.note("does no work on the GPU, so the wall clock timed it")
        if case.spec.options.cache == "cold":
            client.note('cache="cold" is for a GPU; the CPU\'s caches were warm')
        return ChooseTimer(client.tag, timer, None)


def _timer_without_cupti(client: WorkerClient, suits_events: bool) -> ChooseTimer | Skipped:
    """Chooses a timer where no trace can be taken.

    A timer that the benchmark names is never replaced by another.
    """
    options, why = client.measurement.case.spec.options, "CUPTI is denied or held by another tool"
    if options.timer and TIMERS[options.timer].uses_profiler:
        return Skipped(f"the {options.timer} timer cannot be used: {why}")
    if options.timer:
        return ChooseTimer(client.tag, options.timer, options.cache)
    if suits_events:
        client.note(f"{why}, so events timed it, which count the GPU's idle gaps too")
        return ChooseTimer(client.tag, "events", options.cache)
    client.note(f"{why}, and events would miss its work, so the wall clock timed it")
    return ChooseTimer(client.tag, "wall", options.cache)


def _not_run(check: CheckStatus) -> Skipped:
    if check.by == "none":
        reason = "with no GPU a kernel is compiled, but not run"
        return Skipped(f"{reason}; not checked: {check.why_not}")
    return Skipped("with no GPU a Triton kernel is compiled and checked, but not run")


MEASURE = Steady
