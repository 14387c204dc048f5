"""The files that a row imports, read as one program: what a name means, and what an import does."""

import builtins
import functools
import sys
from collections import defaultdict
from collections.abc import Iterator

from orchestrator.analysis.reach.mentions import Dotted
from orchestrator.analysis.reach.outline import Outline, Statement
from orchestrator.analysis.reach.versions import Version

Binding = tuple[str, str]  # a file and a name at its top, which need not exist yet
EVERY_NAME = "*"  # in place of the name, where a module is passed around whole
ANY_FILE = ""  # in place of the file, for an attribute of an object that is not known

# Calls that change nothing but what they return. Every other call is taken to have an effect.
_PURE_BUILTINS = {
    *("abs", "all", "any", "bool", "callable", "classmethod", "dict", "divmod", "enumerate"),
    *("float", "frozenset", "getattr", "hasattr", "int", "isinstance", "len", "list", "max", "min"),
    *("object", "pow", "property", "range", "reversed", "round", "set", "sorted", "staticmethod"),
    *("str", "sum", "tuple", "zip"),
}
_PURE_METHODS = {
    *("bit_length", "copy", "endswith", "format", "get", "items", "join", "keys", "lower"),
    *("replace", "setter", "split", "startswith", "strip", "upper", "values"),
}
_PURE_PREFIXES = (
    *("abc.", "collections.", "contextlib.contextmanager", "dataclasses.", "enum.", "functools."),
    *("itertools.", "logging.getLogger", "math.", "os.environ.get", "os.getenv", "os.path."),
    *("packaging.version.", "pathlib.Path", "re.compile", "typing."),
    *("torch.amp.custom_", "torch.compile", "torch.cuda.is_available", "torch.device"),
    *("torch.enable_grad", "torch.finfo", "torch.iinfo", "torch.inference_mode", "torch.no_grad"),
    *("triton.Config", "triton.autotune", "triton.cdiv", "triton.constexpr_function"),
    *("triton.heuristics", "triton.jit", "triton.language.", "triton.next_power_of_2"),
    *("triton.testing.Benchmark", "triton.testing.perf_report"),
)


# An import may bind a name to something that starts with that name, so a search must end somewhere.
_MOST_NAME_PARTS = 16


class Program:
    """Resolves names across a set of files. `meanings` and `has_effects` are cached methods."""

    def __init__(self, version: Version, files: frozenset[str]) -> None:
        version.load(files)
        self.version, self.files = version, files
        self.outlines = {file: found for file in files if (found := version.outline(file))}
        self.meanings = functools.cache(self._meanings)
        self.has_effects = functools.cache(self._has_effects)
        self._lists_subclasses = any(each.lists_subclasses for each in self.outlines.values())
        self.files_binding: dict[str, list[str]] = defaultdict(list)
        for file, outline in self.outlines.items():
            for name in outline.by_name:
                self.files_binding[name].append(file)

    def outline(self, file: str) -> Outline:
        return self.outlines.get(file) or Outline()

    def full_names(self, file: str, name: Dotted) -> list[str]:
        """Spells a name out through the file's imports, as `tl.load` to `triton.language.load`."""
        aliases = [*self._aliases(file, name[0])] or [name[:1]]
        return [".".join(each + name[1:]) for each in aliases]

    def imported(self, file: str, name: Dotted) -> frozenset[Binding]:
        """Gives the bindings behind a name that starts at a module, as an import's name does."""
        return frozenset(self._in_modules(file, name, set()))

    def loaded_by(self, file: str, name: Dotted) -> set[str]:
        """Gives the files that importing this name may load, and any library module's name."""
        stems = (name[:length] for length in range(1, len(name) + 1))
        files = {each for stem in stems for each in self.version.module_files(file, stem)}
        is_plain = name[0].startswith(".") or name[0] in sys.stdlib_module_names
        return files if is_plain else {*files, ".".join(name[:-1] or name)}

    @functools.cached_property
    def always_loaded(self) -> set[str]:
        """The files and modules that are loaded by imports which no condition guards."""
        return {
            each
            for file, outline in self.outlines.items()
            for statement in outline.statements
            if statement.is_import
            for each in self.loaded_by(file, statement.loads[0])
        }

    @functools.cached_property
    def named(self) -> set[str]:
        """Every name that its code spells out, other than to define or to import it."""
        found: set[str] = set()
        for each in (m for outline in self.outlines.values() for m in outline.every_mentions()):
            found.update(each.attributes, each.words, *each.names, *each.launches, *each.imported)
        return found

    @functools.cached_property
    def launched_by_name(self) -> set[str]:
        mentions = (each for outline in self.outlines.values() for each in outline.every_mentions())
        return {name[-1] for each in mentions for name in each.launches}

    def _aliases(self, file: str, name: str) -> Iterator[Dotted]:
        for statement in self.outline(file).by_name.get(name, ()):
            yield from (target for alias, target in statement.aliases if alias == name)

    def _meanings(self, file: str, name: Dotted) -> frozenset[Binding]:
        """Gives every binding on the way from a name in this file to what it may stand for."""
        return frozenset(self._in_file(file, name, set()))

    def _in_file(self, file: str, name: Dotted, seen: set[tuple[str, Dotted]]) -> Iterator[Binding]:
        if (file, name) in seen or len(name) > _MOST_NAME_PARTS:
            return
        seen.add((file, name))
        yield file, name[0]
        targets = [*self._aliases(file, name[0])]
        for target in targets:
            yield from self._in_modules(file, target + name[1:], seen)
        for target in self._aliases(file, "*"):
            yield from self._in_modules(file, target[:-1] + name, seen)
            yield from self._in_modules(file, (*target[:-1], "__all__"), seen)
        statements = self.outline(file).by_name.get(name[0], ())
        if not (statements and all(each.is_import for each in statements)):
            yield from ((ANY_FILE, attribute) for attribute in name[1:])

    def _in_modules(
        self, importer: str, name: Dotted, seen: set[tuple[str, Dotted]]
    ) -> Iterator[Binding]:
        for length in range(1, len(name) + 1):
            for file in self.files.intersection(self.version.module_files(importer, name[:length])):
                rest = name[length:]
                if not rest:
                    yield file, EVERY_NAME
                elif rest[0] in self.outline(file).by_name or not self._is_submodule(file, rest[0]):
                    yield file, "__getattr__"
                    yield from self._in_file(file, rest, seen)
                else:
                    yield file, rest[0]

    def _is_submodule(self, file: str, name: str) -> bool:
        if not file.endswith("__init__.py"):
            return False
        return not self.files.isdisjoint(self.version.module_files(file, (".", name)))

    def _has_effects(self, file: str, statement: Statement) -> bool:
        """Whether running it may do more than bind its names and load its imports."""
        if statement.has_effects or (statement.is_class and self._may_register(file, statement)):
            return True
        return not all(self.is_pure(file, each) for each in statement.mentions.calls)

    def _may_register(self, file: str, statement: Statement) -> bool:
        """Whether a class may have a base of the project's that keeps a list of its subclasses."""
        pending, seen = [(file, statement)], {statement}
        while pending:
            place, own = pending.pop()
            for other, name in {e for n in own.mentions.names for e in self.meanings(place, n)}:
                for each in {*self.outline(other).by_name.get(name, ())} - seen:
                    if each.is_import or each.is_function:
                        continue
                    if each.sees_subclasses or self._lists_subclasses:
                        return True
                    seen.add(each)
                    pending.append((other, each))
        return False

    def is_pure(self, file: str, callee: Dotted, callers: tuple[Binding, ...] = ()) -> bool:
        """Whether a call is known to change nothing but what it returns.

        `callers` are the functions that are already being examined, which ends a recursion.
        """
        if not callee[0]:
            return callee[-1] in _PURE_METHODS
        if all(each.startswith(_PURE_PREFIXES) for each in self.full_names(file, callee)):
            return True
        own = [
            ((place, name), statement)
            for place, name in self.meanings(file, callee)
            for statement in self.outline(place).by_name.get(name, ())
            if not statement.is_import and name != "__getattr__"
        ]
        if own and all(statement.is_function for _, statement in own):
            return all(self._is_pure_function(binding, callers) for binding, _ in own)
        if len(callee) > 1:
            return callee[-1] in _PURE_METHODS
        is_builtin = callee[0] not in self.outline(file).by_name and hasattr(builtins, callee[0])
        return is_builtin and callee[0] in _PURE_BUILTINS

    def _is_pure_function(self, binding: Binding, callers: tuple[Binding, ...]) -> bool:
        file, name = binding
        return binding in callers or all(
            not function.has_effects
            and all(self.is_pure(file, each, (*callers, binding)) for each in function.own_calls)
            for function in self.outline(file).functions.get(name, ())
        )
