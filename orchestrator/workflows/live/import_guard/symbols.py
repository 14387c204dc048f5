"""Matches the symbols of a binary with the sources in the repository.

Nothing else says where a binary came from. With no symbols to go by, an edit to any C file would
need a build of every library, and a copy of the project's library under another name would pass for
a third party's.
"""

import functools
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from orchestrator.binaries import elf, names
from orchestrator.workflows.live.import_guard.changes import Changes
from orchestrator.workflows.live.import_guard.file_kinds import (
    TRANSLATION_UNITS,
    is_compiled_source,
    stem,
)

# A name, its arguments and an opening brace. It also matches `if (...) {`, which no symbol is.
_DEFINITION = re.compile(r"\b(\w+)\s*\([^;{}()]*+(?:\([^;{}()]*+\)[^;{}()]*+)*+\)[\w\s]*+\{")
_BINDING = re.compile(r"\b(?:PYBIND11|NB|BOOST_PYTHON)_MODULE\s*\(\s*(\w+)")
# The compiler and the linker put these source files and functions into every library.
_ADDED_BY_THE_TOOLCHAIN = re.compile(r"$|crt\w*\.[cSo]$|_init$|_fini$")


class _Names(NamedTuple):
    sources: frozenset[str] = frozenset()  # the compiled files' names; none if it is stripped
    functions: frozenset[str] = frozenset()  # those that it exports, without their namespaces


class Symbols:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._names_in = functools.cache(_read_names)

    def sources_of(self, binary: Path) -> set[Path]:
        """Finds the repository's files that the binary names, or whose functions it exports."""
        sources, functions = self._names_in(binary)
        named = {place for name in sources for place in self._sources_called(name)}
        return named.union(*map(self.defining, functions))

    def names_all_its_sources(self, binary: Path) -> bool:
        """Whether it lists the files that were compiled into it, and the repository has each."""
        sources = self._names_in(binary).sources
        return bool(sources) and all(map(self._changes.ending_in, sources))

    def signs_of_being_ours(self, binary: Path) -> int:
        """Counts one if most of its sources are the repository's, and one if most functions are."""
        sources, functions = self._names_in(binary)
        known = sum(bool(self._sources_called(name)) for name in sources)
        defined = sum(function in self._definitions for function in functions)
        return (2 * known > len(sources)) + (2 * defined > len(functions))

    def is_a_third_partys(self, library: Path) -> bool:
        """Whether it has symbols, and neither they nor its own name lead to the repository."""
        if not self._names_in(library).functions:
            return False
        has_namesake = any(stem(place) == stem(library) for place in self._compiled_sources)
        return not (has_namesake or self.sources_of(library))

    def defining(self, function: str) -> set[Path]:
        """Finds the files that define a function of this name."""
        return self._definitions.get(function, set())

    def _sources_called(self, name: str) -> list[Path]:
        """Finds the files that a binary may mean by this name of a source.

        Cython and nvcc compile a file of their own making, which they name after the real one.
        """
        plain = re.sub(r"^tmpxft_\w+-\d+_", "", name).partition(".")[0]
        candidates = [name, f"{plain}.pyx", f"{name}.in"]
        if name.startswith("tmpxft_"):
            candidates.append(f"{plain}.cu")
        return [place for each in candidates for place in self._changes.ending_in(each)]

    @functools.cached_property
    def _compiled_sources(self) -> list[Path]:
        return [place for place in self._changes.places if is_compiled_source(place)]

    @functools.cached_property
    def _definitions(self) -> dict[str, set[Path]]:
        """Maps each function to its files. Headers are left out: they may be another library's."""
        found = defaultdict(set)
        for place in self._compiled_sources:
            if place.suffix in TRANSLATION_UNITS:
                text = self._changes.text(place)
                defined = _DEFINITION.findall(text)
                defined += [f"PyInit_{module}" for module in _BINDING.findall(text)]
            elif place.suffix == ".pyx":
                defined = [f"PyInit_{place.stem}"]
            else:
                continue
            for name in defined:
                found[name].add(place)
        return found


def _read_names(binary: Path) -> _Names:
    """Gives no names for a file that is missing or cannot be parsed, so nothing is ruled out."""
    if not binary.is_file():  # a worker's mappings include devices, which must not be opened
        return _Names()
    try:
        with elf.opened(str(binary)) as image:
            sources = [Path(file).name for file in image.source_files()]
            functions = [symbol.name for symbol in image.exported_functions()]
    except elf.Unreadable:
        return _Names()
    return _Names(
        frozenset(name for name in sources if not _ADDED_BY_THE_TOOLCHAIN.match(name)),
        frozenset(
            names.unqualified(names.demangled(symbol))
            for symbol in functions
            if not _ADDED_BY_THE_TOOLCHAIN.match(symbol)
        ),
    )
