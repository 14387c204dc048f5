"""The loop. Each pass gives every case that wants it one more process.

Passes are outermost, so a row's processes are spread over its group's whole time.
"""

import contextlib
import itertools
from collections.abc import Callable

import orjson

from orchestrator.protocol.cases import REPEATED
from orchestrator.runner.lab import Lab
from orchestrator.runner.measures import first_call, memory_estimate, repeated
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.trial import CaseRun, Failed
from orchestrator.runner.workers import preload
from orchestrator.runner.workers.factory import WorkerKey


def measure(
    lab: Lab,
    trials: list[CaseRun],
    effort: Effort,
    wants_more: Callable[[CaseRun], bool] | None = None,
) -> None:
    """By default each case gets as many passes as `effort` gives it processes."""
    wants_more = wants_more or (lambda trial: trial.passes < effort.processes_for(trial.case))
    lab.progress.expect(sum(effort.processes_for(trial.case) for trial in trials if trial.due()))
    for _, of_group in itertools.groupby(trials, key=lambda trial: trial.case.group):
        group = sorted(of_group, key=lambda trial: _order(lab, trial))
        while pending := [trial for trial in group if trial.due() and wants_more(trial)]:
            lab.workers.hash_seed = pending[0].passes
            files = _first_files(lab, pending)
            _reuse_discovery_workers(lab, files)
            preload.give(lab, files)
            for trial in pending:
                _visit(lab, trial, effort)
            lab.residents.retire_all()
            lab.count_other_gpu_processes()
        for side in group[0].cases:
            lab.workers.discard_caches((side, group[0].case.group))


def _order(lab: Lab, trial: CaseRun) -> tuple[int, int, str]:
    """Cases that share a worker come together, and before those that start their own.

    Starts come last: a worker that was started for compile may hold the GPU until its turn.
    """
    case = trial.case
    if case.measure not in REPEATED:
        return 1 if case.measure == "compile" else 2, 0, ""
    return 0, case.threads, repeated.lane_of(lab, next(iter(trial.cases)), case).kind


def _first_files(lab: Lab, pending: list[CaseRun]) -> dict[WorkerKey, str]:
    """What each resident of the next pass will import first."""
    files: dict[WorkerKey, str] = {}
    for trial in (each for each in pending if not each.scarce_memory):
        for side in trial.sides_in_order():
            case = trial.cases[side]
            if case.measure in REPEATED:
                lane = repeated.lane_of(lab, side, case)
                files.setdefault(lane, case.spec.file)
                if lab.gpu and not trial.passes:  # it counts the kernels
                    files.setdefault(lane._replace(kind="traced"), case.spec.file)
            # Its forks then read up to 2% higher, which only a comparison cancels.
            elif len(trial.cases) > 1 and (origin := first_call.forking_lane(lab, side, case)):
                files.setdefault(origin, case.spec.file)
    return files


def _reuse_discovery_workers(lab: Lab, files: dict[WorkerKey, str]) -> None:
    """They have only imported, so one that no plain case needs can be the traced one."""
    for lane in [each for each in files if each.kind == "traced"]:
        plain = lane._replace(kind="plain")
        if plain in lab.residents and plain not in files:
            lab.residents.reassign(plain, lane)


def _visit(lab: Lab, trial: CaseRun, effort: Effort) -> None:
    lab.progress.advance(f"{trial.case.id} (process {trial.passes + 1})")
    while trial.due():
        try:
            if trial.case.measure in REPEATED:
                _visit_repeated(lab, trial, effort)
            else:
                first_call.visit(lab, trial)
        except Failed as failed:
            lab.residents.retire_all()  # whatever went wrong may have left its mark on them
            for reading in failed.readings or trial.due():
                reading.failure = failed.failure
                lab.announce(reading.side, reading.id, failed.failure)
    _note_samples(lab, trial)
    trial.passes += 1


def _visit_repeated(lab: Lab, trial: CaseRun, effort: Effort) -> None:
    is_contested = len({reading.side for reading in trial.due()}) > 1
    if is_contested and not trial.passes and (memory := memory_estimate.scarce_memory(lab, trial)):
        trial.scarce_memory = memory
        note = f"too large to hold twice in {memory} memory, so the sides alternated by process"
        lab.progress.say(f"{trial.case.id}: {note}")
        for reading in trial.readings():
            reading.notes[note] = None
    if not trial.scarce_memory:
        repeated.visit(lab, trial, effort)
        return
    for side in trial.sides_in_order():
        lab.residents.retire_all()
        repeated.visit(lab, trial.only(side), effort)
    lab.residents.retire_all()


def _note_samples(lab: Lab, trial: CaseRun) -> None:
    """Written as they come, so that a run which is killed leaves what it had measured."""
    lines = []
    for reading in trial.readings():
        if reading.device_work or (lab.gpu and reading.phases):
            others = (reading.other_gpu_processes, lab.other_gpu_processes)
            reading.other_gpu_processes = max(each or 0 for each in others)
        if len(reading.samples) > trial.passes:
            note = {"id": reading.id, "side": reading.side.name, "samples": reading.samples[-1]}
            lines.append(orjson.dumps(note, option=orjson.OPT_APPEND_NEWLINE))
    if lines:
        with contextlib.suppress(OSError), (lab.diagnostics / "samples.jsonl").open("ab") as file:
            file.writelines(lines)
