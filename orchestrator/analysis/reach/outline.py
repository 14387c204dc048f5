"""Splits a Python file into the bodies of its functions and the statements that its import runs.

Comments, docstrings and layout are left out, so two files that differ only in those are equal.
"""

import ast
import hashlib
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeGuard

from orchestrator.analysis.reach.mentions import (
    Dotted,
    Mentions,
    dotted,
    imports_of,
    mentions_in,
)

_Definition = ast.FunctionDef | ast.AsyncFunctionDef
# Any other statement acts on something that its own names do not show.
_ONLY_BINDING = (
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.Assign,
    ast.AnnAssign,
    ast.Import,
    ast.ImportFrom,
    ast.If,
    ast.Try,
    ast.Pass,
    ast.Return,
)
_CANNOT_RAISE = (ast.Constant, ast.Name, ast.Attribute, ast.Tuple, ast.List, ast.Dict)
_STEERING_IMPORTS = ("*", "__path__", "__package__", "__spec__")


@dataclass(frozen=True, eq=False)
class Function:
    """The body of a function or a method. Its decorators and parameters belong to a `Statement`."""

    digest: str
    mentions: Mentions
    decorators: tuple[Dotted, ...]
    own_calls: frozenset[Dotted]  # without those of a wrapper that it only defines
    has_effects: bool  # it stores something outside itself, whatever its calls may do


@dataclass(frozen=True, eq=False)
class Statement:
    """A statement at the top of a module, with the bodies of its functions taken out."""

    digest: str
    binds: frozenset[str]
    mentions: Mentions = field(default_factory=Mentions)
    aliases: tuple[tuple[str, Dotted], ...] = ()  # what each name that it imports stands for
    loads: tuple[Dotted, ...] = ()  # the names that it imports, in full
    has_effects: bool = False  # beyond binding names, whatever its calls may do
    calls_made: str | None = None  # by an assignment, whatever it does with their results
    is_import: bool = False
    is_function: bool = False
    is_class: bool = False
    sees_subclasses: bool = False  # it is a class whose code runs whenever one is defined
    may_raise: bool = True  # even if every name in it exists


@dataclass
class Outline:
    """One Python file, as its functions by qualified name and its top-level statements."""

    functions: dict[str, list[Function]] = field(default_factory=lambda: defaultdict(list))
    statements: list[Statement] = field(default_factory=list)
    by_name: dict[str, list[Statement]] = field(default_factory=lambda: defaultdict(list))
    defined_under: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    loads: set[Dotted] = field(default_factory=set)  # by any import, even inside a function
    lists_subclasses: bool = False

    def every_mentions(self) -> Iterator[Mentions]:
        yield from (each.mentions for each in self.statements)
        yield from (each.mentions for versions in self.functions.values() for each in versions)


def outline_of(source: bytes) -> Outline | None:
    """Outlines a file's source, or returns None if it does not compile."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "", "exec", dont_inherit=True)
            return _outline(ast.parse(source), keeps_docstrings=b"__doc__" in source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _outline(module: ast.Module, keeps_docstrings: bool) -> Outline:
    outline, nodes = Outline(), list(ast.walk(module))
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            outline.loads.update(loaded for _, _, loaded in imports_of(node))
        elif isinstance(node, ast.Module | ast.ClassDef | _Definition) and not keeps_docstrings:
            node.body = [each for each in node.body if not _is_lone_constant(each)]
    for node in module.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            outline.statements += _import_statements(node)
            continue
        for name, definition in _definitions([node]):
            outline.functions[name].append(_function(definition))
            outline.defined_under[name.partition(".")[0]].add(name)
            definition.body = []
        outline.statements.append(_statement(node))
    for statement in outline.statements:
        for name in statement.binds:
            outline.by_name[name].append(statement)
    outline.lists_subclasses = any(
        isinstance(each, ast.Attribute) and each.attr == "__subclasses__" for each in nodes
    )
    return outline


def _is_lone_constant(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _digest(nodes: Iterable[ast.AST]) -> str:
    return hashlib.sha256(ascii([*map(ast.dump, nodes)]).encode()).hexdigest()[:16]


def _definitions(nodes: Iterable[ast.AST], prefix: str = "") -> Iterator[tuple[str, _Definition]]:
    for node in nodes:
        if isinstance(node, _Definition):
            yield prefix + node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from _definitions(node.body, f"{prefix}{node.name}.")
        elif not isinstance(node, ast.expr):
            yield from _definitions(ast.iter_child_nodes(node), prefix)


def _function(node: _Definition) -> Function:
    own_imports = defaultdict(list)
    for each in ast.walk(node):
        if isinstance(each, ast.Import | ast.ImportFrom):
            for name, target, _ in imports_of(each):
                own_imports[name].append(target)
    called = (each.func if isinstance(each, ast.Call) else each for each in node.decorator_list)
    own_nodes = list(_without_wrappers(node.body))
    calls = (each.func for each in own_nodes if isinstance(each, ast.Call))
    return Function(
        _digest(node.body),
        mentions_in(node.body, own_imports),
        tuple(map(dotted, called)),
        frozenset(map(dotted, calls)),
        any(map(_has_side_effect, own_nodes)),
    )


def _without_wrappers(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walks the nodes, but skips each nested function that takes `*args`.

    Such a function is what a decorator returns, and does not run yet.
    """
    for node in nodes:
        if not (isinstance(node, _Definition) and node.args.vararg):
            yield node
            yield from _without_wrappers(ast.iter_child_nodes(node))


def _has_a_metaclass(node: ast.AST) -> bool:
    keywords = node.keywords if isinstance(node, ast.ClassDef) else ()
    return any(each.arg == "metaclass" and dotted(each.value)[-1] != "ABCMeta" for each in keywords)


def _has_side_effect(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute | ast.Subscript):
        return not isinstance(node.ctx, ast.Load)
    if _has_a_metaclass(node):  # which may register it
        return True
    if isinstance(node, ast.stmt):
        return not (isinstance(node, _ONLY_BINDING) or _is_lone_constant(node))
    return isinstance(node, ast.NamedExpr)


def _import_statements(node: ast.Import | ast.ImportFrom) -> Iterator[Statement]:
    for name, target, loaded in imports_of(node):
        yield Statement(
            repr((name, target, loaded)),
            frozenset([name]),
            aliases=((name, target),),
            loads=(loaded,),
            has_effects=name in _STEERING_IMPORTS or target[0] == "__future__",
            is_import=True,
        )


def _statement(node: ast.stmt) -> Statement:
    nodes = list(ast.walk(node))
    imports = [
        found
        for each in nodes
        if isinstance(each, ast.Import | ast.ImportFrom)
        for found in imports_of(each)
    ]
    binds = frozenset(_bound_by([node]))
    return Statement(
        _digest([node]),
        binds,
        mentions_in([node]),
        tuple((name, target) for name, target, _ in imports),
        tuple(loaded for _, _, loaded in imports),
        has_effects=any(map(_has_side_effect, nodes)) or not binds.isdisjoint(_STEERING_IMPORTS),
        calls_made=_calls_made(node.value) if _assigns_names(node) and node.value else None,
        is_function=isinstance(node, _Definition),
        is_class=any(isinstance(each, ast.ClassDef) and each.bases for each in nodes),
        sees_subclasses=any(
            _has_a_metaclass(each) or getattr(each, "name", "") == "__init_subclass__"
            for each in nodes
        ),
        may_raise=bool(imports)
        or any(
            isinstance(each, ast.expr) and not isinstance(each, _CANNOT_RAISE) for each in nodes
        ),
    )


def _assigns_names(node: ast.stmt) -> TypeGuard[ast.Assign | ast.AnnAssign]:
    return isinstance(node, ast.Assign | ast.AnnAssign) and not any(
        map(_has_side_effect, ast.walk(node))
    )


def _calls_made(node: ast.expr) -> str:
    """Gives a key for the calls in an expression, which ignores the constants around them.

    So `2048 if is_npu() else 4096` keeps its key when only its numbers change.
    """
    if not any(isinstance(each, ast.Call) for each in ast.walk(node)):
        return ""
    if isinstance(node, ast.IfExp):
        return repr((ast.dump(node.test), _calls_made(node.body), _calls_made(node.orelse)))
    if isinstance(node, ast.BinOp):
        return _calls_made(node.left) + _calls_made(node.right)
    return ast.dump(node)


def _bound_by(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.ClassDef | _Definition):
            yield node.name
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (name for name, _, _ in imports_of(node))
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        else:
            yield from _bound_by(ast.iter_child_nodes(node))
