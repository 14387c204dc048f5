"""Watches for work that goes on in another thread or process after a call has returned."""

import contextlib
import ctypes
import os
import threading
from typing import Any

from orchestrator.protocol.findings import Leftover
from orchestrator.worker import clock, devices, values
from orchestrator.worker.checks import fresh_memory
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.checks.references import SECOND_DRAW
from orchestrator.worker.instance import Instance

_ATTEMPTS = 5  # a helper may be busy beside one call by chance
# After a call, helpers are watched in short pauses, for up to 50 ms.
_PAUSE_SECONDS = 0.002
_MOST_PAUSES = 25
_BUSY_SHARE = 0.05  # of a pause; helpers that use less CPU time are quiet
_PEEK_BYTES = 4096  # little enough to read before a helper can finish
# Linux's id for a CPU clock is the complement of the task's id, and then three bits for its kind.
_THREAD_CLOCK = 6
_PROCESS_CLOCK = 2


def probe(_: Checker, instance: Instance) -> tuple[Leftover, ...]:
    """Returns what was left running after each call. With no helper in sight, it makes one call."""
    found = []
    for _attempt in range(_ATTEMPTS):
        instance.prelude_to_check(SECOND_DRAW)
        helpers = _Helpers()
        was_quiet = not helpers.exist or helpers.busy_seconds_until_quiet() is not None
        with fresh_memory.poisoned(on_gpu=False):
            start = clock.perf_counter()
            result = instance.call()
            seconds = clock.perf_counter() - start
            devices.synchronize()
            at_return = _peek(result)
            busy = helpers.busy_seconds_until_quiet()
        if busy is None:
            busy = _MOST_PAUSES * _PAUSE_SECONDS
        if not was_quiet:  # then their work is not this call's doing
            busy = 0.0
        found.append(Leftover(_peek(result) != at_return, busy, seconds))
        del result
        if not instance.runtime.on_any_rank(helpers.were_seen and was_quiet):
            break
    return tuple(found)


class _Helpers:
    """Python's other threads, new native threads, and child processes.

    Native threads that were there before the call are left out, since pools spin while idle.
    """

    def __init__(self) -> None:
        self._python_threads = set(threading.enumerate())
        self._pools = _threads() - {each.native_id for each in self._python_threads}
        self._children = _children()
        self.exist = len(self._python_threads) > 1 or bool(self._children)  # before the call
        self.were_seen = False

    def busy_seconds_until_quiet(self) -> float | None:
        """Waits until they are idle, and returns their CPU time, or None if they do not stop."""
        start = last = self._cpu_seconds()
        if len(_threads()) == 1 and not _has_children():
            return 0.0
        new_children = _children() - self._children
        self._children |= new_children
        start += sum(map(_cpu_of_process, new_children))
        for _ in range(_MOST_PAUSES):
            self.were_seen |= threading.active_count() > 1 or bool(self._children)
            clock.sleep(_PAUSE_SECONDS)
            before, last = last, self._cpu_seconds()
            is_waiting = set(threading.enumerate()) - self._python_threads
            if last - before < _BUSY_SHARE * _PAUSE_SECONDS and not is_waiting:
                return max(last - start, 0.0)
        return max(last - start, 0.0) if is_waiting else None

    def _cpu_seconds(self) -> float:
        pools = sum(_read_cpu_clock(thread, _THREAD_CLOCK) for thread in self._pools)
        others = clock.process_time() - clock.thread_time() - pools
        return others + sum(map(_cpu_of_process, self._children))


def _cpu_of_process(process: int) -> float:
    return _read_cpu_clock(process, _PROCESS_CLOCK)


def _read_cpu_clock(task: int, kind: int) -> float:
    try:
        return clock.read(~task << 3 | kind)
    except OSError:  # it has gone
        return 0.0


def _threads() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _children() -> set[int]:
    if not _has_children():
        return set()
    found = set()
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{entry}/stat", "rb") as stat:
            state, parent, *_ = stat.read().rpartition(b")")[2].split()
            if int(parent) == os.getpid() and state != b"Z":
                found.add(int(entry))
    return found


def _peek(result: Any) -> list[Any]:
    """Returns a few samples of a result's contents.

    It holds on to the interpreter's lock, so that no Python thread can finish meanwhile.
    """
    seen: list[Any] = [
        len(each) for each in values.containers(result) if type(each) in (list, dict)
    ]
    for part in filter(values.is_plain_numeric, values.numeric_parts(result)):
        if values.is_array(part):
            seen.append(part.flat[:: part.size // _PEEK_BYTES + 1].tobytes())
        elif part.is_cpu and (size := part.untyped_storage().nbytes()):
            length, start = min(size, _PEEK_BYTES), values.address(part)
            places = (0, (size - length) // 2, size - length)
            seen += [ctypes.string_at(start + offset, length) for offset in places]
    return seen
