"""Says which of the changed files a binary or a generated file may be made from."""

import functools
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

from orchestrator.analysis.reach.versions import included_names
from orchestrator.workflows.live.import_guard.changes import Changes, source_text
from orchestrator.workflows.live.import_guard.file_kinds import (
    DOCUMENTS,
    HEADERS,
    TRANSLATION_UNITS,
    is_build_script,
    is_compiled_source,
    is_template,
    stem,
)
from orchestrator.workflows.live.import_guard.symbols import Symbols

# The tables under [tool] in pyproject.toml that bear on a build.
_BUILD_TOOLS = ("setuptools", "scikit-build", "meson-python", "maturin", "cython", "py-build-cmake")


class BuildInputs:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self.symbols = Symbols(changes)
        self.changed = {place for place in changes.changed if self._feeds_builds(place)}
        self.data = {  # the changed files, other than modules, that running code may read
            place
            for place in changes.changed
            if place.suffix not in {"", ".py", *DOCUMENTS} and not changes.is_beside_the_code(place)
            if place.name != "pyproject.toml"
        }

    def of_binary(self, binary: Path, home: Path | None = None) -> set[Path]:
        """Finds the changed files that a binary may be made from.

        Every changed input of a build is suspected, unless the binary's symbols rule it out.
        `home` is the folder that its distribution is built from, if that is known.
        """
        changes, sources = self._changes, self.symbols.sources_of(binary)
        suspects = {
            place
            for place in self.changed
            if not changes.is_beside_the_code(place)
            or (not sources and stem(place) == stem(binary))
        }
        if self.symbols.names_all_its_sources(binary):
            suspects = {place for place in suspects if not self._would_be_named(place)}
        vendors = {changes.vendored_folder(place) for place in ([home] if home else sources)}
        if len(vendors) == 1 and (vendor := vendors.pop()):
            suspects = {place for place in suspects if place.is_relative_to(vendor)}
        certain = self._with_includes(sources) & changes.changed
        return suspects | certain | {p for p in changes.changed if _is_compiled_python(binary, p)}

    def of_generated(self, file: Path) -> set[Path]:
        """As `of_binary`, for a source file that git ignores."""
        if "version" in stem(file):  # such as the _version.py that setuptools-scm writes
            return set()
        is_python = file.suffix == ".py"
        has_code = not is_python or re.search(r"\b(def|class|lambda)\b", source_text(file))
        return {
            place
            for place in self._changes.changed
            if place.suffix not in DOCUMENTS and not self._changes.is_beside_the_code(place)
            if (place.suffix != ".py" and stem(place) == stem(file))
            or self._changes.resembles(file, place)
            or (place in self.changed and file.name in self._changes.text(place))
            or (has_code and self._may_generate(place, is_python))
            or self._may_be_read_by_a_generator(place)
        }

    def is_declared(self, module: str) -> bool:
        """Whether a build script or a source says that the repository has this extension module."""
        last = module.rpartition(".")[2]
        declaration = re.compile(
            rf"""(Extension\(\s*(name\s*=\s*)?|module-name\s*=\s*)["']{re.escape(module)}["']"""
            rf"""|(_add_module|[Pp]ython3?_add_library|extension_module)\(\s*'?{re.escape(last)}\b"""
        )
        scripts = filter(is_build_script, self._changes.places)
        is_in_a_script = any(declaration.search(self._changes.text(each)) for each in scripts)
        return is_in_a_script or bool(self.symbols.defining(f"PyInit_{last}"))

    def _would_be_named(self, place: Path) -> bool:
        """Whether a binary that is made from this file would name it, or a file that includes it.

        A header that no source includes by name may come in through a macro or the flag -include.
        A source that only one side has may be missing from a binary that was built on the other.
        """
        if place.suffix in HEADERS:
            return place.name in self._all_included
        return place.suffix in TRANSLATION_UNITS and len(self._changes.versions(place)) == 2

    @functools.cached_property
    def _all_included(self) -> set[str]:
        sources = filter(is_compiled_source, self._changes.places)
        return {name for each in sources for name in included_names(self._changes.text(each))}

    def _with_includes(self, sources: Iterable[Path]) -> set[Path]:
        """Adds all that they include. The include path is unknown, so any namesake counts."""
        found, pending = set(), list(sources)
        while pending:
            if (place := pending.pop()) not in found:
                found.add(place)
                for header in included_names(self._changes.text(place)):
                    pending += self._changes.ending_in(header)
        return found

    def _feeds_builds(self, place: Path) -> bool:
        if place.name == "pyproject.toml":
            settings = [_build_settings(each) for each in self._changes.versions(place)]
            return settings[0] != settings[1] if len(settings) == 2 else settings != [None]
        return is_compiled_source(place) or is_template(place) or is_build_script(place)

    def _may_be_read_by_a_generator(self, place: Path) -> bool:
        """Whether it is an edited data file. A new one may be results, a hidden one settings."""
        is_hidden = any(part.startswith(".") for part in place.parts)
        is_data = place in self.data - self.changed
        return is_data and not is_hidden and len(self._changes.versions(place)) == 2

    def _may_generate(self, place: Path, is_python: bool) -> bool:
        """Whether it may be a generator or its template. Python is not generated from C."""
        is_input = place in self.changed and not (is_python and is_compiled_source(place))
        return is_input and place.name != "pyproject.toml"


def _is_compiled_python(binary: Path, place: Path) -> bool:
    """Whether the binary is what Cython or mypyc would make of this Python file."""
    has_its_name = place.suffix == ".py" and binary.name.startswith(f"{place.stem}.cpython-")
    return has_its_name and place.parent.name == binary.parent.name


def _build_settings(manifest: Path) -> object:
    """Gives None if it has none, since a version number or a linter's rule changes no binary."""
    try:
        tools = tomllib.loads(source_text(manifest)).get("tool", {})
    except (ValueError, RecursionError):
        return source_text(manifest)
    return {name: tools[name] for name in _BUILD_TOOLS if name in tools} or None
