"""The workers that stay for a pass, one for each key, so that its cases share their imports."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.process.worker import Worker
from orchestrator.protocol.requests import LoadFile
from orchestrator.runner.workers.factory import WorkerFactory, WorkerKey


@dataclass
class _Pooled:
    worker: Worker
    files: set[str]
    is_exclusive: bool = False  # an import changed torch's settings


class WorkerPool:
    def __init__(self, factory: WorkerFactory, import_seconds: float) -> None:
        self._factory, self._import_seconds = factory, import_seconds
        self._by_key: dict[WorkerKey, _Pooled] = {}

    def __contains__(self, key: WorkerKey) -> bool:
        return key in self._by_key

    def caches(self, key: WorkerKey) -> Path:
        """A group's workers share theirs, but for the one that empties them before each sample."""
        return self._factory.caches[key if key.kind == "compile" else (key.side, key.group)]

    def with_file(self, key: WorkerKey, file: str) -> Worker:
        """The key's worker, started if need be, with this file imported."""
        pooled = self._by_key.get(key)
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

    def adopt(self, key: WorkerKey, worker: Worker, file: str, is_exclusive: bool) -> None:
        """Takes a worker that has imported this file into the pool."""
        self._by_key[key] = _Pooled(worker, {file}, is_exclusive)

    def reassign(self, old: WorkerKey, new: WorkerKey) -> None:
        self._by_key[new] = self._by_key.pop(old)

    def retire(self, key: WorkerKey) -> None:
        if pooled := self._by_key.pop(key, None):
            pooled.worker.stop()

    def retire_all(self, kinds: tuple[str, ...] | None = None) -> None:
        for key in [key for key in self._by_key if kinds is None or key.kind in kinds]:
            self.retire(key)
