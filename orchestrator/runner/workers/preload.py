"""Has a pass's workers import their files at the same time, on spare cores.

Importing torch is most of what a new worker costs, and no clock runs during it.
"""

import contextlib
import itertools
import os
from collections.abc import Mapping
from pathlib import Path

import psutil

from orchestrator.process.worker import Worker, WorkerFailed
from orchestrator.protocol.requests import ListSoftware, LoadFile
from orchestrator.runner.workers.factory import WorkerFactory, WorkerKey
from orchestrator.runner.workers.pool import WorkerPool


class Preloader:
    def __init__(
        self, factory: WorkerFactory, pool: WorkerPool, cpus: list[int], import_seconds: float
    ) -> None:
        self._factory, self._pool, self._import_seconds = factory, pool, import_seconds
        self._cpus = [cpu for cpu in cpus if _memory_node(cpu) == _memory_node(cpus[0])]

    def load(self, files: Mapping[WorkerKey, str]) -> None:
        """Failures are left for `WorkerPool.with_file` to meet again, and to report."""
        # Threaded libraries size their pools by the cores that they see as they are imported, and
        # ranks have a core each.
        keys = [key for key in files if key.threads == key.ranks == 1 and key not in self._pool]
        if len(keys) < 2 or len(self._cpus) < 2:
            return
        workers = {key: self._factory.start(key, self._pool.caches(key)) for key in keys}
        for (key, worker), cpu in zip(workers.items(), itertools.cycle(self._cpus)):
            with contextlib.suppress(WorkerFailed):
                worker.allow(self._import_seconds)
                worker.ask(ListSoftware())  # once it answers, there is a process to move
                _move(worker, [cpu])
                worker.tell(LoadFile(files[key], warms_triton=True))
        for key, worker in workers.items():
            with contextlib.suppress(WorkerFailed):
                if worker.is_alive:
                    self._pool.adopt(key, worker, files[key], worker.reply())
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
