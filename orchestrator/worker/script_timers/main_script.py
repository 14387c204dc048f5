"""Replaces the timers that the script itself defines.

A module's timers are replaced once it has been imported, but a script calls its own before it ends.
So a script that defines one is compiled again, with a decorator on that function.
"""

import ast
import functools
import runpy
import tokenize
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from orchestrator.worker.script_timers import outline, table
from orchestrator.worker.script_timers.replacing import Replacer
from orchestrator.worker.script_timers.stand_ins import unknown

_DECORATORS = "__orchestrator_timers__"  # the script's global that holds them, by qualified name


def watch(replacer: Replacer) -> None:
    machinery: Any = runpy
    run_code = machinery._run_code  # through which both a file and `-m` are run

    def run(code: CodeType, scope: dict[str, Any], *arguments: Any, **named: Any) -> Any:
        if decorators := _decorators(code, replacer):
            code, scope[_DECORATORS] = _decorated(code.co_filename, decorators), decorators
        return run_code(code, scope, *arguments, **named)

    machinery._run_code = run


def _decorators(code: CodeType, replacer: Replacer) -> dict[str, Callable[[Any], Any]]:
    """Returns a decorator for each timer that the script defines, by its qualified name."""
    found: dict[str, Callable[[Any], Any]] = {}
    for setting, path in replacer.own_timers_in("__main__", code.co_filename):
        for inner in outline.nested_code(code):
            qualified = inner.co_qualname.replace(".<locals>", "")
            if path in (qualified, inner.co_qualname.rpartition("<locals>.")[2]):
                wrap = functools.partial(replacer.wrap, stand_in=unknown.timer, setting=setting)
                found[qualified] = wrap
    for name, stand_in in table.copies_among(outline.functions_in(code)).items():
        found[name] = functools.partial(replacer.wrap, stand_in=stand_in)
    return found


def _decorated(file: str, decorators: dict[str, Any]) -> CodeType:
    """Compiles the script again, with those decorators on its timers."""
    with tokenize.open(file) as source:
        tree = ast.parse(source.read(), file)
    for name, function in _functions(tree, ""):
        if name in decorators:
            # Outside the function's own decorators, but for those that make a kind of method.
            place = sum(
                ast.unparse(each) in ("staticmethod", "classmethod")
                for each in function.decorator_list
            )
            decorator = ast.parse(f"{_DECORATORS}[{name!r}]", mode="eval").body
            for node in ast.walk(decorator):
                ast.copy_location(node, next(iter(function.decorator_list), function))
            function.decorator_list.insert(place, decorator)
    return compile(tree, file, "exec", dont_inherit=True)


def _functions(node: ast.AST, prefix: str) -> Iterator[tuple[str, ast.FunctionDef]]:
    """Yields each function under this node, with its dotted name."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield prefix + child.name, child
        if isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield from _functions(child, f"{prefix}{child.name}.")
        else:
            yield from _functions(child, prefix)
