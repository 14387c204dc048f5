"""Hashes Triton and builds its driver on spare cores, while a script goes on importing.

On an H200's host they take 0.5 s and 0.4 s, for which the script's first launch would wait.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from orchestrator.worker import compilers
from orchestrator.worker.compat.private import lookup

_threads: list[threading.Thread] = []


def begin(cores: set[int]) -> None:
    """Starts both jobs in threads on these cores.

    Triton waits for them before it makes a driver.
    """
    drivers: Any = sys.modules["triton.runtime.driver"]
    create = lookup(drivers, "_create_driver")

    def create_when_ready() -> Any:
        wait()  # before any compile, whose time would otherwise hold the hashing
        return create()

    drivers._create_driver = create_when_ready
    for job in (compilers.hash_triton, _build_driver):
        _threads.append(threading.Thread(target=_run_on, args=(cores, job)))
        _threads[-1].start()


def wait() -> None:
    for thread in _threads:
        thread.join()


def _run_on(cores: set[int], job: Callable[[], None]) -> None:
    with contextlib.suppress(Exception):  # it comes again where Triton needs the result
        os.sched_setaffinity(0, cores)
        job()


def _build_driver() -> None:
    """Builds Triton's driver into the cache. It does not start CUDA, so the script may fork."""
    sys.modules["triton.backends.nvidia.driver"].CudaUtils()
