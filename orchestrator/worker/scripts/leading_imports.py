"""Makes a script call a function as soon as it has done the imports at its top."""

import ast
import itertools
import linecache
from collections.abc import Callable
from types import CodeType
from typing import Any

from orchestrator.worker.scripts import waived_asserts

_HOOK = "__after_leading_imports__"
_BEGINS_THE_WORK = ast.FunctionDef | ast.ClassDef | ast.For | ast.While | ast.With


def call_after(action: Callable[[], None], code: CodeType, scope: dict[str, Any]) -> CodeType:
    """Returns the script's code with a call of `action` after its imports.

    `scope` is its globals. If it has no imports at its top, `action` is called at once.
    """
    tree = waived_asserts.parse("".join(linecache.getlines(code.co_filename)), code.co_filename)
    leading = itertools.takewhile(lambda each: not _begins_the_work(each), tree.body)
    imports = [each for each in leading if _has_an_import(each)]
    if not imports:
        action()
        return code

    def once() -> None:
        del scope[_HOOK]
        action()

    scope[_HOOK] = once
    call = ast.Expr(ast.Call(ast.Name(_HOOK, ast.Load()), [], []))
    tree.body.insert(tree.body.index(imports[-1]) + 1, ast.copy_location(call, imports[-1]))
    return compile(ast.fix_missing_locations(tree), code.co_filename, "exec", dont_inherit=True)


def _begins_the_work(statement: ast.stmt) -> bool:
    is_main_guard = isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
    return is_main_guard or any(isinstance(each, _BEGINS_THE_WORK) for each in ast.walk(statement))


def _has_an_import(statement: ast.stmt) -> bool:
    return any(isinstance(each, ast.Import | ast.ImportFrom) for each in ast.walk(statement))
