"""Gives a compile sample a process of its own without importing everything again."""

import ctypes
import faulthandler
import mmap
import os
import signal

_MADV_POPULATE_WRITE = 23  # since Linux 5.14
_LARGEST_HEAP = 2**28  # a larger mapping holds data, which a copy would double

# Shared with the child. An exit code would not do, since a benchmark can exit with any.
_was_told_to_leave = mmap.mmap(-1, 1)


def lend_pipes_to_child(stack_file: int) -> None:
    """Forks a child, which answers the parent's requests until it is told to leave.

    In the child this returns at once. Here it returns once the child has left. If the child ends in
    any other way, this process ends in the same way, so that the parent sees the crash.
    """
    _was_told_to_leave[0] = False
    if not (child := os.fork()):
        _copy_heaps()
        return
    faulthandler.unregister(signal.SIGRTMAX)
    signal.signal(signal.SIGRTMAX, lambda number, _: os.kill(child, number))
    exit_code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if exit_code < 0:
        faulthandler.disable()
        if -exit_code != signal.SIGKILL:
            signal.signal(-exit_code, signal.SIG_DFL)
        os.kill(os.getpid(), -exit_code)
    if not _was_told_to_leave[0]:
        os._exit(exit_code)
    faulthandler.register(signal.SIGRTMAX, stack_file)


def leave() -> None:
    """Ends the child, and hands the pipes back to the process that forked it."""
    _was_told_to_leave[0] = True
    os._exit(0)


def _copy_heaps() -> None:
    """Copies the inherited pages now.

    Copying each at its first write adds 2% to a small compile.
    """
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]
    with open("/proc/self/maps", "rb") as maps:
        mappings = [line.split() for line in maps]
    for span, permissions, _, _, inode, *_ in mappings:
        start, end = (int(address, 16) for address in span.split(b"-"))
        if (permissions, inode) == (b"rw-p", b"0") and end - start <= _LARGEST_HEAP:
            madvise(start, end - start, _MADV_POPULATE_WRITE)
