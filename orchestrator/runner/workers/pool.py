"""The workers that stay for a pass, one in each lane, so that its cases share their imports."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.process.worker import Worker
from orchestrator.runner.workers.factory import WorkerFactory, WorkerKey


@dataclass
class _Resident:
    worker: Worker
    files: set[str]
    is_exclusive: bool = False  # an import changed torch's settings


class WorkerPool:
    def __init__(self, workers: WorkerFactory, import_seconds: float) -> None:
        self._workers, self._import_seconds = workers, import_seconds
        self._by_lane: dict[WorkerKey, _Resident] = {}

    def __contains__(self, lane: WorkerKey) -> bool:
        return lane in self._by_lane

    def caches(self, lane: WorkerKey) -> Path:
        """A group's lanes share theirs, but for the one that empties them before each sample."""
        return self._workers.caches(lane if lane.kind == "compile" else (lane.side, lane.group))

    def with_file(self, lane: WorkerKey, file: str) -> Worker:
        """The lane's worker, started if need be, with this file imported."""
        resident = self._by_lane.get(lane)
        if resident and resident.worker.is_alive and file in resident.files:
            return resident.worker
        if not resident or not resident.worker.is_alive or resident.is_exclusive:
            self.retire(lane)
            worker = self._workers.start(lane, self.caches(lane))
            resident = self._by_lane[lane] = _Resident(worker, set())
        resident.worker.allow(self._import_seconds)
        if resident.worker.ask("load", file):
            if resident.files:  # those would now run under this file's settings
                self.retire(lane)
                return self.with_file(lane, file)
            resident.is_exclusive = True
        resident.files.add(file)
        return resident.worker

    def adopt(self, lane: WorkerKey, worker: Worker, file: str, is_exclusive: bool) -> None:
        """Takes a worker that has imported this file as the lane's resident."""
        self._by_lane[lane] = _Resident(worker, {file}, is_exclusive)

    def reassign(self, old: WorkerKey, new: WorkerKey) -> None:
        self._by_lane[new] = self._by_lane.pop(old)

    def retire(self, lane: WorkerKey) -> None:
        if resident := self._by_lane.pop(lane, None):
            resident.worker.stop()

    def retire_all(self, kinds: tuple[str, ...] | None = None) -> None:
        for lane in [lane for lane in self._by_lane if kinds is None or lane.kind in kinds]:
            self.retire(lane)
