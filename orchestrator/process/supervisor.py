"""Runs one worker, and makes sure that nothing it started outlives it or the parent.

Run by path: supervisor.py LIFELINE LOG CORES COMMAND... The supervisor adopts every orphan among
the worker's descendants, so the only processes that it ever signals are its own children. It ends
them when the worker exits or the lifeline closes, as it does even when the parent is killed.
It prints the worker's exit code. The worker's reply pipe stays open until the supervisor has gone.
"""

import _signal  # type: ignore[import-not-found]  # signal takes 4 ms
import ctypes
import os
import select
import sys
import time
from _signal import SIGKILL, SIGRTMAX

# This and the next are options of prctl(2).
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_LOG_HEAD_BYTES = 2**20  # so that a benchmark which prints in a loop cannot fill the disk
_LOG_TAIL_BYTES = 2**18  # its last words, which tell how it ended
_STACK_DUMP_SECONDS = 0.2  # for faulthandler to write the stack before the worker is killed

_prctl = ctypes.CDLL(None).prctl


class CappedLog:
    """Keeps the start and the end of the output."""

    def __init__(self, path: str) -> None:
        try:
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError:  # a full disk must not stop the supervisor
            self._file = os.open(os.devnull, os.O_WRONLY)
        self._size = 0
        self._tail = b""

    def add(self, output: bytes) -> None:
        room = max(_LOG_HEAD_BYTES - self._size, 0)
        self._write(output[:room])
        self._tail = (self._tail + output[room:])[-_LOG_TAIL_BYTES:]
        self._size += len(output)

    def close(self) -> None:
        if (dropped := self._size - _LOG_HEAD_BYTES - len(self._tail)) > 0:
            self._write(f"\n[{dropped:,} bytes left out]\n".encode())
        self._write(self._tail)

    def _write(self, output: bytes) -> None:
        try:
            os.write(self._file, output)
        except OSError:
            return


def start_worker(command: list[str], cores: list[int], output: int) -> int:
    os.sched_setaffinity(0, cores)
    if worker := os.fork():
        return worker
    try:
        _prctl(_PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0)
        os.setpgid(0, 0)  # a benchmark that signals its own group must not reach the supervisor
        _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)  # Python ignores it, and exec keeps that
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.execv(command[0], [*command, repr(time.monotonic())])  # a start's clock begins here
    except OSError as error:
        os.write(2, f"cannot run {command[0]}: {error.strerror}\n".encode())
    finally:
        os._exit(127)


def offer_to_oom_killer(worker: int) -> None:
    """Makes the worker the kernel's first choice if memory runs out, and not a bystander."""
    try:
        with open(f"/proc/{worker}/oom_score_adj", "wb", buffering=0) as score:
            score.write(b"1000")
    except OSError:  # it has exited already
        return


def watch(worker: int, lifeline: int, output: int, log: CappedLog) -> int | None:
    """Returns the worker's exit code, or None if the parent has finished with it first."""
    sources = [lifeline, output]
    while True:
        child, status = os.waitpid(-1, os.WNOHANG)
        if child == worker:
            return os.waitstatus_to_exitcode(status)
        if child:
            continue
        # A descendant may hold the output open after the worker has gone, hence the timeout.
        ready = select.select(sources, [], [], 0.25 if output in sources else 0.01)[0]
        if lifeline in ready:
            if os.read(lifeline, 1):  # the parent wants to know where it is stuck
                os.kill(worker, SIGRTMAX)
                time.sleep(_STACK_DUMP_SECONDS)
            os.kill(worker, SIGKILL)
            os.waitpid(worker, 0)
            return None
        if output in ready:
            if text := os.read(output, 2**16):
                log.add(text)
            else:
                sources.remove(output)


def end_descendants() -> None:
    """Kills every descendant.

    Each child that dies hands its own children to the supervisor, until there are none.
    """
    while True:
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        children = [int(entry) for entry in os.listdir("/proc") if _is_child(entry)]
        for child in children:
            os.kill(child, SIGKILL)
        for child in children:
            os.waitpid(child, 0)


def _is_child(entry: str) -> bool:
    if not entry.isdigit():
        return False
    try:
        with open(f"/proc/{entry}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid()
    except (OSError, IndexError):
        return False


def main() -> None:
    lifeline, log_path, cores, *command = sys.argv[1:]
    os.set_inheritable(int(lifeline), False)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A scheduler may signal every process of a job. The supervisor has to be the last to go.
    for number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
        _signal.signal(number, lambda *_: None)
    log = CappedLog(log_path)
    output, output_inlet = os.pipe()
    allowed = os.sched_getaffinity(0)
    worker = start_worker(command, [int(core) for core in cores.split(",")], output_inlet)
    try:
        os.close(output_inlet)
        os.sched_setaffinity(0, allowed)
        offer_to_oom_killer(worker)
        exit_code = watch(worker, int(lifeline), output, log)
    finally:
        end_descendants()
    os.set_blocking(output, False)
    with open(output, "rb") as rest:
        log.add(rest.read() or b"")
    log.close()
    if exit_code is not None:
        os.write(1, str(exit_code).encode())
    os._exit(0)


if __name__ == "__main__":
    main()
