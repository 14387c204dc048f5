"""Notices a launch of a CUDA C++ kernel with no GPU, which fails and writes no output."""

import contextlib
import functools
import mmap
import os
import re
from collections.abc import Iterator

from orchestrator.binaries import elf
from orchestrator.worker import no_gpu
from orchestrator.worker.counters import mapped_libraries
from orchestrator.worker.counters.mapped_libraries import Mapping

_LAUNCHING = re.compile(r"__cudaPushCallConfiguration|cudaLaunch(Cooperative)?Kernel")


@contextlib.contextmanager
def counting_launches() -> Iterator[None]:
    """Adds one to `no_gpu.launches` if the CUDA runtime's code for a launch ran meanwhile."""
    has_kernels = no_gpu.is_watching and mapped_libraries.with_device_code()
    pages = list(_launching_pages()) if has_kernels else []
    with mapped_libraries.noting_which_run(pages) as ran:
        yield
    if ran:
        no_gpu.note_launch()


def _launching_pages() -> Iterator[Mapping]:
    """Yields the pages of memory that hold the CUDA runtime's functions for a launch.

    The runtime is a library of its own, or nvcc has linked a copy into the project's.
    """
    own = mapped_libraries.with_device_code()
    for code in mapped_libraries.code():
        if code.file in own or os.path.basename(code.file).startswith("libcudart"):
            for offset in _launching_offsets(code.file):
                start = (code.start - code.offset + offset) // mmap.PAGESIZE * mmap.PAGESIZE
                if code.start <= start < code.end:
                    yield code._replace(start=start, end=start + mmap.PAGESIZE)


@functools.cache
def _launching_offsets(file: str) -> list[int]:
    with contextlib.suppress(elf.Unreadable), elf.opened(file) as library:
        if text := library.section(".text"):
            launching = (each for each in library.functions() if _LAUNCHING.match(each.name))
            return [each.address - text.address + text.offset for each in launching]
    return []
