"""Which files of the repository a built or generated file is made from."""

import functools
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from orchestrator.binaries import elf, names
from orchestrator.workflows.live.import_guard.changes import Changes, source_text

_UNITS = {".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip"}
_C_FAMILY = _UNITS | {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".def"}
_OTHER_LANGUAGES = {".pyx", ".pxd", ".pxi", ".rs", ".f", ".f90", ".s", ".asm", ".zig", ".go"}
_OTHER_LANGUAGES |= {".ptx", ".cl", ".ll", ".mlir", ".td", ".ispc", ".i"}
_TEMPLATES = {".in", ".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".template", ".proto", ".fbs"}
_RECIPES = re.compile(
    r"(GNU)?[Mm]akefile|CMakeLists\.txt|meson(\.build|\.options|_options\.txt)|BUILD|configure"
    r"|Cargo\.(toml|lock)|setup\.cfg|pyproject\.toml|.*\.(mk|cmake|bazel|bzl|ninja)"
    r"|(.*_)?(setup|build|compile|make|(code)?gen|generate|generator)(_.*)?\.(py|sh)"
)
_BUILD_TOOLS = ("setuptools", "scikit-build", "meson-python", "maturin", "cython", "py-build-cmake")
_PROSE = {".md", ".rst", ".pyi", ".html", ".png", ".svg", ".log"}

_BINARY_SUFFIX = re.compile(r"\.(so|cubin|fatbin|hsaco)(\.|$)")
_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.M)
_DEFINITION = re.compile(r"\b(\w+)\s*\([^;{}()]*+(?:\([^;{}()]*+\)[^;{}()]*+)*+\)[\w\s]*+\{")
_BINDING = re.compile(r"\b(?:PYBIND11|NB|BOOST_PYTHON)_MODULE\s*\(\s*(\w+)")
# The compiler and the linker put these source files and functions into every library.
_ADDED_BY_THE_TOOLCHAIN = re.compile(r"$|crt\w*\.[cSo]$|_init$|_fini$")


class _Symbols(NamedTuple):
    sources: frozenset[str] = frozenset()  # the compiled files' names; none if it is stripped
    functions: frozenset[str] = frozenset()  # those that it exports, without their namespaces


def is_binary(file: Path) -> bool:
    return bool(_BINARY_SUFFIX.search(file.name))


def is_compiled_source(file: Path) -> bool:
    return file.suffix.lower() in _C_FAMILY | _OTHER_LANGUAGES


def stem(file: Path) -> str:
    """The same for _fast.cpython-311.so, libfast.so.1, fast.c and fast.c.in."""
    name = file.name.partition(".")[0]
    return (name.removeprefix("lib") if is_binary(file) else name).strip("_")


class BuildInputs:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._symbols = functools.cache(_read_symbols)
        self.changed = {place for place in changes.changed if self._feeds_builds(place)}
        self.data = {  # the changed files, other than modules, that running code may read
            place
            for place in changes.changed
            if place.suffix not in {"", ".py", *_PROSE} and not changes.is_beside_the_code(place)
            if place.name != "pyproject.toml"
        }

    def of_binary(self, binary: Path, home: Path | None = None) -> set[Path]:
        """The changed files that it may be made from. Only its own symbols can rule one out."""
        changes, source_names = self._changes, self._symbols(binary).sources
        sources = self._compiled_into(binary) | self._defining(binary)
        reached = self.with_includes(sources) & changes.changed
        suspects = {
            place
            for place in self.changed
            if not changes.is_beside_the_code(place)
            or (not sources and stem(place) == stem(binary))
        }
        if source_names and all(map(changes.ending_in, source_names)):
            suspects -= {
                place
                for place in suspects
                if place.suffix in _C_FAMILY
                and (place.suffix not in _UNITS or len(changes.versions(place)) == 2)
            }
        vendors = {changes.vendored_folder(place) for place in ([home] if home else sources)}
        if len(vendors) == 1 and (vendor := vendors.pop()):
            suspects = {place for place in suspects if place.is_relative_to(vendor)}
        # Cython and mypyc compile Python files too.
        return (
            suspects
            | reached
            | {
                place
                for place in changes.changed
                if place.suffix == ".py" and binary.name.startswith(f"{place.stem}.cpython-")
                if place.parent.name == binary.parent.name
            }
        )

    def of_generated(self, file: Path) -> set[Path]:
        """As `of_binary`, for a source file that git ignores."""
        if "version" in stem(file):
            return set()
        is_python = file.suffix == ".py"
        has_code = not is_python or re.search(r"\b(def|class|lambda)\b", source_text(file))
        return {
            place
            for place in self._changes.changed
            if place.suffix not in _PROSE and not self._changes.is_beside_the_code(place)
            if (place.suffix != ".py" and stem(place) == stem(file))
            or self._changes.resembles(file, place)
            or (place in self.changed and file.name in self._changes.text(place))
            or (has_code and self._may_generate(place, is_python))
            or self._may_be_read_by_a_generator(place)
        }

    def votes(self, binary: Path) -> int:
        """Of its sources' names and its functions' names, how many are mostly the repository's."""
        sources, functions = self._symbols(binary)
        known = sum(bool(self._sources_called(name)) for name in sources)
        defined = sum(function in self._definitions for function in functions)
        return (2 * known > len(sources)) + (2 * defined > len(functions))

    def is_a_third_partys(self, library: Path) -> bool:
        """It has symbols to go by, and none of them leads to the repository."""
        if not self._symbols(library).functions or self._compiled_into(library):
            return False
        has_namesake = any(stem(place) == stem(library) for place in self._compiled_sources)
        return not (has_namesake or self._defining(library))

    def declaring(self, module: str) -> set[Path]:
        """The files which say that the repository has an extension module of this name."""
        last = module.rpartition(".")[2]
        declaration = re.compile(
            rf"""(Extension\(\s*(name\s*=\s*)?|module-name\s*=\s*)["']{re.escape(module)}["']"""
            rf"""|(_add_module|[Pp]ython3?_add_library|extension_module)\(\s*'?{re.escape(last)}\b"""
        )
        recipes = (place for place in self._changes.places if _RECIPES.fullmatch(place.name))
        found = {place for place in recipes if declaration.search(self._changes.text(place))}
        return found | self._definitions.get(f"PyInit_{last}", set())

    def with_includes(self, sources: Iterable[Path]) -> set[Path]:
        """A header is taken to be any file of its name, since the include path is not known."""
        found, pending = set(), list(sources)
        while pending:
            if (place := pending.pop()) not in found:
                found.add(place)
                for header in _INCLUDE.findall(self._changes.text(place)):
                    pending += self._changes.ending_in(Path(header).name)
        return found

    def _feeds_builds(self, place: Path) -> bool:
        if place.name == "pyproject.toml":
            first, *others = [*map(_build_settings, self._changes.versions(place)), None][:2]
            return [first] != others
        is_template = place.suffix in _TEMPLATES and not place.name.startswith(("MANIFEST", "requ"))
        return is_compiled_source(place) or is_template or bool(_RECIPES.fullmatch(place.name))

    def _may_be_read_by_a_generator(self, place: Path) -> bool:
        """An edited data file. A new one may be a run's results, and a hidden one a setting."""
        is_hidden = any(part.startswith(".") for part in place.parts)
        is_data = place in self.data - self.changed
        return is_data and not is_hidden and len(self._changes.versions(place)) == 2

    def _may_generate(self, place: Path, is_python: bool) -> bool:
        is_input = place in self.changed and not (is_python and is_compiled_source(place))
        return is_input and place.name != "pyproject.toml"

    def _compiled_into(self, binary: Path) -> set[Path]:
        return {
            place for name in self._symbols(binary).sources for place in self._sources_called(name)
        }

    def _sources_called(self, name: str) -> list[Path]:
        """Cython and nvcc compile a file of their own, which they name after the real one."""
        plain = re.sub(r"^tmpxft_\w+-\d+_", "", name).partition(".")[0]
        others = [f"{plain}.pyx", f"{name}.in"] + [f"{plain}.cu"] * name.startswith("tmpxft_")
        return [place for each in (name, *others) for place in self._changes.ending_in(each)]

    def _defining(self, binary: Path) -> set[Path]:
        functions = self._symbols(binary).functions
        return {place for name in functions for place in self._definitions.get(name, ())}

    @functools.cached_property
    def _compiled_sources(self) -> list[Path]:
        return [place for place in self._changes.places if is_compiled_source(place)]

    @functools.cached_property
    def _definitions(self) -> dict[str, set[Path]]:
        """Where each function is defined. A header may only declare another library's."""
        found = defaultdict(set)
        for place in self._compiled_sources:
            if place.suffix in _UNITS:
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


def _read_symbols(binary: Path) -> _Symbols:
    """Gives no symbols for a file that is missing or cannot be parsed, so nothing is ruled out."""
    if not binary.is_file():  # a worker's mappings include devices, which must not be opened
        return _Symbols()
    try:
        with elf.opened(str(binary)) as image:
            sources = [Path(file).name for file in image.source_files()]
            functions = [symbol.name for symbol in image.exported_functions()]
    except elf.Unreadable:
        return _Symbols()
    return _Symbols(
        frozenset(name for name in sources if not _ADDED_BY_THE_TOOLCHAIN.match(name)),
        frozenset(
            names.unqualified(names.demangled(symbol))
            for symbol in functions
            if not _ADDED_BY_THE_TOOLCHAIN.match(symbol)
        ),
    )


def _build_settings(manifest: Path) -> object:
    """None if it has none: a new version number or a linter's rule changes no binary."""
    try:
        tools = tomllib.loads(source_text(manifest)).get("tool", {})
    except (ValueError, RecursionError):
        return source_text(manifest)
    return {name: tools[name] for name in _BUILD_TOOLS if name in tools} or None
