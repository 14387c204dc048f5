"""Finds out whether two sides can hold a case at once, by setting it up on one at a time."""

import contextlib
import re
from pathlib import Path

from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Skipped
from orchestrator.runner import asking
from orchestrator.runner.lab import Lab
from orchestrator.runner.measures import repeated
from orchestrator.runner.trial import CaseRun, Side

_GPU_HEADROOM = 1.25  # for the timer's L2 flush and the copies that later checks make


def scarce_memory(lab: Lab, trial: CaseRun) -> str | None:
    """Which memory, "host" or "GPU", is too small for the case twice."""
    for side in trial.cases:
        if trial.due(side) and (memory := _scarce_for(lab, trial, side)):
            return memory
    return None


def _scarce_for(lab: Lab, trial: CaseRun, side: Side) -> str | None:
    case = trial.cases[side]
    free_before = _free_gpu_bytes(lab)
    with asking.on_behalf_of(trial.due(side)):
        worker = lab.residents.with_file(repeated.lane_of(lab, side, case), case.spec.file)
        worker.allow(lab.timeout(case))
        if not isinstance(outline := worker.ask("open", case), Skipped):
            trial.outline(side, outline)
            for reading in trial.due(side):
                asking.ask_open_case(worker, reading, "prepare", False)
        peak, free = _peak_bytes(worker), _free_gpu_bytes(lab)
        worker.ask("close")
    if 2 * peak > lab.workers.max_memory:
        return "host"
    return "GPU" if free < _GPU_HEADROOM * (free_before - free) else None


def _free_gpu_bytes(lab: Lab) -> int:
    memory = lab.gpu.query("MemoryInfo") if lab.gpu else None
    return memory.free if memory else 0


def _peak_bytes(worker: Worker) -> int:
    peak = 0
    for process in worker.processes():
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak += 1024 * sum(map(int, re.findall(r"VmHWM:\s*(\d+) kB", status)))
    return max(peak, worker.resident_bytes())
