"""Lists the names that a piece of code uses, and what it does that names alone would hide."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

Dotted = tuple[str, ...]  # `a.b.c`; in an import, a first part of dots makes it relative

_LONGEST_WORD = 200  # a longer text is no name of a file, a module or an attribute
_SIGNS_OF_NATIVE_SOURCE = ("#include", "__global__")


@dataclass
class Mentions:
    """The names and strings that a piece of code uses."""

    names: set[Dotted] = field(default_factory=set)  # that start at a name of its module
    imported: set[Dotted] = field(default_factory=set)  # by an import inside the function
    launches: set[Dotted] = field(default_factory=set)  # as in `kernel[grid](...)`
    calls: set[Dotted] = field(default_factory=set)  # "" is the first part if it is not a name
    attributes: set[str] = field(default_factory=set)  # of objects that are not known
    words: set[str] = field(default_factory=set)  # texts with no space in them
    commands: set[str] = field(default_factory=set)  # the first words of the other texts
    has_computed_attribute: bool = False  # as in `getattr(x, name)`
    reads_own_globals: bool = False
    has_native_source: bool = False
    has_lambda: bool = False


def mentions_in(
    nodes: Iterable[ast.AST], own_imports: Mapping[str, list[Dotted]] | None = None
) -> Mentions:
    """Collects what these nodes mention. `own_imports` are the imports inside their function.

    A local variable counts as a mention of any global of its name, which errs the safe way.
    """
    finder = _Finder(own_imports or {})
    for node in nodes:
        finder.visit(node)
    return finder.found


def dotted(node: ast.expr) -> Dotted:
    """Splits `a.b.c` into its parts. The first is "" if the expression does not start at a name."""
    parts: list[str] = []
    while isinstance(node, ast.Attribute):
        parts.insert(0, node.attr)
        node = node.value
    return (node.id if isinstance(node, ast.Name) else "", *parts)


def imports_of(node: ast.Import | ast.ImportFrom) -> list[tuple[str, Dotted, Dotted]]:
    """Lists for each alias the name that it binds, what that stands for, and what it loads."""
    found = []
    for alias in node.names:
        parts = tuple(alias.name.split("."))
        if isinstance(node, ast.Import):
            found.append((alias.asname or parts[0], parts if alias.asname else parts[:1], parts))
        else:
            start = filter(None, ["." * node.level, *(node.module or "").split(".")])
            target = (*start, alias.name)
            found.append((alias.asname or alias.name, target, target))
    return found


class _Finder(ast.NodeVisitor):
    def __init__(self, own_imports: Mapping[str, list[Dotted]]) -> None:
        self.found, self._own_imports = Mentions(), own_imports

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Store):
            self._note((node.id,))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self._note((node.target.id,))
        self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        name = dotted(node)
        self.found.has_computed_attribute |= "__dict__" in name
        if name[0]:
            self._note(name[: name.index("__dict__", 1)] if "__dict__" in name[1:] else name)
        else:
            self.found.attributes.add(node.attr)
            self.visit(node.value)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        only_writes_a_global = isinstance(node.ctx, ast.Store) and _is_globals_call(node.value)
        if not only_writes_a_global:
            self.visit(node.value)
        self.visit(node.slice)

    def visit_Call(self, node: ast.Call) -> None:
        callee = dotted(node.func)
        self._note_call(callee)
        self.found.reads_own_globals |= _is_globals_call(node) or callee == ("eval",)
        if callee[-1] in ("getattr", "hasattr") and len(node.args) > 1:
            self.found.has_computed_attribute |= not isinstance(node.args[1], ast.Constant)
        self.found.has_computed_attribute |= callee[-1] in ("vars", "attrgetter", "getmembers")
        kernel = dotted(node.func.value) if isinstance(node.func, ast.Subscript) else ("",)
        if isinstance(node.func, ast.Subscript) and kernel[0] not in ("", *self._own_imports):
            self.found.launches.add(kernel)
            self.visit(node.func.slice)
        else:
            self.visit(node.func)
        for argument in (*node.args, *node.keywords):
            self.visit(argument)

    def visit_FunctionDef(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    ) -> None:
        for decorator in node.decorator_list:
            self._note_call(
                dotted(decorator.func if isinstance(decorator, ast.Call) else decorator)
            )
        self.generic_visit(node)

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda | ast.GeneratorExp) -> None:
        self.found.has_lambda = True
        self.generic_visit(node)

    visit_GeneratorExp = visit_Lambda

    def visit_Constant(self, node: ast.Constant) -> None:
        if not isinstance(text := node.value, str):
            return
        self.found.has_native_source |= any(sign in text for sign in _SIGNS_OF_NATIVE_SOURCE)
        words = text[:_LONGEST_WORD].split()
        if len(words) > 1:
            self.found.commands.add(words[0])
        else:
            self.found.words.update(words)

    def _note(self, name: Dotted) -> None:
        self.found.names.add(name)
        self.found.imported.update(each + name[1:] for each in self._own_imports.get(name[0], ()))

    def _note_call(self, callee: Dotted) -> None:
        targets = self._own_imports.get(callee[0], [callee[:1]])
        self.found.calls.update(each + callee[1:] for each in targets)


def _is_globals_call(node: ast.expr) -> bool:
    is_bare_call = isinstance(node, ast.Call) and not node.args
    return is_bare_call and ast.unparse(node) in ("globals()", "vars()")
