"""Keeps workers for a pass, so that its cases share their imports, and spares for later ones."""

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path

from orchestrator.process.worker import Worker, WorkerFailed, stop_together
from orchestrator.protocol.requests import ForgetSuite, ImportAhead, LoadFile
from orchestrator.runner.side import Side
from orchestrator.runner.workers.factory import WARM_KINDS, WorkerFactory, WorkerKey


@dataclass
class _Pooled:
    worker: Worker
    files: set[str]
    is_exclusive: bool = False  # an import changed torch's settings
    is_importing: bool = False

    def wait(self) -> None:
        """Waits for an import that was begun ahead.

        A failure is left for `with_file` to meet again, and to report.
        """
        if self.is_importing:
            self.is_importing = False
            with contextlib.suppress(WorkerFailed):
                self.is_exclusive = self.worker.reply()


class WorkerPool:
    def __init__(self, factory: WorkerFactory, import_seconds: float) -> None:
        self._factory, self._import_seconds = factory, import_seconds
        self._by_key: dict[WorkerKey, _Pooled] = {}
        self._spares: dict[WorkerKey, list[_Pooled]] = {}
        self.lasting_side: Side | None = None  # whose workers outlive their pass
        self.last_used: list[WorkerKey] = []  # by the other side

    def __contains__(self, key: WorkerKey) -> bool:
        return key in self._by_key

    def keep_workers_of(self, side: Side) -> None:
        """Lets this side's workers outlive their pass, as BASE's do under `watch`."""
        self.lasting_side = side

    def caches(self, key: WorkerKey) -> Path:
        """Returns the folder of a worker's compiler caches.

        A group's workers share theirs, but for the `compile` worker, which empties its own before
        each sample.
        """
        return self._factory.caches[key if key.kind == "compile" else (key.side, key.group)]

    def with_file(self, key: WorkerKey, file: str) -> Worker:
        """Returns the key's worker with this file imported, and starts one if need be."""
        if pooled := self._by_key.get(key):
            pooled.wait()
        if pooled and pooled.worker.is_alive and file in pooled.files:
            return pooled.worker
        if not pooled or not pooled.worker.is_alive or pooled.is_exclusive:
            self.retire(key)
            worker = self._factory.start(key, self.caches(key))
            pooled = self._by_key[key] = _Pooled(worker, set())
        pooled.worker.allow(self._import_seconds)
        if pooled.worker.ask(LoadFile(file)):
            if pooled.files:  # those would now run under this file's settings
                self.retire(key)
                return self.with_file(key, file)
            pooled.is_exclusive = True
        pooled.files.add(file)
        return pooled.worker

    def start_importing(self, key: WorkerKey, file: str, core: int, passes_ahead: int = 0) -> None:
        """Starts a worker that imports a file, for this pass or as a spare for a later one."""
        worker = self._factory.start(key, self.caches(key), core, passes_ahead)
        worker.allow(self._import_seconds)
        worker.tell(LoadFile(file, warms_triton=True))
        pooled = _Pooled(worker, {file}, is_importing=True)
        if passes_ahead:
            self._spares.setdefault(_any_warm(key), []).append(pooled)
        else:
            self._by_key[key] = pooled

    def forget_suite(self, key: WorkerKey) -> None:
        """Has a worker forget the suite's modules, or stops it if it cannot."""
        if (pooled := self._by_key.get(key)) and pooled.worker.is_alive and not pooled.is_exclusive:
            pooled.files.clear()
            pooled.worker.ask(ForgetSuite())
        else:
            self.retire(key)

    def import_ahead(self, key: WorkerKey, modules: tuple[str, ...], core: int) -> None:
        """Starts a worker that imports these libraries, and none of the project yet."""
        self.retire(key)
        worker = self._factory.start(key, self.caches(key), core)
        worker.allow(math.inf)  # its answer may not be read for hours
        worker.tell(ImportAhead(modules))
        self._by_key[key] = _Pooled(worker, set(), is_importing=True)

    def promote_spare(self, key: WorkerKey) -> None:
        """Gives this key the next spare, if it has no worker and there is one."""
        if key not in self and key.kind in WARM_KINDS and self._spares.get(_any_warm(key)):
            self._by_key[key] = self._spares[_any_warm(key)].pop(0)

    def has_spares(self) -> bool:
        return any(self._spares.values())

    def wait_for_imports(self) -> None:
        """Waits until no worker is importing, since no clock may run beside one that is."""
        for pooled in (*self._by_key.values(), *self._all_spares()):
            pooled.wait()

    def reassign(self, old: WorkerKey, new: WorkerKey) -> None:
        self._by_key[new] = self._by_key.pop(old)

    def retire(self, key: WorkerKey) -> None:
        if pooled := self._by_key.pop(key, None):
            pooled.worker.stop()

    def end_pass(self) -> None:
        self.last_used = [key for key in self._by_key if key.side != self.lasting_side]
        self._retire(self.last_used, [])

    def retire_side(self, side: Side) -> None:
        self._retire([key for key in self._by_key if key.side == side], [])

    def retire_all(self, kinds: tuple[str, ...] | None = None) -> None:
        """Stops every spare, and all the workers of these kinds, or of any kind by default."""
        spares, self._spares = self._all_spares(), {}
        self._retire([key for key in self._by_key if kinds is None or key.kind in kinds], spares)

    def _retire(self, keys: list[WorkerKey], spares: list[_Pooled]) -> None:
        stop_together([each.worker for each in (*map(self._by_key.pop, keys), *spares)])

    def _all_spares(self) -> list[_Pooled]:
        return [pooled for spares in self._spares.values() for pooled in spares]


def _any_warm(key: WorkerKey) -> WorkerKey:
    """Returns the key under which spares are kept, since plain and traced ones start alike."""
    return key._replace(kind="plain")
