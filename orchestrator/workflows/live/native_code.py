"""Compares the two builds of the native libraries that a row's call runs.

Their host functions are always compared. With no GPU so are their kernels, all of them, since no
profiler can say which ones the call launches.
"""

import contextlib
import filecmp
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.binaries import cubins, elf, fatbins, host_code, names, sass
from orchestrator.protocol.details import HostDetails, KernelDetail, LibraryDifference
from orchestrator.protocol.row import Row
from orchestrator.runner.measurement import Measurement
from orchestrator.workflows.live.pairs import Pair

_MOST_DISASSEMBLED = 6  # of a library's kernels that differ; nvdisasm takes half a second for each
_USUAL_TARGET = "sm_90"

Kernels = dict[str, cubins.Kernel]


class _Build(NamedTuple):
    file: str
    modified_ns: int  # `watch` builds again in the same place
    project: str
    tools_folder: str


def with_differences(rows: tuple[Row, Row], pair: Pair) -> tuple[Row, Row]:
    """Returns the rows for comparing, copied and extended where their native builds differ."""
    base, new = rows
    differences = [
        LibraryDifference(library=name, functions=[], uncompared="its file is gone")
        for name in _gone(pair)
    ]
    for library, builds in _rebuilt(pair):
        difference = _host_difference(library, builds)
        if _has_no_gpu(pair):
            try:
                base, new = _with_kernels(base, new, library, builds, _target(pair))
            except elf.Unreadable as why:
                difference = difference or LibraryDifference(library=library, functions=[])
                difference = difference | {"uncompared": str(why)}
        if difference:
            differences.append(difference)
    if differences:
        new = new | {"host_details": new.get("host_details", HostDetails()).copy()}
        new["host_details"]["library_differences"] = differences
    if _has_no_gpu(pair) and any(map(_launches_native_kernels, pair)):
        base, new = map(_with_arguments_from_python, (base, new))
    return base, new


def listings(pair: Pair) -> Iterator[tuple[str, str, str]]:
    """With no GPU, yields a file name and both sides' code for each kernel that differs."""
    if not _has_no_gpu(pair):
        return
    for _, builds in _rebuilt(pair):
        with contextlib.suppress(elf.Unreadable):
            sides = _changed_kernels(builds, _target(pair))
            for name in list(sides[1])[:_MOST_DISASSEMBLED]:
                base, new = (
                    sass.comparable(_listing(side[name], build.tools_folder))
                    if name in side
                    else ""
                    for side, build in zip(sides, builds, strict=True)
                )
                yield f"{names.for_a_file(name)}.sass", base, new


def _has_no_gpu(pair: Pair) -> bool:
    return all(each.latest.compile_only for each in pair)


def _launches_native_kernels(measurement: Measurement) -> bool:
    native = measurement.latest.details.get("native")
    return bool(native and any(map(fatbins.is_in, native["files"].values())))


def _with_arguments_from_python(row: Row) -> Row:
    """Lets the digest of the Python stand for a native launch's arguments, which are unseen."""
    details = row.get("host_details", HostDetails()).copy()
    details["native_arguments"] = details.get("digest", row["run"])
    return row | {"host_details": details}


def _target(pair: Pair) -> int:
    software = pair[1].latest.software
    return int(re.sub(r"\D", "", (software and software.target) or _USUAL_TARGET))


def _rebuilt(pair: Pair) -> Iterator[tuple[str, tuple[_Build, _Build]]]:
    """Yields each library whose two builds differ, by its name."""
    base, new = (dict(_builds(each)) for each in pair)
    for name in (name for name in new if name in base):
        if base[name].file != new[name].file and not _are_equal((base[name], new[name])):
            yield name, (base[name], new[name])


def _gone(pair: Pair) -> list[str]:
    """Names the libraries whose files are gone, as when built in a script's temporary folder."""
    ran = (each.latest.details.get("native") for each in pair)
    files = {item for each in ran if each for item in each["files"].items()}
    return sorted({name for name, file in files if not Path(file).exists()})


def _builds(measurement: Measurement) -> Iterator[tuple[str, _Build]]:
    if native := measurement.latest.details.get("native"):
        project = str(measurement.side.project.root)
        for name, file in native["files"].items():
            with contextlib.suppress(OSError):  # see `_gone`
                yield (
                    name,
                    _Build(file, Path(file).stat().st_mtime_ns, project, native["tools_folder"]),
                )


@functools.cache
def _are_equal(builds: tuple[_Build, _Build]) -> bool:
    return filecmp.cmp(builds[0].file, builds[1].file, shallow=False)


@functools.cache
def _host_difference(library: str, builds: tuple[_Build, _Build]) -> LibraryDifference | None:
    try:
        if host_code.are_identical(*(each.file for each in builds)):
            return None
        before, after = (host_code.function_digests(each.file) for each in builds)
    except elf.Unreadable as why:
        return LibraryDifference(library=library, functions=[], unread=str(why))
    differing = [symbol for symbol in after if before.get(symbol) != after[symbol]]
    differing.sort(key=lambda symbol: symbol not in before)  # an edit, before what it brought in
    functions = [names.bounded(names.demangled(symbol)) for symbol in differing]
    return LibraryDifference(library=library, functions=functions) if functions else None


def _with_kernels(
    base: Row, new: Row, library: str, builds: tuple[_Build, _Build], target: int
) -> tuple[Row, Row]:
    """Returns copies of the rows, with the library's changed kernels added to each.

    Spills are counted only in kernels that both builds have. A new one may never be launched.
    """
    sides = _changed_kernels(builds, target)
    in_both = sides[0].keys() & sides[1].keys()
    disassembled = list(sides[1])[:_MOST_DISASSEMBLED]
    rows = []
    for row, kernels, build in zip((base, new), sides, builds, strict=True):
        details = [
            _described(name, kernel, build, name in disassembled) | KernelDetail(library=library)
            for name, kernel in kernels.items()
        ]
        spills = row["counts"].get("spill_bytes", 0) + sum(kernels[n].stack_bytes for n in in_both)
        copy = row.copy()
        copy["kernel_details"] = [*row.get("kernel_details", []), *details]
        copy["counts"] = row["counts"] | {"spill_bytes": spills}
        rows.append(copy)
    return rows[0], rows[1]


def _described(name: str, kernel: cubins.Kernel, build: _Build, in_full: bool) -> KernelDetail:
    detail = KernelDetail(
        name=name, digest=kernel.digest, registers=kernel.registers, spill_bytes=kernel.stack_bytes
    )
    try:
        if in_full:
            detail.update(sass.facts(_listing(kernel, build.tools_folder), build.project))
    except elf.Unreadable as why:
        detail["unread"] = str(why)
    return detail


@functools.cache
def _changed_kernels(builds: tuple[_Build, _Build], target: int) -> tuple[Kernels, Kernels]:
    """Gives each side's kernels that the other lacks or has with other code.

    NEW's are in order of how much their stack grew.
    """
    before, after = (_kernels(each, target) for each in builds)
    same = {n for n in before if n in after and before[n].digest == after[n].digest}

    def growth(name: str) -> int:
        return after[name].stack_bytes - before[name].stack_bytes if name in before else -1

    changed = sorted((name for name in after if name not in same), key=growth, reverse=True)
    return {n: before[n] for n in before if n not in same}, {n: after[n] for n in changed}


def _kernels(build: _Build, target: int) -> Kernels:
    with elf.opened(build.file) as library:
        found = {
            names.bounded(names.demangled(kernel.symbol)): kernel
            for place in fatbins.places(library)
            for kernel in fatbins.kernels(library.image[place], target, build.tools_folder)
        }
        if fatbins.has_device_code(library) and not found:
            raise elf.Unreadable(f"it has no machine code for sm_{target}")
    return found


_listing = functools.lru_cache(maxsize=4 * _MOST_DISASSEMBLED)(sass.listing)
