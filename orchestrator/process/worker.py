"""What the parent can ask of a worker, wherever it runs."""

import contextlib
import io
import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil

from orchestrator.protocol import (
    cases,
    comparisons,
    findings,
    hazards,
    outputs,
    programs,
    replies,
    requests,
    scripts,
)
from orchestrator.protocol.cases import Setup
from orchestrator.protocol.requests import Request

Reply = TypeVar("Reply")

_RECORD_MODULES = (
    cases,
    comparisons,
    findings,
    hazards,
    outputs,
    programs,
    replies,
    requests,
    scripts,
)
_PLAIN_CLASSES = {("builtins", "complex"): complex} | {
    (module.__name__, name): value
    for module in _RECORD_MODULES
    for name, value in vars(module).items()
    if isinstance(value, type) and (hasattr(value, "_fields") or issubclass(value, Request))
}


class Launch(NamedTuple):
    """All that it takes to start one worker."""

    python: str
    setup: Setup
    environment: dict[str, str]
    cores: list[int]
    bytecode: Path
    log: Path
    max_memory: int
    import_cores: list[int] | None = None  # where it starts, if not on its own
    wrapper: tuple[str, ...] = ()  # a command that runs the interpreter
    ends_by_itself: bool = False  # and is not killed, since its wrapper then writes a report
    rewrite_paths: Callable[[str], str] | None = None  # for texts with paths into a private copy


class WorkerFailed(Exception):
    """Says that a worker's benchmark raised, crashed or broke a limit.

    The worker has been stopped and its log is complete, unless it `is_alive` still.
    """

    def __init__(
        self,
        cause: str,
        traceback: str,
        log: Path | None,
        timed_out: bool = False,
        *,
        is_device_fault: bool = False,
        was_waiting: bool = False,
        broke_a_limit: bool = False,
    ) -> None:
        super().__init__(cause)
        self.traceback, self.log, self.timed_out = traceback, log, timed_out
        self.is_device_fault = is_device_fault
        self.was_waiting = was_waiting  # for another rank, when it was stopped
        self.broke_a_limit = broke_a_limit  # of time or of memory, for which it was stopped

    def reworded(self, cause: str) -> "WorkerFailed":
        """Returns the same failure with another message."""
        return WorkerFailed(
            cause,
            self.traceback,
            self.log,
            self.timed_out,
            is_device_fault=self.is_device_fault,
            was_waiting=self.was_waiting,
            broke_a_limit=self.broke_a_limit,
        )


class CutShort(Exception):
    """Raised by a watchdog while a worker is waited for. It is no fault of the benchmark's."""


class Worker(ABC):
    """Answers requests. It is one process here or on another machine, or one for each rank."""

    launch: Launch
    is_alive = True
    skews: tuple[float, ...] = ()  # between the slowest rank and the fastest, in the last samples
    modules: dict[str, str] | None = None  # as it last listed them
    _early_answer: tuple[Any] | None = None
    _cores_now: list[int] | None = None

    @abstractmethod
    def allow(self, seconds: float) -> None:
        """Sets how long the requests from now on may take together."""

    @abstractmethod
    def tell(self, request: Request[Any]) -> None:
        """Sends a request, and does not wait for the reply."""

    @abstractmethod
    def reply(self) -> Any:
        """Waits for the reply to the last request, or raises `WorkerFailed`."""

    @abstractmethod
    def stop(self) -> None:
        """Returns once the worker and all its descendants are gone."""

    def begin_stopping(self) -> None:  # noqa: B027
        """Tells the worker to go without waiting for it. `stop` must follow."""

    def ask(self, request: Request[Reply]) -> Reply:
        """Sends a request and returns its reply, or the one that `ask_together` has stored."""
        answer, self._early_answer = self._early_answer, None
        if not answer:
            self.tell(request)
            answer = (self.reply(),)
        if isinstance(answer[0], WorkerFailed):
            raise answer[0]
        reply: Reply = answer[0]
        return reply

    def keep_answer(self, answer: Any) -> None:
        """Stores a reply or a `WorkerFailed` that was read early, for the next `ask`."""
        self._early_answer = (answer,)

    def discard_answer(self) -> None:
        self._early_answer = None

    def remember_modules(self, modules: dict[str, str]) -> None:
        """Stores its list of modules, so that it need not send the same list again."""
        self.modules = modules

    def move_to(self, cores: list[int]) -> None:
        """Pins every thread of the worker and its descendants to these cores."""
        if cores == (self._cores_now or self.launch.import_cores or self.launch.cores):
            return
        self._cores_now = cores
        self._wait_until_started()
        for process in self.processes():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                for thread in Path(f"/proc/{process.pid}/task").iterdir():
                    with contextlib.suppress(ProcessLookupError):
                        os.sched_setaffinity(int(thread.name), cores)

    def _wait_until_started(self) -> None:  # noqa: B027
        """Waits for the process to exist, since it cannot be moved before that."""

    def processes(self) -> list[psutil.Process]:
        """Returns the worker's process and all that it has started, if they are on this machine."""
        return []

    def resident_bytes(self) -> int:
        return resident_bytes(self.processes())


class SingleWorker(Worker):
    """A single worker, which can be waited for together with others."""

    allowance = time_left = 0.0

    def allow(self, seconds: float) -> None:
        self.allowance = self.time_left = seconds

    def limit_to(self, time_left: float) -> None:
        """Sets how much of its allowance is left, so that all ranks have one deadline."""
        self.time_left = time_left

    @abstractmethod
    def fileno(self) -> int:
        """Returns a descriptor that is readable once `reply` has something to return or raise."""

    @abstractmethod
    def enforce_limits(self) -> None:
        """Checks the time and memory limits, and is to be called while waiting.

        A breach is raised here, or by the next `reply`.
        """


def stop_together(workers: Sequence[Worker]) -> None:
    """Stops workers at the same time, since one that has used the GPU takes a while to exit."""
    for worker in workers:
        worker.begin_stopping()
    for worker in workers:
        worker.stop()


def resident_bytes(processes: list[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def records_from(message: bytes) -> Any:
    """Unpickles a message, and refuses any class that is not one of the protocol's records."""
    return _RecordsOnly(io.BytesIO(message)).load()


class _RecordsOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PLAIN_CLASSES:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, which is not a plain value")
        return _PLAIN_CLASSES[module, name]
