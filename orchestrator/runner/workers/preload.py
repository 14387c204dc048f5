"""Has the workers of a pass, and of the next passes, import their files at the same time.

Importing torch is most of what a new worker costs, and no clock runs during it.
"""

import itertools
from collections.abc import Mapping
from pathlib import Path

from orchestrator.runner.workers.factory import WARM_KINDS, WorkerKey
from orchestrator.runner.workers.pool import WorkerPool

_BYTES_A_WORKER = 4 * 2**30  # that must be free for each, or spares could crowd a benchmark out


class Preloader:
    def __init__(self, pool: WorkerPool, cpus: list[int], max_memory: int) -> None:
        self._pool, self._cpus = pool, nearby(cpus)
        self._most_workers = most_at_once(cpus, max_memory)

    def load(self, files: Mapping[WorkerKey, str], later_passes: int = 0) -> None:
        """Starts each key's worker on its file, with spares for later passes. Does not wait."""
        # Threaded libraries size their pools by the cores that they see as they are imported, and
        # ranks have a core each.
        keys = [key for key in files if key.threads == key.ranks == 1]
        if not keys or len(self._cpus) < 2:
            return
        had_spares = self._pool.has_spares()
        cores = itertools.cycle(self._cpus)
        for key, core in zip(keys, cores, strict=False):
            self._pool.promote_spare(key)
            if key not in self._pool:
                self._pool.start_importing(key, files[key], core)
        room = 0 if had_spares else self._most_workers // len(keys) - 1
        for ahead in range(1, min(later_passes, room) + 1):
            for key in (each for each in keys if each.kind in WARM_KINDS):
                self._pool.start_importing(key, files[key], next(cores), ahead)


def most_at_once(cpus: list[int], max_memory: int) -> int:
    """Returns how many workers may import at the same time."""
    return min(len(nearby(cpus)), max_memory // _BYTES_A_WORKER)


def nearby(cpus: list[int]) -> list[int]:
    """Returns those of the CPUs that are on the first one's NUMA node.

    What a worker allocates stays on the node where it ran, so it may not leave that node.
    """
    return [cpu for cpu in cpus if _memory_node(cpu) == _memory_node(cpus[0])]


def _memory_node(cpu: int) -> list[str]:
    return [node.name for node in Path(f"/sys/devices/system/cpu/cpu{cpu}").glob("node*")]
