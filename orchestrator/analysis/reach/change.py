"""The difference between two versions, and whether it can reach a row. In doubt it can."""

import functools
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from orchestrator.analysis.reach.dependencies import Dependencies, dependencies_of
from orchestrator.analysis.reach.edits import Edit, edit_between
from orchestrator.analysis.reach.outline import Outline, Statement
from orchestrator.analysis.reach.program import Program
from orchestrator.analysis.reach.trace import FunctionId, Trace
from orchestrator.analysis.reach.versions import (
    Kind,
    Version,
    is_beside_the_code,
    is_native_source,
    kind_of,
)
from orchestrator.protocol.programs import is_test_code

# These run the project's Python where it is not seen: in another process, or from a text.
_RUNS_PYTHON = re.compile(
    r"exec$|runpy\.|joblib\.|ray\.|os\.(fork|exec|spawn)|.*\b(ProcessPoolExecutor|DataLoader)$"
    r"|(torch\.)?multiprocessing\.(?!cpu_count)"
)
_STARTS_PROGRAMS = ("subprocess.", "os.system", "os.popen")
_PYTHON_COMMAND = re.compile(r"python|torchrun|pytest|\.py$|\.sh$|^make$")
_LISTS_FOLDERS = re.compile(r"\b(r?glob|iglob|iterdir|listdir|scandir|walk)$")
_READ_BY_PYTEST = re.compile(r"(?i)pytest|set_?up|tear_?down|collect_ignore|load_tests|__test__")
_BUILD_FILES = {"setup.py", "setup.cfg", "pyproject.toml", "CMakeLists.txt", "meson.build"}
_NEVER_BUILT_HERE = {"torch", "triton", "numpy", "orchestrator"}
_ONLY_A_VERSION = {"_version.py", "version.py", "__version__.py"}


class Change:
    """Two versions of a repository, and the files that differ between them.

    `reason_to_measure(trace)` names a changed file that reaches a row, or gives None if the row can
    be skipped.
    """

    def __init__(self, old: Version, new: Version, strays: Collection[str] = ()) -> None:
        """Compares the versions' files.

        `strays` are untracked files, which like documents matter only to code that names them.
        """
        self.old, self.new = old, new
        differing = old.differing_from(new)
        self._kinds = {each: self._kind_of(each, each in strays) for each in differing}
        python = [each for each in differing if self._kinds[each] == "python"]
        old.load(python)
        new.load(python)
        # None for a file that came or went, or that cannot be read as Python.
        self._edits = {file: self._edit_of(file) for file in python}
        same = {file for file, edit in self._edits.items() if edit and edit.is_empty}
        self.files = [each for each in differing if each not in same]
        # Data, build files, requirements and the like, whose readers no record shows.
        self.reaches_every_row = [each for each in self.files if self._kinds[each] == "other"]
        self.reason_to_measure = functools.cache(self._reason_to_measure)
        self._program = functools.cache(Program)
        self._dependencies = functools.cache(self._dependencies_in)

    @functools.cached_property
    def is_only_to_documents(self) -> bool:
        """Whether only comments changed, or documents that no code names.

        Such a change reaches no row, and it takes no record to tell that.
        """
        if any(self._kinds[each] != "document" for each in self.files):
            return False
        if not self.files:
            return True
        code = [each for each in self.new.blobs if kind_of(each) == "python"]
        code = [each for each in code if not {"doc", "docs"} & {*each.split("/")[:-1]}]
        self.new.load(code)
        endings = {text.encode() for each in self.files for text in self._endings(each)}
        pattern = re.compile(b"(%s)/?[\"']" % b"|".join(map(re.escape, endings)))
        for file in (each for each in code if pattern.search(self.new.source(each) or b"")):
            mentions = (self.new.outline(file) or Outline()).every_mentions()
            words = {word for each in mentions for word in each.words}
            if any(self._is_named(each, words) for each in self.files):
                return False
        return True

    def may_break_import_of(self, trace: Trace) -> set[str]:
        """Gives the row's files whose edit could make an import fail, so one must be tried."""
        edited = trace.files.intersection(self.files)
        return {
            each for each in edited if (edit := self._edits.get(each)) and edit.may_break_import
        }

    def adds_tests_to(self, trace: Trace) -> bool:
        """Whether pytest may collect a test that no record knows, since no code names it."""
        if "pytest" not in trace.packages:
            return False
        edited = trace.files.intersection(self.files)
        edits = filter(None, map(self._edits.get, edited))
        names = (name for each in edits for name in (*each.bindings, *each.bodies))
        return any(map(is_test_code, edited)) or any("test" in each.lower() for each in names)

    def unreached(self, traces: Iterable[Trace], of_old: Iterable[Trace]) -> list[FunctionId]:
        """Lists NEW's changed functions that no row runs.

        `traces` were recorded on NEW, and `of_old` on the old version.
        """
        found = [self._dependencies(self.new, each) for each in traces]
        found += [self._dependencies(self.old, each) for each in of_old]
        # A start's row stands for all that it imports, so it says little of what is covered.
        run = {name for each in found if not each.whole_files for name in each.bodies}
        run = run or {name for each in found for name in each.bodies}
        imported = {file for file, _ in run}
        return [
            (file, name)
            for file in self.files
            if file in self._edits and (file in imported or not is_beside_the_code(file))
            for name in self._changed_functions(file)
            if (file, name) not in run
        ]

    def _changed_functions(self, file: str) -> list[str]:
        new = self.new.outline(file) or Outline()
        edit = edit_between(self.old.outline(file) or Outline(), new)
        headers = {name for each in edit.added if each.is_function for name in each.binds}
        return [name for name in new.functions if name in edit.bodies | headers]

    def _kind_of(self, file: str, is_stray: bool) -> Kind:
        if is_stray and kind_of(file) != "python":
            return "document"
        # A link, a submodule and a very large file have a word and a colon before their id.
        is_plain = not any(":" in each.blobs.get(file, "") for each in (self.old, self.new))
        return kind_of(file) if is_plain else "other"

    def _edit_of(self, file: str) -> Edit | None:
        old, new = self.old.outline(file), self.new.outline(file)
        return edit_between(old, new) if old and new else None

    def _dependencies_in(self, version: Version, trace: Trace) -> Dependencies:
        return dependencies_of(self._program(version, trace.files), trace)

    def _reason_to_measure(self, trace: Trace) -> str | None:
        """Names the first changed file that reaches the row, whose trace is of the old version."""
        if self.reaches_every_row or not self.files:
            return next(iter(self.reaches_every_row), None)
        found = self._dependencies(self.old, trace)
        return next((each for each in self.files if self._reaches(each, trace, found)), None)

    def _reaches(self, file: str, trace: Trace, found: Dependencies) -> bool:
        if self._kinds[file] == "document":
            return self._is_named(file, found.words)
        is_generated = {PurePosixPath(each).name for each in trace.generated} - _ONLY_A_VERSION
        if is_generated or _runs_unseen_python(found):
            return True
        if self._kinds[file] == "native":
            return self._has_native_code(trace, found)
        if file in trace.files:
            return self._reaches_through_import(file, trace, found)
        return self._reaches_without_import(file, trace, found)

    def _reaches_through_import(self, file: str, trace: Trace, found: Dependencies) -> bool:
        """Whether the edit of a file that the row imports can change what the row does."""
        edit = self._edits[file]
        if not edit or edit.is_reordered or file in found.whole_files:
            return True
        if any((file, name) in found.bodies for name in edit.bodies):
            return True
        if any(found.has(file, name) for name in edit.bindings):
            return True
        if "pytest" in trace.packages and any(map(_READ_BY_PYTEST.match, edit.bindings)):
            return True
        old, new = (self._program(each, trace.files) for each in (self.old, self.new))
        # What no code names may be looked up by a computed name.
        if found.has_computed_attribute and found.finds_modules:
            values = (each for each in edit.added if not (each.is_function or each.is_import))
            if any(each.binds - old.named - new.named for each in (*edit.removed, *values)):
                return True
        return any(
            _acts_on_import(file, each, own, other) and not edit.makes_the_same_calls(each)
            for statements, own, other in ((edit.removed, old, new), (edit.added, new, old))
            for each in statements
        )

    def _reaches_without_import(self, file: str, trace: Trace, found: Dependencies) -> bool:
        """Whether a Python file that the row was not seen to import can still affect it."""
        path = PurePosixPath(file)
        # The row may have run an installed copy of this file, or something that it generates.
        if trace.packages.intersection(path.with_suffix("").parts):
            return True
        if trace.libraries and not is_beside_the_code(file):
            return True
        if any(_names_file(word, path) for word in found.words):
            return True
        came_or_went = (file in self.old.blobs) != (file in self.new.blobs)
        return came_or_went and self._may_be_found(path, trace, found)

    def _may_be_found(self, path: PurePosixPath, trace: Trace, found: Dependencies) -> bool:
        """Whether a file that came or went changes what an import or a search for modules finds."""
        module = path.parent if path.stem == "__init__" else path.with_suffix("")
        program = self._program(self.new, trace.files)
        for file, outline in self._program(self.old, trace.files).outlines.items():
            if any(str(path) in program.loaded_by(file, each) for each in outline.loads):
                return True
        if "pytest" in trace.packages:
            return True
        if not (found.finds_modules or any(map(_LISTS_FOLDERS.search, found.used))):
            return False
        spelled = {part for word in found.words for part in re.split(r"[./]", word)}
        has_neighbour = any(PurePosixPath(each).parent == module.parent for each in trace.files)
        return has_neighbour or not spelled.isdisjoint((module.name, module.parent.name))

    def _has_native_code(self, trace: Trace, found: Dependencies) -> bool:
        """Whether the row may run code that is compiled from the project's sources."""
        starts_programs = any(each.startswith(_STARTS_PROGRAMS) for each in found.used)
        if trace.libraries or found.has_native_source or starts_programs:
            return True
        if any(map(is_native_source, found.words)):
            return True
        # The project's extension may have been installed, under a name that its build gives it.
        build_files = [each for each in self.old.blobs if PurePosixPath(each).name in _BUILD_FILES]
        text = b" ".join(self.old.source(each) or b"" for each in build_files)
        declared = {*re.findall(r"\w+", text.decode(errors="replace").replace("-", "_"))}
        folders = {part for each in self.old.blobs for part in each.split("/")[:-1]}
        return bool((declared | folders) & trace.packages - _NEVER_BUILT_HERE)

    def _endings(self, document: str) -> list[str]:
        """Gives the endings that a string in the code would have if it named this document."""
        path = PurePosixPath(document)
        return [path.suffix or path.name, *filter(None, [self._folder_of_data(path)])]

    def _folder_of_data(self, path: PurePosixPath) -> str:
        """Gives the name of a file's folder, or "" if that holds code and so is named anyway."""
        inside = f"{path.parent}/"
        has_code = any(each.startswith(inside) and each.endswith(".py") for each in self.new.blobs)
        return "" if has_code else path.parent.name

    def _is_named(self, document: str, words: set[str]) -> bool:
        """Whether one of these strings may name the document, as when it is read as data."""
        path = PurePosixPath(document)
        folder = self._folder_of_data(path)
        # A script that writes a plot or a report has such a suffix too.
        is_in_manual = not path.parent.name or not {"doc", "docs"}.isdisjoint(path.parts)
        return any(
            (_names_file(word, path) and not (is_in_manual and word == path.suffix))
            or (bool(folder) and PurePosixPath(word).name == folder and "://" not in word)
            for word in words
        )


def _names_file(word: str, path: PurePosixPath) -> bool:
    """Whether a string is the file's name, its suffix, or a glob that matches it."""
    name = word.rpartition("/")[2]
    is_pattern = "*" in name and bool(path.suffix) and name.endswith(path.suffix)
    is_match = fnmatchcase(path.name, name) if is_pattern else name in (path.name, path.suffix)
    return bool(name) and is_match and "://" not in word


def _runs_unseen_python(found: Dependencies) -> bool:
    if any(map(_RUNS_PYTHON.match, found.used)):
        return True
    if not any(each.startswith(_STARTS_PROGRAMS) for each in found.used):
        return False
    texts = found.words | found.commands
    return "sys.executable" in found.used or any(map(_PYTHON_COMMAND.search, texts))


def _acts_on_import(file: str, statement: Statement, own: Program, other: Program) -> bool:
    """Whether a statement that only `own` has may do more than bind its names."""
    loads_more = any(own.loaded_by(file, each) - other.always_loaded for each in statement.loads)
    return loads_more or own.has_effects(file, statement)
