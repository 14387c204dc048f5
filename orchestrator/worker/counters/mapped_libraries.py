"""Finds the loaded native libraries that a change could have built, and which of them run."""

import contextlib
import ctypes
import functools
import mmap
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.binaries import fatbins
from orchestrator.worker import user_code
from orchestrator.worker.loading import imports

_MAPPING = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) (\S+) ([0-9a-f]+) \S+ \d+ *(.*)$", re.MULTILINE)
_PLATFORM_PACKAGES = re.compile(r"nvidia|cuda|cupy|(torch|numpy|scipy)\.libs")
_SYSTEM_LIBRARIES = re.compile(
    r"^/(usr/)?(local/)?(lib(64)?/(?!python)|cuda|nvidia)"
    r"|/lib(python|cu(da|blas|dnn|fft|sparse|solver|rand|pti)|nccl|nv(rtc|Jit|idia)|ffi|mkl|gomp"
    r"|stdc\+\+|gcc_s)[^/]*$"
)


class Mapping(NamedTuple):
    """One line of /proc/self/maps."""

    start: int
    end: int
    permissions: str
    offset: int
    file: str


class _PageKind(NamedTuple):
    """A state of a page of memory, as each of two files of /proc tells it."""

    in_pagemap: re.Pattern[bytes]  # matches the top byte of the page's entry
    in_smaps: str  # the field that sums such pages


# That byte has 0x80 for a page that is present, 0x40 for one in swap, and 0x20 for a file's own.
_RESIDENT = _PageKind(re.compile(rb"[\x80-\xff]"), "Rss")
_PATCHED = _PageKind(re.compile(rb"[\x40-\x5f\x80-\x9f]"), "Anonymous")
_PAGEMAP = "/proc/self/pagemap"
_ENTRY_BYTES = 8


def mappings() -> list[Mapping]:
    return [_mapping(each) for each in _MAPPING.finditer(_proc("maps"))]


def code() -> list[Mapping]:
    """Returns the executable mappings."""
    lines = (line for line in _proc("maps").splitlines() if " r-xp " in line)
    return [_mapping(found) for line in lines if (found := _MAPPING.match(line))]


def own_code() -> list[Mapping]:
    """Returns the code of each library that is not Python's, torch's, NVIDIA's or the system's."""
    return [each for each in code() if _is_own(each.file)]


def with_device_code() -> list[str]:
    """Returns the files of those libraries that hold GPU kernels."""
    return [file for file in dict.fromkeys(e.file for e in own_code()) if fatbins.is_in(file)]


@contextlib.contextmanager
def noting_which_run(pages: Sequence[Mapping]) -> Iterator[list[Mapping]]:
    """Yields a list that is filled, on leaving, with those of these mappings whose code ran.

    The pages are dropped from the process, which costs nothing, since they are a file's and
    unchanged. Those that are back afterwards have run. That holds for ctypes, for an extension and
    for a torch op alike, which no Python hook sees in the same way.
    """
    ran: list[Mapping] = []
    if not pages:
        yield ran
        return
    # Code that was patched in memory, as by a debugger, would be lost.
    patched = _with_any(_PATCHED, pages)
    watched = [each for each in pages if each not in patched]
    for each in watched:
        _advise(each, mmap.MADV_DONTDUMP)  # makes it a mapping of its own, with its own figures
        _advise(each, mmap.MADV_DONTNEED)
    try:
        yield ran
        ran += _with_any(_RESIDENT, pages)
    finally:
        for each in watched:
            _advise(each, mmap.MADV_DODUMP)


@functools.cache
def _is_own(file: str) -> bool:
    name = os.path.basename(file)
    if ".so" not in name or not os.path.isfile(file):
        return False
    if name.startswith(("cuda_utils", "__triton_launcher")):  # Triton builds these for itself
        return False
    is_in_project = file.startswith(os.path.join(imports.project_root, ""))
    if is_in_project and not user_code.is_installed(file) and "/lib-dynload/" not in file:
        return True
    is_platforms_package = _PLATFORM_PACKAGES.match(user_code.installed_path(file) or "")
    return user_code.is_users(file) and not (is_platforms_package or _SYSTEM_LIBRARIES.search(file))


def _with_any(kind: _PageKind, pages: Sequence[Mapping]) -> list[Mapping]:
    """Returns those of these mappings that have a page of this kind."""
    if not os.access(_PAGEMAP, os.R_OK):  # as under gVisor
        found = _code_with_any(kind.in_smaps)
        return [each for each in pages if _overlaps(each, found)]
    with open(_PAGEMAP, "rb", buffering=0) as file:
        return [each for each in pages if kind.in_pagemap.search(_top_bytes(file.fileno(), each))]


def _top_bytes(pagemap: int, mapping: Mapping) -> bytes:
    start, end = (each // mmap.PAGESIZE * _ENTRY_BYTES for each in (mapping.start, mapping.end))
    return os.pread(pagemap, end - start, start)[_ENTRY_BYTES - 1 :: _ENTRY_BYTES]


def _code_with_any(field: str) -> list[Mapping]:
    """Returns the executable mappings in which this field of /proc/self/smaps is not zero.

    That file covers all of the process's memory, so it is slow to read.
    """
    entries = re.split(r"\n(?=[0-9a-f]+-)", _proc("smaps"))
    return [
        _mapping(heading)
        for entry in entries
        if (heading := _MAPPING.match(entry)) and heading[3] == "r-xp"
        if re.search(rf"^{field}: +[1-9]", entry, re.MULTILINE)
    ]


def _overlaps(mapping: Mapping, others: Sequence[Mapping]) -> bool:
    return any(each.start < mapping.end and mapping.start < each.end for each in others)


def _advise(mapping: Mapping, advice: int) -> None:
    size = ctypes.c_size_t(mapping.end - mapping.start)
    _libc().madvise(ctypes.c_void_p(mapping.start), size, advice)


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _proc(name: str) -> str:
    with open(f"/proc/self/{name}", "rb") as file:
        return os.fsdecode(file.read())


def _mapping(found: re.Match[str]) -> Mapping:
    return Mapping(int(found[1], 16), int(found[2], 16), found[3], int(found[4], 16), found[5])
