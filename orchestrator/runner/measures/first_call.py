"""Takes one sample of a start or of compile: a new process for each implementation and side."""

import contextlib
import time
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

from orchestrator.gates import judge
from orchestrator.process import environment
from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case, Skipped
from orchestrator.protocol.replies import FirstCall, Method
from orchestrator.runner import asking
from orchestrator.runner.lab import Lab
from orchestrator.runner.measures import interpreter
from orchestrator.runner.trial import CaseRun, Failed, Measurement, Side
from orchestrator.runner.workers.factory import WARM_KINDS, WorkerKey

_ATTEMPTS = 3
_REAL_HOME = "it fails with a private home folder, so a cache in the real one may have served it"


def forking_lane(lab: Lab, side: Side, case: Case) -> WorkerKey | None:
    """A start needs a new interpreter. For compile, a fork after the imports is as good."""
    is_forked = case.measure == "compile" and case.spec.options.ranks == 1
    if is_forked and ("unforkable", side, case.spec.file) not in lab.memo:
        return _lane(lab, side, case, "compile")
    return None


def _lane(lab: Lab, side: Side, case: Case, kind: str) -> WorkerKey:
    has_private_home = _real_home_key(side, case) not in lab.memo
    return WorkerKey(
        side, case.group, case.threads, kind, case.spec.options.ranks, has_private_home
    )


def visit(lab: Lab, trial: CaseRun) -> None:
    # Their hold on the GPU would shorten its start for the next process.
    lab.residents.retire_all(WARM_KINDS)
    recounted = {each.tag for each in trial.due() if trial.needs_recount(each.tag)}
    for side in trial.sides_in_order():
        while due := trial.due(side):  # the first sample brings the baselines to light
            thorough = due[0].visits == 0 or due[0].tag in recounted
            _sample_in_some_home(lab, trial, due[0], thorough)


def _sample_in_some_home(lab: Lab, trial: CaseRun, reading: Measurement, thorough: bool) -> None:
    """A private home hides unknown compilers' caches, and perhaps something that is needed."""
    key = _real_home_key(reading.side, reading.case)
    try:
        _sample(lab, trial, reading, thorough)
    except Failed as failed:
        if key in lab.memo or reading.visits or not failed.failure.traceback or failed.timed_out:
            raise
        lab.memo[key] = True
        lab.residents.retire_all()
        _sample(lab, trial, reading, thorough)
    if key in lab.memo:
        reading.caveats[_REAL_HOME] = None


def _sample(lab: Lab, trial: CaseRun, reading: Measurement, thorough: bool) -> None:
    case = reading.case
    warm_caches = ("filled", reading.side, case.id.rpartition("/")[0], reading.tag)
    if case.measure == "warm_start" and warm_caches not in lab.memo:
        _take(lab, reading, warm_caches, thorough=False)
        lab.memo[warm_caches] = True
    # A cache cannot be moved, so a cold start that a warm one will follow fills it in place.
    will_be_reused = "warm_start" in case.spec.options.measures and warm_caches not in lab.memo
    keeps_caches = case.measure == "warm_start" or (case.measure == "cold_start" and will_be_reused)
    caches = warm_caches if keeps_caches else "one sample"

    for attempts_left in reversed(range(_ATTEMPTS)):
        if case.measure != "warm_start":
            lab.workers.discard_caches(caches)
        sample, worker = _take(lab, reading, caches, thorough)
        if isinstance(sample, Skipped):
            reading.skip = sample.reason
            return
        trial.outline(reading.side, sample.outline)
        if reading not in trial.due():  # a filter asks only for baselines
            return
        if sample.unprimed:
            lab.memo[_priming_key(reading)] = sample.unprimed
        elif case.measure != "warm_start":
            reading.first_attempt = reading.first_attempt or sample
        if not (attempts_left and (sample.unprimed or sample.compiled_bytecode)):
            if keeps_caches:
                lab.memo[warm_caches] = True
            _keep(lab, reading, sample, worker, thorough)
            if lab.conditions.require_check:
                asking.require_check(trial, reading, worker)
            return


def _take(
    lab: Lab, reading: Measurement, caches: Hashable, thorough: bool
) -> tuple[FirstCall | Skipped, Worker]:
    case, spawned = reading.case, time.time()
    with asking.on_behalf_of([reading]), _new_process(lab, reading, caches) as worker:
        worker.allow(lab.timeout(case))
        if case.measure == "compile":
            prime = lab.memo.get(_priming_key(reading), ())
            sample = worker.ask("compile_sample", case, reading.tag, thorough, prime)
        else:
            sample = worker.ask("start_sample", case, reading.tag, thorough)
        reading.rank_skews += worker.skews
        reading.software = software = worker.ask("software")
    if case.measure != "warm_start" and not isinstance(sample, Skipped):
        built = _built_between(software.libraries, lab.started, spawned, lab.scratch.resolve())
        asking.refuse(reading, judge.prebuilt_libraries(built), worker)
    return sample, worker


def _built_between(files: Iterable[str], start: float, end: float, scratch: Path) -> list[str]:
    outside = (path for path in map(Path, files) if not path.is_relative_to(scratch))
    return [str(path) for path in outside if path.is_file() and start < path.stat().st_mtime < end]


@contextlib.contextmanager
def _new_process(lab: Lab, reading: Measurement, caches: Hashable) -> Iterator[Worker]:
    case, side = reading.case, reading.side
    if lane := forking_lane(lab, side, case):
        origin = lab.residents.with_file(lane, case.spec.file)
        origin.allow(lab.conditions.timeout)
        if origin.ask("can_fork"):
            environment.empty_kernel_caches(lab.residents.caches(lane))
            origin.ask("fork")
            yield origin
            origin.ask("leave")
            return
        lab.memo["unforkable", side, case.spec.file] = True
        lab.residents.retire(lane)
    fresh = _lane(lab, side, case, "fresh")
    worker = lab.workers.start(fresh, lab.workers.caches(caches))
    try:
        yield worker
    finally:
        worker.stop()


def _keep(
    lab: Lab, reading: Measurement, sample: FirstCall, worker: Worker, thorough: bool
) -> None:
    measure, evidence = reading.case.measure, sample.evidence
    is_eager_baseline = reading.tag is not None and not (evidence.counts or {})["compilations"]
    if measure == "compile" and is_eager_baseline:
        reading.skip = "this baseline compiles nothing"
        return
    of_warm_calls = ("counts", "growth") if thorough else ()
    asking.admit(reading, evidence, worker, "compiles", *of_warm_calls)
    interpreter.check_if_unchecked(lab, reading)
    if (first := reading.first_attempt) and first is not sample:
        later = [each for each in (*reading.phases, sample.phases) if each is not first.phases]
        faults = judge.unknown_cache(first.phases, first.incidental_seconds, later)
        asking.refuse(reading, faults, worker)

    if sample.compiled_bytecode:
        reading.notes["includes compiling Python sources whose bytecode cannot be kept"] = None
    cache = "warm" if measure == "warm_start" else "cold"
    reading.method = Method("compile-only" if reading.compile_only else "wall", cache, False)
    reading.samples.append([sample.seconds])
    reading.phases.append(sample.phases)
    reading.visits += 1


def _priming_key(reading: Measurement) -> Hashable:
    return "prime", reading.side, reading.case.group, reading.case.spec.name, reading.tag


def _real_home_key(side: Side, case: Case) -> Hashable:
    return "real home", side, case.id
