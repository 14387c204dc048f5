"""Has a pass's residents import their files at the same time, on spare cores.

Importing torch is most of what a new worker costs, and no clock runs during it.
"""

import contextlib
import itertools
import os
from collections.abc import Mapping
from pathlib import Path

import psutil

from orchestrator.process.worker import Worker, WorkerFailed
from orchestrator.runner.lab import Lab
from orchestrator.runner.workers.factory import WorkerKey


def give(lab: Lab, files: Mapping[WorkerKey, str]) -> None:
    """Failures are left for `WorkerPool.with_file` to meet again, and to report."""
    # Threaded libraries size their pools by the cores that they see as they are imported, and
    # ranks have a core each.
    single = [lane for lane in files if lane.threads == lane.ranks == 1]
    lanes = [lane for lane in single if lane not in lab.residents]
    nearby = [cpu for cpu in lab.cpus if _memory_node(cpu) == _memory_node(lab.cpus[0])]
    if len(lanes) < 2 or len(nearby) < 2:
        return
    workers = {lane: lab.workers.start(lane, lab.residents.caches(lane)) for lane in lanes}
    for (lane, worker), cpu in zip(workers.items(), itertools.cycle(nearby)):
        with contextlib.suppress(WorkerFailed):
            worker.allow(lab.conditions.timeout)
            worker.ask("software")  # once it answers, there is a process to move
            _move(worker, [cpu])
            worker.tell("load_ahead", files[lane])
    for lane, worker in workers.items():
        with contextlib.suppress(WorkerFailed):
            if worker.is_alive:
                lab.residents.adopt(lane, worker, files[lane], worker.reply())
                _move(worker, worker.launch.cores)


def _move(worker: Worker, cores: list[int]) -> None:
    for process in worker.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            for thread in process.threads():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, cores)


def _memory_node(cpu: int) -> list[str]:
    """What a worker allocates stays on the node where it ran, so it may not leave that node."""
    return [node.name for node in Path(f"/sys/devices/system/cpu/cpu{cpu}").glob("node*")]
