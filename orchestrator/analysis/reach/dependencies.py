"""Widens what a row was seen to run into all that it depends on.

A function that runs as Python is seen, so one that is only named does not count. Constants,
decorators, classes and whatever a compiler reads are not seen, so those are followed by name.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from orchestrator.analysis.reach.mentions import Mentions
from orchestrator.analysis.reach.outline import Function
from orchestrator.analysis.reach.program import ANY_FILE, EVERY_NAME, Binding, Program
from orchestrator.analysis.reach.trace import LAMBDA, FunctionId, Trace

# The last parts of the names by which Numba, TorchScript, CuTe DSL, TileLang and Helion compile.
_COMPILERS = {
    *("jit", "njit", "script", "trace", "vectorize", "guvectorize", "prim_func", "macro"),
    *("kernel", "constexpr_function"),
}
_TRITONS_DECORATORS = {"triton.jit", "triton.autotune", "triton.heuristics"}
# Decorators under which a function still runs as Python, so that a trace shows whether it ran.
_LEAVE_IT_PYTHON = (
    *("staticmethod", "classmethod", "property", "abc.", "contextlib.", "functools.", "typing."),
    *("torch.amp.", "torch.compile", "torch.enable_grad", "torch.inference_mode", "torch.no_grad"),
    *("pytest.fixture", "pytest.mark."),
)
_FIND_MODULES = (
    "importlib.import_module",
    "importlib.util.",
    "__import__",
    "sys.modules",
    "pkgutil.",
)


@dataclass
class Dependencies:
    """All the code and names that one row depends on."""

    bodies: set[FunctionId] = field(default_factory=set)
    bindings: set[Binding] = field(default_factory=set)
    whole_files: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)  # the full name of all that its code names
    words: set[str] = field(default_factory=set)
    commands: set[str] = field(default_factory=set)
    has_native_source: bool = False
    has_computed_attribute: bool = False
    reads_any_name: bool = False  # it looks both a module and its attribute up, after the imports

    def has(self, file: str, name: str) -> bool:
        """Whether the row depends on this top-level name of a file."""
        spellings = (file, name), (file, EVERY_NAME), (ANY_FILE, name)
        return self.reads_any_name or not self.bindings.isdisjoint(spellings)

    @property
    def finds_modules(self) -> bool:
        return any(each.startswith(_FIND_MODULES) for each in self.used)


def dependencies_of(program: Program, trace: Trace) -> Dependencies:
    return _Search(program, trace).run()


class _Search:
    """Follows names outward from what a row ran, until nothing new turns up.

    `is_unseen` marks code that may not run as Python, so that all it names counts as run.
    `sees_launches` says that the trace lists the Triton kernels which the code launched, so that
    those it only names need not count.
    """

    def __init__(self, program: Program, trace: Trace) -> None:
        self._program, self._trace, self._found = program, trace, Dependencies()
        self._pending: list[tuple[Binding, bool, bool]] = []
        self._seen: set[tuple[Binding, bool, bool]] = set()
        self._entered: set[tuple[FunctionId, bool, bool]] = set()
        self._harmless_decorators = {
            name
            for file, function in self._functions(trace.ran | trace.at_import | trace.traced)
            for name in self._decorators(file, function)
        }

    def run(self) -> Dependencies:
        """Starts from the trace's functions and imports, and follows all that they mention."""
        trace, found, program = self._trace, self._found, self._program
        own = [(file, each.mentions) for file, each in self._functions(trace.ran | trace.traced)]
        # A compiler that is handed an object may read any function that the row can name.
        is_unseen = any(self._calls_a_compiler(*each) for each in own)
        for function in trace.ran:
            self._note_run(function, is_unseen)
        for function in trace.traced:
            self._note_run(function, is_unseen, sees_launches=False)
        found.reads_any_name = found.finds_modules and found.has_computed_attribute
        for function in trace.at_import:
            self._note_run(function, is_unseen=False)
        for function in trace.launched:
            self._note_run(function, is_unseen=True)
        found.whole_files |= trace.unwatched | (trace.files - program.outlines.keys())
        for file in program.outlines:
            self._note_import(file)
        while self._pending:
            self._follow(*self._pending.pop())
        return found

    def _note_run(self, function: FunctionId, is_unseen: bool, sees_launches: bool = True) -> None:
        """Adds a function that the trace lists, and the top-level name that it is under."""
        file, name = function
        outline = self._program.outline(file)
        if name == LAMBDA:
            for each in outline.statements:
                if each.mentions.has_lambda and not each.is_function:
                    self._found.bindings.update((file, bound) for bound in each.binds)
                    self._note(file, each.mentions, is_unseen, sees_launches)
        elif name in outline.functions:
            self._enter(function, is_unseen, sees_launches)
            # A kernel's decorators name functions that tune it, and a method's only its class.
            self._add((file, name.partition(".")[0]), is_unseen and "." not in name, True)
        else:
            self._found.whole_files.add(file)

    def _note_import(self, file: str) -> None:
        """Adds what a file's import depends on, which is every statement with an effect."""
        program, outline = self._program, self._program.outlines[file]
        if file in self._found.whole_files:
            self._add((file, EVERY_NAME), is_unseen=True)
        for statement in (each for each in outline.statements if program.has_effects(file, each)):
            is_unseen = file in self._found.whole_files or (
                not (statement.is_function or statement.is_class)
                and self._calls_a_compiler(file, statement.mentions)
            )
            self._note(file, statement.mentions, is_unseen)
            for name in statement.binds:
                functions = self._functions((file, n) for n in outline.defined_under.get(name, ()))
                if any(self._may_be_in_a_registry(name, *each) for each in functions):
                    self._add((file, name), is_unseen=False)

    def _may_be_in_a_registry(self, name: str, file: str, function: Function) -> bool:
        """Whether a compiled function may be registered, so that any row could run it unseen."""
        program = self._program
        if not self._is_compiled(file, function) or name in program.launched_by_name:
            return False
        others = (each for each in function.decorators if not _is_a_compiler(each[-1]))
        return name not in program.named or not all(program.is_pure(file, each) for each in others)

    def _enter(self, function: FunctionId, is_unseen: bool, sees_launches: bool = True) -> None:
        """Adds a function's body, and all that the body mentions."""
        if (key := (function, is_unseen, sees_launches)) in self._entered:
            return
        self._entered.add(key)
        self._found.bodies.add(function)
        for file, each in self._functions([function]):
            compiles = self._calls_a_compiler(file, each.mentions)
            self._note(file, each.mentions, is_unseen or compiles, sees_launches)

    def _note(
        self, file: str, mentions: Mentions, is_unseen: bool, sees_launches: bool = True
    ) -> None:
        """Queues every binding that a piece of code mentions."""
        program, found = self._program, self._found
        for name in mentions.names:
            found.used.update(program.full_names(file, name))
            self._add_all(program.meanings(file, name), is_unseen)
        for name in mentions.imported:
            found.used.add(".".join(name))
            self._add_all(program.imported(file, name), is_unseen)
        for name in mentions.launches:
            found.used.update(program.full_names(file, name))
            self._add_all(program.meanings(file, name), is_unseen, sees_launches)
        in_texts = (part for word in mentions.words for part in word.replace(":", ".").split("."))
        self._add_all(((ANY_FILE, each) for each in (*mentions.attributes, *in_texts)), False)
        if mentions.reads_own_globals:
            self._add((file, EVERY_NAME), is_unseen)
        found.used |= {f".{each}" for each in mentions.attributes}
        found.words |= mentions.words
        found.commands |= mentions.commands
        found.has_native_source |= mentions.has_native_source
        found.has_computed_attribute |= mentions.has_computed_attribute

    def _add_all(self, bindings: Iterable[Binding], is_unseen: bool, is_seen: bool = False) -> None:
        for each in bindings:
            self._add(each, is_unseen, is_seen)

    def _add(self, binding: Binding, is_unseen: bool, is_launch_seen: bool = False) -> None:
        if (key := (binding, is_unseen, is_launch_seen)) not in self._seen:
            self._seen.add(key)
            self._pending.append(key)

    def _follow(self, binding: Binding, is_unseen: bool, is_launch_seen: bool) -> None:
        """Adds a binding, and queues what the statements that bind it mention."""
        program, (file, name) = self._program, binding
        self._found.bindings.add(binding)
        if file == ANY_FILE:
            for place in program.files_binding.get(name, ()):
                self._add_all(program.meanings(place, (name,)), is_unseen=False)
            return
        outline = program.outline(file)
        if name == EVERY_NAME:
            for each in outline.by_name:
                self._add_all(program.meanings(file, (each,)), is_unseen)
            for statement in outline.by_name.get("*", ()):
                for _, target in statement.aliases:
                    self._add_all(program.imported(file, target[:-1]), is_unseen)
            return
        for statement in outline.by_name.get(name, ()):
            self._note(file, statement.mentions, is_unseen)
        for function in ((file, each) for each in outline.defined_under.get(name, ())):
            if is_unseen or self._may_run_unseen(function, is_launch_seen):
                self._enter(function, is_unseen=True)

    def _may_run_unseen(self, function: FunctionId, is_launch_seen: bool) -> bool:
        """Whether a function may affect the row though the trace lacks it, as a cached one may."""
        if function in self._trace.earlier and function not in self._trace.ran:
            return True
        for file, each in self._functions([function]):
            decorators = self._decorators(file, each)
            if is_launch_seen and decorators <= _TRITONS_DECORATORS:
                continue
            unknown = decorators - self._harmless_decorators
            if self._is_compiled(file, each) or any(
                not name.startswith(_LEAVE_IT_PYTHON) for name in unknown
            ):
                return True
        return False

    def _functions(self, ids: Iterable[FunctionId]) -> Iterator[tuple[str, Function]]:
        for file, name in ids:
            yield from (
                (file, each) for each in self._program.outline(file).functions.get(name, ())
            )

    def _decorators(self, file: str, function: Function) -> set[str]:
        return {
            full for each in function.decorators for full in self._program.full_names(file, each)
        }

    def _is_compiled(self, file: str, function: Function) -> bool:
        return any(map(_is_a_compiler, self._decorators(file, function)))

    def _calls_a_compiler(self, file: str, mentions: Mentions) -> bool:
        """Whether the code calls a compiler.

        Triton and torch.compile are seen, and do not count.
        """
        outline = self._program.outline(file)
        imported = (
            each
            for each in mentions.calls
            if each in mentions.imported or each[0] in outline.by_name
        )
        names = (full for each in imported for full in self._program.full_names(file, each))
        return any(
            (name.rpartition(".")[2] in _COMPILERS or name.startswith("inspect.getsource"))
            and "." in name
            and not name.startswith(("triton.", "torch.trace", "numpy."))
            for name in names
        )


def _is_a_compiler(decorator: str) -> bool:
    last_part = decorator.rpartition(".")[2]
    return last_part in _COMPILERS or "jit" in last_part
