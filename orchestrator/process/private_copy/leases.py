"""Guards the large files that a private copy only links to.

While a file is leased, Linux holds back any process that opens it for writing, until the lease is
given up. That leaves time to stop the script, and to give it a copy of its own.
"""

import contextlib
import fcntl
import os
import resource
import signal
import time
from pathlib import Path

_FIRST_DESCRIPTOR = 1024  # lower ones are left to the workers' pipes, which select() must reach
_POLL_SECONDS = 0.5  # Linux holds the writer back for 45 s


class Leases:
    def __init__(self) -> None:
        self._descriptors: dict[Path, int] = {}
        self._next_poll = 0.0

    @property
    def are_held(self) -> bool:
        return bool(self._descriptors)

    def take(self, file: Path) -> bool:
        """Leases a file, and returns whether that worked.

        It fails for a file that is another user's, is being written, or is on a network disk.
        """
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        with contextlib.suppress(OSError), file.open("rb") as opened:
            fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)  # the usual SIGIO would end us
            fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            self._descriptors[file] = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
            return True
        return False

    def awaited_by_writers(self) -> list[Path]:
        """Returns the leased files that some process is waiting to write."""
        if time.monotonic() < self._next_poll:
            return []
        self._next_poll = time.monotonic() + _POLL_SECONDS
        held = self._descriptors.items()
        return [file for file, at in held if fcntl.fcntl(at, fcntl.F_GETLEASE) == fcntl.F_UNLCK]

    def release(self) -> None:
        """Gives up every lease.

        Call it only once the script is stopped, or its write goes ahead.
        """
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
