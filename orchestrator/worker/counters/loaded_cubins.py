"""Finds the machine code of a kernel that has run, whichever compiler made it.

A kernel that was built ahead of time is in a library that the process has mapped. One that was
compiled just in time, by NVRTC, CuTe DSL or TileLang, may be in no file, but the driver keeps its
cubin in the process's memory for as long as it is loaded.
"""

import contextlib
import functools
import mmap
import os
from collections.abc import Iterator

from orchestrator.binaries import cubins, elf, fatbins, names, tools
from orchestrator.worker.counters import mapped_libraries

_CHUNK_BYTES = 4 * 2**20  # of memory that is read at a time
_LARGEST_CUBIN = 256 * 2**20  # a header that claims more is taken for a chance match
_MOST_UNPACKED_BYTES = 64 * 2**20  # of a library's device code, to bound a row's time
_MOST_SEARCHED_BYTES = 4 * 2**30  # a few seconds' worth; larger mappings hold tensors

_searches = 0
_first_seen: dict[str, int] = {}  # by a kernel's digest, the search that first found it


def in_libraries(name: str, target: int) -> list[cubins.Kernel]:
    """Returns the kernels in the mapped libraries that have the name that the profiler gives.

    Raises `Unreadable` if one is there but cannot be taken out.
    """
    found = []
    for file in mapped_libraries.with_device_code():
        with elf.opened(file) as library:
            if library.image.find(names.unqualified(name).encode()) >= 0:
                kernels = _in_library(library, file, name, target)
                found += [each for each in kernels if name in _names_of(each)]
    return found


def _in_library(library: elf.Elf, file: str, name: str, target: int) -> Iterator[cubins.Kernel]:
    """Yields the kernels of each cubin in a library that may have this name.

    A very large library is not unpacked. The driver has in memory whatever it had to unpack.
    """
    section = library.section(".nv_fatbin")
    if section and section.size <= _MOST_UNPACKED_BYTES:
        for place in _places_by_name(file, target).get(name, ()):
            yield from fatbins.kernels(library.image[place], target, tools.folder_in_triton())
        return
    for start in [each.start() for each in cubins.START.finditer(library.image)]:
        header = library.image[start : start + elf.HEADER_BYTES]
        end = start + elf.length(header) if len(header) == elf.HEADER_BYTES else start
        has_name = library.image.find(names.unqualified(name).encode(), start, end) >= 0
        if has_name and cubins.runs_on(header, target):
            yield from _kernels_of(library.image[start:end])


def in_memory(wanted: set[str], target: int) -> dict[str, list[cubins.Kernel]]:
    """Searches this process's memory, and returns the kernels that have each wanted name.

    There may be several of one name, and the remains of some that were unloaded.
    """
    global _searches
    _searches += 1
    identifiers = [names.unqualified(name).encode() for name in wanted]
    found: dict[str, list[cubins.Kernel]] = {}
    for image in _cubins_in_memory():
        if cubins.runs_on(image, target) and any(each in image for each in identifiers):
            for kernel in _kernels_of(image):
                for name in wanted & _names_of(kernel):
                    _first_seen.setdefault(kernel.digest, _searches)
                    found.setdefault(name, []).append(kernel)
    return found


def is_new(kernel: cubins.Kernel) -> bool:
    """Whether the latest search of the memory was the first to find it."""
    return _first_seen.get(kernel.digest) == _searches


def _names_of(kernel: cubins.Kernel) -> set[str]:
    """Returns the names that the profiler may give it. A very long symbol is not demangled."""
    return {names.bounded(names.demangled(kernel.symbol)), names.bounded(kernel.symbol)}


@functools.cache
def _places_by_name(file: str, target: int) -> dict[str, list[slice]]:
    """Returns where in a library each kernel is. The cubins themselves could fill the memory."""
    found: dict[str, list[slice]] = {}
    with elf.opened(file) as library:
        for place in fatbins.places(library):
            for kernel in fatbins.kernels(library.image[place], target, tools.folder_in_triton()):
                for name in _names_of(kernel):
                    found.setdefault(name, []).append(place)
    return found


def _kernels_of(image: bytes) -> list[cubins.Kernel]:
    """Returns a cubin's kernels, or none if it is the partly overwritten remains of one."""
    try:
        return [each for each in cubins.kernels(image) if each.registers]
    except elf.Unreadable:
        return []


def _cubins_in_memory() -> Iterator[bytes]:
    try:
        memory = os.open("/proc/self/mem", os.O_RDONLY)
    except OSError:
        raise elf.Unreadable("the system does not let a process read its own memory") from None
    try:
        # All are located first, or the search would go on to find its own copies.
        for address in dict.fromkeys(_cubin_addresses(memory)):
            header = _read(memory, address, elf.HEADER_BYTES)
            if len(header) == elf.HEADER_BYTES and cubins.START.match(header):
                size = elf.length(header)
                if elf.HEADER_BYTES < size <= _LARGEST_CUBIN and (
                    image := _read(memory, address, size)
                ):
                    yield image
    finally:
        os.close(memory)


def _cubin_addresses(memory: int) -> Iterator[int]:
    anonymous = [
        each
        for each in mapped_libraries.mappings()
        if each.file in ("", "[heap]") and each.permissions[0] == "r" and each.permissions[3] == "p"
    ]
    searched = 0
    # A buffer on the heap would leave pieces of cubins there for the next search to find.
    with mmap.mmap(-1, _CHUNK_BYTES + elf.HEADER_BYTES) as chunk:
        for mapping in sorted(anonymous, key=lambda each: (each.file == "", each.end - each.start)):
            for start in range(mapping.start, mapping.end, _CHUNK_BYTES):
                with contextlib.suppress(OSError), memoryview(chunk) as view:
                    size = os.preadv(memory, [view[: mapping.end - start]], start)
                    searched += size
                    yield from [start + e.start() for e in cubins.START.finditer(chunk, 0, size)]
                if searched > _MOST_SEARCHED_BYTES:
                    return


def _read(memory: int, address: int, size: int) -> bytes:
    """Reads this process's memory, and gives nothing if another thread has unmapped it."""
    try:
        return os.pread(memory, size, address)
    except OSError:
        return b""
