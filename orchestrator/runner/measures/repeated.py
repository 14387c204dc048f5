"""Takes one process's samples of launch or steady, from every implementation and side in turns."""

import contextlib
from collections.abc import Iterator

from orchestrator.gates import judge
from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case, Skipped
from orchestrator.protocol.replies import Evidence, Fault, Inspection
from orchestrator.runner import asking
from orchestrator.runner.lab import Lab
from orchestrator.runner.measures import interpreter
from orchestrator.runner.sampling import turns
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.sampling.turns import Seat
from orchestrator.runner.trial import CaseRun, Failed, Measurement, Side
from orchestrator.runner.workers.factory import WorkerKey


def lane_of(lab: Lab, side: Side, case: Case) -> WorkerKey:
    uses_cupti = case.measure == "steady" and case.spec.options.timer in (None, "cupti")
    kind = "traced" if uses_cupti and lab.has_gpu_for(case) else "plain"
    return WorkerKey(side, case.group, case.threads, kind, case.spec.options.ranks)


def visit(lab: Lab, trial: CaseRun, effort: Effort) -> None:
    workers = {side: _open(lab, trial, side) for side in trial.sides_in_order() if trial.due(side)}
    recounted = {each.tag for each in trial.due() if trial.needs_recount(each.tag)}
    seats = []
    for side, worker in workers.items():
        for reading in trial.due(side):
            with _going_on_if_refused(lab):
                seats += _prepare(lab, reading, worker, reading.tag in recounted)
    timed = [seat for seat in seats if effort.is_timed and _choose_timer(lab, seat)]
    turns.take_samples(lab, timed, trial.case, effort)
    for seat in seats:
        with _going_on_if_refused(lab):
            _finish(seat, seat.reading.tag in recounted)
            if lab.conditions.require_check:
                asking.require_check(trial, seat.reading, seat.worker)
    for side, worker in workers.items():
        with asking.on_behalf_of([seat.reading for seat in seats if seat.reading.side == side]):
            worker.ask("close")
    for seat in seats:
        seat.reading.visits += 1
        seat.keep_samples()


@contextlib.contextmanager
def _going_on_if_refused(lab: Lab) -> Iterator[None]:
    """A wrong result leaves its worker fit for use, which spares a new import of torch."""
    try:
        yield
    except Failed as failed:
        if not failed.failure.faults or judge.spoils_worker(failed.failure.faults):
            raise
        for reading in failed.readings:
            reading.failure = failed.failure
            lab.announce(reading.side, reading.id, failed.failure)


def _open(lab: Lab, trial: CaseRun, side: Side) -> Worker:
    case = trial.cases[side]
    with asking.on_behalf_of(trial.due(side)):
        worker = lab.residents.with_file(lane_of(lab, side, case), case.spec.file)
        worker.allow(lab.timeout(case))
        outline = worker.ask("open", case)
    if isinstance(outline, Skipped):
        for reading in trial.due(side):
            reading.skip = outline.reason
    else:
        trial.outline(side, outline)
    return worker


def _prepare(lab: Lab, reading: Measurement, worker: Worker, is_recount: bool) -> list[Seat]:
    thorough = reading.visits == 0
    evidence: Evidence | Skipped = asking.ask_open_case(worker, reading, "prepare", thorough)
    if isinstance(evidence, Skipped):
        reading.skip = evidence.reason
        return []
    asking.admit(reading, evidence, worker, "growth")
    interpreter.check_if_unchecked(lab, reading)
    seat = Seat(reading, worker, evidence.uses_torch)
    if evidence.uses_torch and lab.has_gpu_for(reading.case) and (thorough or is_recount):
        seat.inspection = _inspect(lab, reading, worker, is_recount)
        asking.refuse(reading, judge.untimed_work(seat.inspection), worker)
        if work := seat.inspection.device_work:
            reading.device_work = work
            asking.refuse(reading, judge.unexpected_kernels(reading.terms, work), worker)
    return [seat]


def _inspect(lab: Lab, reading: Measurement, worker: Worker, is_recount: bool) -> Inspection:
    """Only the traced lane's worker may run a profiler, so it stands in for the other."""
    case = reading.case
    lane = lane_of(lab, reading.side, case)
    request = ("inspect", case.spec.options.timer if case.measure == "steady" else None, is_recount)
    if lane.kind == "traced":
        return Inspection(*asking.ask_open_case(worker, reading, *request))
    with asking.on_behalf_of([reading]):
        tracer = lab.residents.with_file(lane._replace(kind="traced"), case.spec.file)
        tracer.allow(lab.timeout(case))
        tracer.ask("open", case)
        inspection = asking.ask_open_case(tracer, reading, *request)
        tracer.ask("close")
    return Inspection(*inspection)


def _choose_timer(lab: Lab, seat: Seat) -> bool:
    reading, options = seat.reading, seat.reading.case.spec.options
    on_gpu = bool(reading.device_work and reading.device_work.names)
    timer, cache = options.timer or ("cupti" if on_gpu else "wall"), options.cache
    if reading.case.measure == "launch":
        timer, cache = "launch", None
    elif reading.compile_only:
        reading.skip = "with no GPU a Triton kernel is compiled and checked, but not run"
        if reading.checked == "none":
            reading.skip = "with no GPU a Triton kernel is compiled, but not run"
            reading.skip += f"; not checked: {reading.unchecked_reason}"
    elif timer != "wall" and not lab.has_gpu_for(reading.case):
        reading.skip = f"the {timer} timer needs a GPU"
    elif timer != "wall" and not on_gpu:
        advice = 'Put its tensors on b.device, or use timer="wall".'
        fault = Fault("timer", f"work on the GPU for the {timer} timer to read", "none", advice)
        asking.refuse(reading, [fault], seat.worker)
    elif not on_gpu:
        if reading.device_work:
            reading.notes["does no work on the GPU, so the wall clock timed it"] = None
        if cache == "cold":
            reading.notes['cache="cold" is for a GPU; the CPU\'s caches were warm'] = None
        cache = None
    if reading.skip:
        return False
    method = asking.ask_open_case(seat.worker, reading, "choose_timer", timer, cache)
    reading.method = method._replace(timer="compile-only") if reading.compile_only else method
    return True


def _finish(seat: Seat, is_recount: bool) -> None:
    reading, worker = seat.reading, seat.worker
    thorough = reading.visits == 0
    most, least = _inspected_counts(seat.inspection)
    evidence: Evidence = asking.ask_open_case(
        worker, reading, "finish", thorough, is_recount, "allocations" not in most
    )
    if evidence.counts is not None:
        least = (evidence.least_counts or {}) | least
        evidence = evidence._replace(counts=evidence.counts | most, least_counts=least)
    expected = ("counts",) if thorough or is_recount else ()
    asking.admit(reading, evidence, worker, "compiles", *expected)
    if evidence.wall:
        reading.walls.append(evidence.wall)
    with asking.on_behalf_of([reading]):
        reading.software = reading.software or worker.ask("software")


def _inspected_counts(inspection: Inspection | None) -> tuple[dict[str, int], dict[str, int]]:
    """The most of any call, and the least."""
    if not inspection:
        return {}, {}
    if not (work := inspection.device_work):
        return inspection.counts, inspection.least_counts
    most, least = {"kernels": work.kernels}, {"kernels": work.least_kernels}
    return inspection.counts | most, inspection.least_counts | least
