"""Starts a run's workers, each with its cores, its GPU and its compiler caches."""

import itertools
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from orchestrator.hardware import machine
from orchestrator.process import environment, private_home, scratch, signals
from orchestrator.process.distributed import launcher
from orchestrator.process.distributed.rank_group import RankGroup
from orchestrator.process.distributed.ranks import Ranks
from orchestrator.process.local_worker import LocalWorker
from orchestrator.process.worker import Launch, Member, Worker
from orchestrator.protocol.cases import Rank, Setup
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.trial import Side


class WorkerKey(NamedTuple):
    """The cases that can share a worker."""

    side: Side
    group: str
    threads: int
    kind: str  # one of WARM_KINDS, "interpreter", "compile" (it forks) or "fresh" (one sample)
    ranks: int = 1
    has_private_home: bool = False


WARM_KINDS = ("plain", "traced")  # apart, because a profiler slows a process's later launches


class WorkerFactory:
    def __init__(
        self, conditions: Conditions, ranks: Ranks, scratch_folder: Path, diagnostics: Path
    ) -> None:
        self._conditions, self._ranks = conditions, ranks
        self._scratch, self._diagnostics = scratch_folder, diagnostics
        self.cpus = machine.cpus_by_preference()
        if ranks.placement:  # the launcher's other processes must come to the same order
            self.cpus.sort()
        self.max_memory = conditions.max_memory or machine.default_max_memory()
        self.hash_seed = 0
        self._numbers = itertools.count(1)
        self._caches: dict[Hashable, Path] = {}
        self._workers: list[Worker] = []

    def caches(self, key: Hashable) -> Path:
        """The compiler caches that go by this key: empty at first, and then as they were left."""
        if key not in self._caches:
            self._caches[key] = self._scratch / str(next(self._numbers))
        return self._caches[key]

    def discard_caches(self, key: Hashable) -> None:
        if folder := self._caches.pop(key, None):
            scratch.remove(folder)

    def start(self, lane: WorkerKey, caches: Path) -> Worker:
        """A new worker, which is the caller's to stop."""
        if lane.ranks == 1:
            return self.start_member(lane, caches, self._ranks.gpus(1), None)
        members: list[Member] = []
        gpus = self._ranks.gpus(lane.ranks)
        for rank in self._ranks.places(lane.ranks):
            if follower := self._ranks.follower(rank):
                in_use = {folder.name for folder in self._caches.values()}
                order = (lane[1:], caches.name, in_use, bool(gpus), rank, self.hash_seed)
                members.append(follower.start(order))
            else:
                own_first = gpus[rank.number :] + gpus[: rank.number]
                members.append(self.start_member(lane, caches / str(rank.number), own_first, rank))
        self._workers.append(crew := RankGroup(members))
        return crew

    def start_member(
        self, lane: WorkerKey, caches: Path, gpus: list[str], rank: Rank | None
    ) -> Member:
        name = f"{next(self._numbers):04}-{lane.group}" + (f"-rank{rank.number}" if rank else "")
        project = lane.side.project
        setup = Setup(
            project=str(project.root),
            suite=str(project.suite),
            device="cuda" if gpus else "cpu",
            target=self._conditions.target,
            threads=lane.threads,
            seed=self._conditions.seed,
            stack_file=str(self._scratch / f"{name}.stack"),
            rank=rank,
        )
        # The same on both sides of a pass, and different from pass to pass.
        variables = {"PYTHONHASHSEED": str(self.hash_seed + 1)}
        is_warm = lane.kind in WARM_KINDS
        variables |= environment.for_worker(lane.threads, caches, gpus, is_warm)
        if lane.has_private_home:
            variables |= private_home.make(caches)
        if self._ranks.placement and not rank:  # or a library might wait for the launcher's others
            variables = {k: v for k, v in variables.items() if k not in launcher.VARIABLE_NAMES}
        variables |= dict(lane.side.variables) | (environment.for_rank(rank) if rank else {})
        if lane.kind == "interpreter":
            variables["TRITON_INTERPRET"] = "1"
        first_cpu = rank.local_number * lane.threads if rank else 0
        launch = Launch(
            python=lane.side.python,
            setup=setup,
            environment=variables,
            cores=[self.cpus[(first_cpu + n) % len(self.cpus)] for n in range(lane.threads)],
            bytecode=self._scratch / "bytecode",
            log=self._diagnostics / f"{name}.log",
            max_memory=self._conditions.max_memory or self.max_memory // self._ranks_here(lane),
        )
        with signals.postponed():
            worker = LocalWorker(launch)
            self._workers = [each for each in self._workers if each.is_alive] + [worker]
        return worker

    def _ranks_here(self, lane: WorkerKey) -> int:
        placement = self._ranks.placement
        return min(lane.ranks, placement.local_size) if placement else lane.ranks

    def any_alive(self) -> bool:
        return any(worker.is_alive for worker in self._workers)

    def stop_all(self) -> None:
        for worker in self._workers:
            worker.stop()
