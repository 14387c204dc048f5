"""Starts a run's workers, each with its cores, its GPU and its compiler caches."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.hardware import machine
from orchestrator.process import environment, private_home, signals
from orchestrator.process.distributed import launcher
from orchestrator.process.distributed.rank_group import RankGroup
from orchestrator.process.local_worker import LocalWorker
from orchestrator.process.worker import Launch, SingleWorker, Worker, stop_together
from orchestrator.protocol.cases import Rank, Setup
from orchestrator.runner.checks import sanitizer
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.side import Side
from orchestrator.runner.workers import ncu
from orchestrator.runner.workers.caches import CacheFolders
from orchestrator.runner.workers.resources import Resources


class WorkerKey(NamedTuple):
    """Describes a worker. Cases with the same key can share one."""

    side: Side
    group: str
    threads: int
    kind: str  # one of WARM_KINDS or _CHECKING_KINDS, "compile" (it forks) or "fresh" (one sample)
    ranks: int = 1
    has_private_home: bool = False


class ScriptLaunch(NamedTuple):
    """How a worker is made to run a script in a private copy of the project."""

    words: tuple[str, ...]
    to_copy: Callable[[str], str]  # turns a path, or a list of them as in PYTHONPATH
    to_original: Callable[[str], str]
    watchdog: Callable[[], None]


WARM_KINDS = ("plain", "traced")  # apart, because a profiler slows a process's later launches
_TUNING_KINDS = (*WARM_KINDS, "thorough", "blocking", "sanitized", "profiled")
# The kinds of worker that time nothing, each with the variables that it needs.
_CHECKING_KINDS = {
    "interpreter": {"TRITON_INTERPRET": "1"},
    "thorough": {},
    "blocking": {"CUDA_LAUNCH_BLOCKING": "1"},
    "sanitized": sanitizer.VARIABLES,
    "profiled": {},
}
# What each kind of worker records of the code that it runs. A start notes only its files, so that
# its time is untouched. Any edit of a file that it imports can move it anyway.
_RECORDED = dict.fromkeys((*WARM_KINDS, "compile", "interpreter"), "functions") | {"fresh": "files"}


class WorkerFactory:
    def __init__(
        self, conditions: Conditions, resources: Resources, scratch_folder: Path, logs: Path
    ) -> None:
        self._conditions, self._ranks, self._cpus = conditions, resources.ranks, resources.cpus
        self._scratch, self._logs = scratch_folder, logs
        self.caches = CacheFolders(scratch_folder)
        self.max_memory = conditions.max_memory or machine.default_max_memory()
        self.pass_number = 0  # which gives its workers their hash seed
        self._watchdogs: list[Callable[[], None]] = []
        self._sides_with_lasting_caches: set[Side] = set()
        self._compared_sides: list[Side] = []
        self._records_reach = False
        self._numbers = itertools.count(1)
        self._workers: list[Worker] = []

    def artifacts(self, side: Side) -> Path:
        """Returns the folder in which this side's workers put what --explain shows."""
        return self.caches["artifacts", side]

    def begin_pass(self, number: int) -> None:
        self.pass_number = number

    @contextlib.contextmanager
    def watching(self, watchdog: Callable[[], None]) -> Iterator[None]:
        """Calls `watchdog` regularly while any worker is waited for. It may raise `CutShort`."""
        self._watchdogs.append(watchdog)
        try:
            yield
        finally:
            self._watchdogs.remove(watchdog)

    def relate_choices_of(self, sides: Sequence[Side]) -> None:
        """Lets the workers of BASE and of NEW see which configs the other's autotuners chose."""
        self._compared_sides = list(sides)

    def record_reach(self) -> None:
        """Makes workers from now on record which of the project's code they run."""
        self._records_reach = True

    def keep_caches_of(self, *sides: Side) -> None:
        """Exempts these sides from `discard_caches`, because they will be measured again."""
        self._sides_with_lasting_caches.update(sides)

    def discard_caches(self, side: Side, group: str) -> None:
        """Deletes the compiler caches of a group that has been measured."""
        if side not in self._sides_with_lasting_caches:
            self.caches.discard((side, group))

    def start(
        self, key: WorkerKey, caches: Path, core: int | None = None, passes_ahead: int = 0
    ) -> Worker:
        """Starts a worker, or one for each rank, which is then the caller's to stop.

        It stays on `core` until it is moved. A spare for a later pass says in `passes_ahead` how
        much later.
        """
        if key.ranks == 1:
            return self.start_member(key, caches, self._ranks.gpus(1), None, core, passes_ahead)
        members: list[SingleWorker] = []
        for rank in self._ranks.places(key.ranks, caches):
            if follower := self._ranks.follower(rank):
                order = (key[1:], caches.name, self.caches.names(), rank, self.pass_number)
                members.append(follower.start(order))
            else:
                gpus = list(rank.cards)
                members.append(self.start_member(key, caches / str(rank.number), gpus, rank))
        self._workers.append(group := RankGroup(members))
        return group

    def start_script(self, key: WorkerKey, script: ScriptLaunch, passes_ahead: int = 0) -> Worker:
        caches, gpus = self.caches[key.side, key.group], self._ranks.gpus(1)
        return self.start_member(key, caches, gpus, None, None, passes_ahead, script)

    def start_member(
        self,
        key: WorkerKey,
        caches: Path,
        gpus: list[str],
        rank: Rank | None,
        core: int | None = None,
        passes_ahead: int = 0,
        script: ScriptLaunch | None = None,
    ) -> SingleWorker:
        """Starts a single process on this machine, which may be one of several ranks."""
        name = f"{next(self._numbers):04}-{key.group[:100]}"
        if rank:
            name += f"-rank{rank.number}"
        project, to_copy = key.side.project, script.to_copy if script else str
        setup = Setup(
            project=to_copy(str(project.root)),
            suite=to_copy(str(project.suite)),
            device=self._ranks.device if gpus else "cpu",
            target=self._conditions.target,
            threads=key.threads,
            seed=self._conditions.seed,
            stack_file=str(self._scratch / f"{name}.stack"),
            rank=rank,
            is_thorough=self._conditions.thorough,
            script=script.words if script else (),
            artifacts=str(self.artifacts(key.side)) if self._conditions.explain else "",
            side=key.side.name,
            reach=_RECORDED.get(key.kind, "") if self._records_reach and not rank else "",
            pauses_collection=self._pauses_collection(key, is_script=bool(script)),
            **(self._for_warm_compilers(key, caches) if key.kind in _TUNING_KINDS else {}),
        )
        variables = self._variables(key, caches, gpus, rank, setup.device, passes_ahead)
        sanitizes = key.kind == "sanitized" and sanitizer.find()
        profiler = ncu.command(key.side) if key.kind == "profiled" else ()
        first_cpu = rank.local_number * key.threads if rank else 0
        launch = Launch(
            python=key.side.python,
            setup=setup,
            environment={name: to_copy(value) for name, value in variables.items()},
            cores=[self._cpus[(first_cpu + n) % len(self._cpus)] for n in range(key.threads)],
            bytecode=self._scratch / "bytecode",
            log=self._logs / f"{name}.log",
            max_memory=self._conditions.max_memory or self.max_memory // self._ranks_here(key),
            import_cores=None if core is None else [core],
            wrapper=sanitizer.command(sanitizes) if sanitizes else profiler,
            ends_by_itself=bool(profiler),
            rewrite_paths=script.to_original if script else None,
        )

        def watchdog() -> None:
            for each in self._watchdogs:
                each()
            if script:
                script.watchdog()

        with signals.postponed():
            worker = LocalWorker(launch, watchdog)
            self._workers = [each for each in self._workers if each.is_alive] + [worker]
        return worker

    def _variables(
        self,
        key: WorkerKey,
        caches: Path,
        gpus: list[str],
        rank: Rank | None,
        device: str,
        passes_ahead: int,
    ) -> dict[str, str]:
        """Returns a worker's environment, and makes the folders that it names."""
        # The same on both sides of a pass, and different from pass to pass.
        variables = {"PYTHONHASHSEED": str(self.pass_number + passes_ahead + 1)}
        is_warm = key.kind in _TUNING_KINDS
        variables |= environment.for_worker(key.threads, caches, gpus, is_warm, device)
        if key.has_private_home:
            variables |= private_home.make(caches)
        if self._ranks.placement and not rank:  # or a library might wait for the launcher's others
            variables = {k: v for k, v in variables.items() if k not in launcher.VARIABLE_NAMES}
        variables |= dict(key.side.variables)
        if rank:
            variables |= environment.for_rank(rank)
        return variables | _CHECKING_KINDS.get(key.kind, {})

    def _pauses_collection(self, key: WorkerKey, is_script: bool) -> bool:
        """Whether the worker collects no garbage while it imports a library.

        That lowers a launch by 0.3%, so a group's `run` does without it.
        """
        is_compared = bool(key.side.name)
        return key.kind in _CHECKING_KINDS or (
            key.kind in WARM_KINDS and (is_compared or is_script)
        )

    def _for_warm_compilers(self, key: WorkerKey, caches: Path) -> dict[str, Any]:
        """Returns the fields of `Setup` by which workers share compiling and autotuning."""
        if key.ranks > 1:  # a rank that skipped the trials would leave the others waiting in them
            return {}
        others = [each for each in self._compared_sides if each != key.side]
        theirs = str(self.caches[others[0], key.group] / "choices") if len(others) == 1 else ""
        holds_choices = self._conditions.autotune == "base"
        is_held = holds_choices and key.side in self._compared_sides[1:]
        return {
            "compile_cores": tuple(self._cpus),
            "own_choices": str(caches / "choices"),
            "shared_choices": str(self._scratch / "choices"),
            "held_choices": theirs if is_held else "",
            "rival_choices": "" if holds_choices else theirs,
            "is_traced": key.kind == "traced",
            "device_lock": str(self._scratch / "device.lock") if self._ranks.card else "",
            "kept_kernels": str(self._conditions.cache or ""),
        }

    def _ranks_here(self, key: WorkerKey) -> int:
        placement = self._ranks.placement
        return min(key.ranks, placement.local_size) if placement else key.ranks

    def any_alive(self) -> bool:
        return any(worker.is_alive for worker in self._workers)

    def stop_all(self) -> None:
        stop_together(self._workers)
