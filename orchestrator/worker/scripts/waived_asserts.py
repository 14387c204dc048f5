"""Lets a script get past a plain `assert` on the values of a kernel that was not run.

A failing assert is waived only if the user's code has read a tensor's values since the last such
launch. So one on the shape of a kernel's result, or on a launcher's arguments, still fails.
"""

import ast
import builtins
import importlib.machinery
import linecache
import re
from types import CodeType
from typing import Any

from orchestrator.worker import no_gpu, user_code
from orchestrator.worker.loading import imports
from orchestrator.worker.no_gpu import waived_comparisons
from orchestrator.worker.no_gpu.pretending import caller_is_user_code

_HOOK = "__is_assert_waived__"
_READS = ("__bool__", "__float__", "__int__", "__array__", "item", "tolist", "numpy")
# A module without these keeps its cached bytecode, since a large library is slow to compile.
_MAY_MEASURE_AN_ERROR = re.compile(r"\babs\(|\bnorm\(|\.all\(\)|similarity|def assert")

_is_installed = False
_launches_at_last_read = 0


def install() -> None:
    """Starts watching for reads of values, and rewriting the asserts of the project's modules."""
    global _is_installed
    _is_installed = True
    setattr(builtins, _HOOK, _is_waived)
    imports.after("torch", _watch_reads)
    _watch_imports()


def parse(source: str, file: str) -> ast.Module:
    """Parses a file. After `install`, each `assert test` in it can be waived."""
    tree = ast.parse(source, file)
    if _is_installed:
        for node in ast.walk(tree):
            if isinstance(node, ast.Assert):
                call = ast.Call(ast.Name(_HOOK, ast.Load()), [], [])
                node.test = ast.copy_location(ast.BoolOp(ast.Or(), [node.test, call]), node.test)
    return ast.fix_missing_locations(tree)


def in_script(code: CodeType) -> CodeType:
    """Returns the script's code, with asserts that can be waived if this is installed."""
    file = code.co_filename
    if not (_is_installed and user_code.is_projects(file) and file.endswith(".py")):
        return code
    return _compiled("".join(linecache.getlines(file)), file)


def _compiled(source: str, file: str) -> CodeType:
    return compile(parse(source, file), file, "exec", dont_inherit=True)


def _is_waived() -> bool:
    is_waived = 0 < no_gpu.launches == _launches_at_last_read
    if is_waived:
        waived_comparisons.note_waived()
    return is_waived


def _watch_reads(torch: Any) -> None:
    for name in _READS:
        setattr(torch.Tensor, name, _noting_the_read(getattr(torch.Tensor, name)))


def _noting_the_read(real: Any) -> Any:
    def read(*arguments: Any, **options: Any) -> Any:
        global _launches_at_last_read
        if caller_is_user_code():
            _launches_at_last_read = no_gpu.launches
        return real(*arguments, **options)

    return read


def _watch_imports() -> None:
    from orchestrator.worker.reach import recorder

    loader: Any = importlib.machinery.SourceFileLoader
    get_code = loader.get_code

    def get_rewritten_code(finder: Any, name: str) -> Any:
        source = finder.get_source(name) if user_code.is_projects(finder.path) else ""
        if not ("assert " in source and _MAY_MEASURE_AN_ERROR.search(source)):
            return get_code(finder, name)
        code = _compiled(source, finder.path)
        return recorder.current.watch_module(code) if recorder.current else code

    loader.get_code = get_rewritten_code
