"""A worker on this machine, held to a time and a memory limit."""

import contextlib
import os
import pickle
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import psutil

from orchestrator.errors import UsageError
from orchestrator.process import logs, signals, stacks
from orchestrator.process.descendants import Descendants
from orchestrator.process.private_copy import FOLDER_PREFIX
from orchestrator.process.worker import (
    Launch,
    SingleWorker,
    WorkerFailed,
    records_from,
    resident_bytes,
)
from orchestrator.protocol import secrets, texts
from orchestrator.protocol.replies import Broken, Software
from orchestrator.protocol.requests import Request

_PACKAGE = Path(__file__).absolute().parent.parent
_POLL_SECONDS = 0.1  # how often the limits are checked, which reads several files of /proc
_START_POLL_SECONDS = 0.002  # a supervisor takes about 20 ms to start its worker
_SEARCH_SECONDS = 0.5  # a look for new descendants lists /proc, which may be long
_LONGEST_REPLY = 2**30  # bytes; a larger length can only be stray output on the pipe
_SECONDS_TO_END = 30  # for a profiler to write its report; a stuck worker is killed after that
_LAST_LINES = 3  # of its output, which are shown with a failure; the log has the rest


def supervisor_command(lifeline: int, log: Path, cores: Iterable[int]) -> list[str]:
    """Returns the start of a command line that runs the rest of it under supervisor.py."""
    script = _PACKAGE / "process" / "supervisor.py"
    cpus = ",".join(map(str, cores))
    return [sys.executable, "-I", "-S", str(script), str(lifeline), str(log), cpus]


class LocalWorker(SingleWorker):
    def __init__(self, launch: Launch, watchdog: Callable[[], None]) -> None:
        self.launch, self._watchdog = launch, watchdog
        self._deadline = 0.0
        self._halted_because = ""
        self._timed_out = False
        self._next_poll = time.monotonic() + _POLL_SECONDS
        self._watched: list[psutil.Process] = []
        self._next_search = 0.0
        lifeline, self._lifeline = os.pipe()
        requests, self._requests = os.pipe()
        self._replies, replies = os.pipe()
        supervisor = supervisor_command(lifeline, launch.log, launch.import_cores or launch.cores)
        worker = [*launch.wrapper, launch.python, "-P", _PACKAGE / "worker" / "boot.py"]
        worker += [launch.bytecode, launch.setup.project, str(requests), str(replies)]
        try:
            self._supervisor = subprocess.Popen(
                [*supervisor, *map(str, worker)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=(lifeline, requests, replies),
                cwd=launch.setup.project,
                env=launch.environment,
                start_new_session=True,  # Ctrl-C is for the parent, which ends things in order
            )
        finally:
            for end in (lifeline, requests, replies):
                os.close(end)
        self._descendants = Descendants(self._supervisor.pid)
        self._send(launch.setup)

    def tell(self, request: Request[Any]) -> None:
        self._deadline = time.monotonic() + self.time_left
        self._send(request)

    def fileno(self) -> int:
        return self._replies

    def reply(self) -> Any:
        try:
            if (size := int.from_bytes(self._receive(8))) > _LONGEST_REPLY:
                raise pickle.UnpicklingError("the benchmark wrote to a descriptor of the harness")
            reply = self._read(self._receive(size))
        except (pickle.UnpicklingError, EOFError) as error:
            self.stop()
            cause = f"the worker's reply cannot be read: {error}"
            raise WorkerFailed(cause, "", self.launch.log) from None
        self.time_left = self._deadline - time.monotonic()
        if isinstance(reply, Broken):
            raise self._failure_for(reply)
        return reply

    def _failure_for(self, broken: Broken) -> Exception:
        """Returns the error for a benchmark that raised, and stops a worker that cannot go on."""
        if not broken.worker_goes_on:
            self.stop()
        if broken.bad_usage:
            return UsageError(broken.message)
        cause, place = broken.message, broken.traceback.rstrip()
        if broken.has_exited:
            if printed := self._last_output():  # which says more than an exit code does
                cause += f". It printed last:\n{printed}"
            self._add_to_log(broken.traceback)
        return WorkerFailed(cause, place, self.launch.log, is_device_fault=broken.is_device_fault)

    def _read(self, message: bytes) -> Any:
        reply = records_from(message)
        if (rewrite := self.launch.rewrite_paths) and FOLDER_PREFIX.encode() in message:
            reply = texts.replaced(reply, rewrite)
        # Paths of modules and names of benchmarks are left, since they have to be found again.
        if secrets.may_be_in(message) and not isinstance(reply, Software | list):
            reply = texts.replaced(reply, secrets.redact)
        return reply

    def processes(self) -> list[psutil.Process]:
        # Once the supervisor has been waited for, its id may be another process's.
        return self._descendants.find() if self.is_alive else []

    def _wait_until_started(self) -> None:
        while self.is_alive and not self.processes():
            if select.select([self._replies], [], [], _START_POLL_SECONDS)[0]:  # it has died
                return

    def begin_stopping(self) -> None:
        with signals.postponed():
            if self.is_alive:
                self.is_alive = False
                os.close(self._requests)
                if self.launch.ends_by_itself:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        self._supervisor.wait(_SECONDS_TO_END)
                os.close(self._lifeline)
                os.close(self._replies)

    def stop(self) -> None:
        with signals.postponed(), self._supervisor:
            self.begin_stopping()
            self._supervisor.wait()
            logs.redact(self.launch.log)

    def _send(self, message: Any) -> None:
        if not self.is_alive:  # its descriptors' numbers may be another file's by now
            raise WorkerFailed("the worker had been stopped", "", self.launch.log)
        with contextlib.suppress(BrokenPipeError):  # waiting for the reply will say why
            unsent = memoryview(pickle.dumps(message, protocol=5))
            while unsent:
                unsent = unsent[os.write(self._requests, unsent) :]

    def _receive(self, size: int) -> bytes:
        received = b""
        while len(received) < size and not self._halted_because:
            if select.select([self._replies], [], [], _POLL_SECONDS)[0]:
                if not (more := os.read(self._replies, min(size - len(received), 2**20))):
                    raise self._death()
                received += more
            self.enforce_limits()
        if self._halted_because:
            raise self._halt_failure()
        return received

    def enforce_limits(self) -> None:
        signals.raise_if_received()
        self._watchdog()
        if time.monotonic() > self._deadline:
            advice = "Raise it with --timeout or @benchmark(timeout=...)."
            self._halt(f"timed out after {self.allowance:g} s. {advice}", timed_out=True)
        if self._halted_because or time.monotonic() < self._next_poll:
            return
        if not self._watched or time.monotonic() > self._next_search:
            self._watched, self._next_search = self.processes(), time.monotonic() + _SEARCH_SECONDS
        limit = self.launch.max_memory
        if resident_bytes(self._watched) > limit and (used := self._proportional_bytes()) > limit:
            self._halt(
                f"used {used / 2**20:,.0f} MiB of memory, over the limit of "
                f"{limit / 2**20:,.0f} MiB. Raise it with --max-memory."
            )
        self._next_poll = time.monotonic() + _POLL_SECONDS

    def _proportional_bytes(self) -> int:
        """Returns its memory with each shared page counted once. That is slow to read."""
        total = 0
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
        return total

    def _halt(self, cause: str, timed_out: bool = False) -> None:
        """Asks the supervisor to dump the worker's stack and end it.

        It does not wait, so that every rank shows where it is before it loses the first.
        """
        if not self._halted_because:
            self._halted_because, self._timed_out = cause, timed_out
            with contextlib.suppress(BrokenPipeError):
                os.write(self._lifeline, b"?")

    def _halt_failure(self) -> WorkerFailed:
        self.stop()
        dump = self._logged_dump()
        place = stacks.own_lines(dump)
        was_waiting = self._timed_out and stacks.waits_for_a_rank(dump)
        return WorkerFailed(
            self._halted_because,
            place,
            self.launch.log,
            self._timed_out,
            was_waiting=was_waiting,
            broke_a_limit=True,
        )

    def _death(self) -> WorkerFailed:
        """Returns the failure of a worker whose pipe has closed."""
        assert self._supervisor.stdout
        exit_code = int(self._supervisor.stdout.read() or -signal.SIGKILL)
        self.stop()
        cause = f"the worker exited with code {exit_code} before it had finished"
        if exit_code < 0:
            name = next((each.name for each in signal.Signals if each == -exit_code), -exit_code)
            cause = f"the worker was killed by {name} ({signal.strsignal(-exit_code)})"
            if -exit_code == signal.SIGKILL:
                cause += ", perhaps because the machine ran out of memory"
        printed = self._last_output()  # before the dump is added to the log
        place = stacks.own_lines(self._logged_dump()) or printed
        return WorkerFailed(cause, place, self.launch.log)

    def _last_output(self) -> str:
        lines = _text(self.launch.log).rstrip().splitlines()[-_LAST_LINES:]
        return "\n".join(f"  {line[:300]}" for line in lines)

    def _logged_dump(self) -> str:
        dump = _text(Path(self.launch.setup.stack_file))
        self._add_to_log(dump)
        return self.launch.rewrite_paths(dump) if self.launch.rewrite_paths else dump

    def _add_to_log(self, text: str) -> None:
        with contextlib.suppress(OSError), self.launch.log.open("a") as log:
            log.write(text)


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""
