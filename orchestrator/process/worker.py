"""What the parent can ask of a worker, wherever it runs."""

import contextlib
import io
import pickle
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil

from orchestrator.protocol import cases, comparisons, findings, hazards, replies, requests
from orchestrator.protocol.cases import Setup
from orchestrator.protocol.requests import Request

Reply = TypeVar("Reply")

_PLAIN_CLASSES = {("builtins", "complex"): complex} | {
    (module.__name__, name): value
    for module in (cases, comparisons, findings, hazards, replies, requests)
    for name, value in vars(module).items()
    if isinstance(value, type) and (hasattr(value, "_fields") or issubclass(value, Request))
}


class Launch(NamedTuple):
    python: str
    setup: Setup
    environment: dict[str, str]
    cores: list[int]
    bytecode: Path
    log: Path
    max_memory: int
    wrapper: tuple[str, ...] = ()  # a command that runs the interpreter


class WorkerFailed(Exception):
    """The worker has been stopped, and its log is complete."""

    def __init__(
        self, cause: str, traceback: str, log: Path | None, timed_out: bool = False
    ) -> None:
        super().__init__(cause)
        self.traceback, self.log, self.timed_out = traceback, log, timed_out
        self.is_device_fault = False
        self.was_waiting = False  # for another rank, when it was stopped


class Worker(ABC):
    """One process here, one on another rank's machine, or one for each rank."""

    launch: Launch
    is_alive = True
    skews: tuple[float, ...] = ()  # between the slowest rank and the fastest, in the last samples

    @abstractmethod
    def allow(self, seconds: float) -> None:
        """Sets how long the requests from now on may take together."""

    @abstractmethod
    def tell(self, request: Request[Any]) -> None: ...

    @abstractmethod
    def reply(self) -> Any: ...

    @abstractmethod
    def stop(self) -> None:
        """Returns once the worker and all its descendants are gone."""

    def ask(self, request: Request[Reply]) -> Reply:
        self.tell(request)
        reply: Reply = self.reply()
        return reply

    def processes(self) -> list[psutil.Process]:
        """Those on this machine: the worker and all that it has started."""
        return []

    def resident_bytes(self) -> int:
        total = 0
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total


class Member(Worker):
    """A single worker, which can be waited for together with others."""

    allowance = time_left = 0.0

    def allow(self, seconds: float) -> None:
        self.allowance = self.time_left = seconds

    @abstractmethod
    def fileno(self) -> int:
        """Readable once `reply` has something to return or to raise."""

    @abstractmethod
    def enforce_limits(self) -> None:
        """To be called while waiting. A breach is raised here, or by the next `reply`."""


def records_from(message: bytes) -> Any:
    return _RecordsOnly(io.BytesIO(message)).load()


class _RecordsOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PLAIN_CLASSES:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, which is not a plain value")
        return _PLAIN_CLASSES[module, name]
