"""Gives Python's own constructs the meaning that Triton's compiler gives them.

The interpreter runs a kernel as Python. There a loop's variable has no `.to`, and `and`, `or`,
`not`, `min` and `max` take every block for true, which silently gives other values.
"""

import ast
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from orchestrator.worker.interpreter.narrow_floats import rounded
from orchestrator.worker.interpreter.patching import Patch

# Triton copies the interpreter's globals into those of each kernel, so the kernel finds this there.
_HELPERS = "_as_compiled"


class _Rewriter(ast.NodeTransformer):
    """Turns those constructs into calls of `_Helpers`."""

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        loop = node.iter
        if isinstance(loop, ast.Call) and ast.unparse(loop.func).rpartition(".")[2] == "range":
            loop.func = _helper("count")
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        no_arguments = ast.arguments([], [], None, [], [], None, [])
        operands: list[ast.expr] = [ast.Lambda(no_arguments, each) for each in node.values]
        is_or = ast.Constant(isinstance(node.op, ast.Or))
        return ast.copy_location(ast.Call(_helper("join"), [is_or, *operands], []), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            return ast.copy_location(ast.Call(_helper("negate"), [node.operand], []), node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in ("min", "max"):
            node.func, node.args = _helper("extreme"), [node.func, *node.args]
        return node


def _helper(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(_HELPERS, ast.Load()), name, ast.Load())


class _Helpers:
    """The functions that a rewritten kernel calls."""

    @staticmethod
    def count(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any) -> Iterator[Any]:
        """Stands in for `range`, and yields tensors.

        The parameters are named as in `tl.range`, whose other options only steer the compiler.
        """
        import triton.language as tl

        start, end = (0, arg1) if arg2 is None else (arg1, arg2)
        given = start, end, 1 if step is None else step
        bounds = [operator.index(each) for each in given]
        overflows = any(not -(2**31) <= each < 2**31 for each in bounds)
        has_wide_bound = any(
            isinstance(each, tl.tensor) and each.dtype.primitive_bitwidth == 64 for each in given
        )
        dtype = tl.int64 if overflows or has_wide_bound else tl.int32
        return (tl.tensor(rounded(np.array([each]), dtype), dtype) for each in range(*bounds))

    @staticmethod
    def join(is_or: bool, *operands: Callable[[], Any]) -> Any:
        """Stands in for `and` and `or`. Only a compile-time value cuts the evaluation short."""
        import triton.language as tl

        tensors, value = [], None
        for operand in operands:
            if isinstance(value := operand(), tl.tensor):
                tensors.append(value)
            elif bool(value) == is_or:
                return value
        if len(tensors) < 2:
            return tensors[0] if tensors else value
        truths = [each if each.dtype.is_bool() else each != 0 for each in tensors]
        return functools.reduce(operator.or_ if is_or else operator.and_, truths)

    @staticmethod
    def negate(value: Any) -> Any:
        """Stands in for `not`."""
        import triton.language as tl

        return value == 0 if isinstance(value, tl.tensor) else not value

    @staticmethod
    def extreme(function: Any, *operands: Any, **options: Any) -> Any:
        """Stands in for `min` and `max`."""
        import triton.language as tl

        if function in (min, max) and any(isinstance(each, tl.tensor) for each in operands):
            pairwise = functools.partial(tl.minimum if function is min else tl.maximum, **options)
            return functools.reduce(pairwise, operands)
        return function(*operands, **options)


class _ChainedTransformer:
    """Runs `_Rewriter` before Triton's own transformer."""

    def __init__(self, transformer: Any) -> None:
        self._transformer = transformer

    def visit(self, tree: ast.AST) -> Any:
        return self._transformer.visit(_Rewriter().visit(tree))


PATCHES = [
    Patch(_HELPERS, lambda _: _Helpers, "new"),
    Patch("FunctionRewriter.ast_transformer", _ChainedTransformer),
]
USES = ["FunctionRewriter.ast_transformer.visit"]
