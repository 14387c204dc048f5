"""Plants one fault at a time in the source of a Triton kernel."""

import ast
import copy
from collections.abc import Iterator
from typing import NamedTuple

_OPERATORS: dict[type, list[type]] = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add],
    ast.Div: [ast.Mult],
    ast.FloorDiv: [ast.Mod],
    ast.Mod: [ast.FloorDiv],
    ast.BitAnd: [ast.BitOr],
}
_BOUNDS: dict[type, type] = {ast.Lt: ast.LtE, ast.GtE: ast.Gt, ast.Gt: ast.GtE}
_FUNCTIONS = {"max": "min", "maximum": "minimum", "exp": "exp2", "rsqrt": "sqrt", "sum": "max"}


class Mutant(NamedTuple):
    kind: str
    change: str
    module: ast.Module


def mutants(module: ast.Module, kernels: tuple[str, ...]) -> Iterator[Mutant]:
    functions = [each for each in module.body if getattr(each, "name", None) in kernels]
    inside = {
        id(node)
        for function in functions
        if isinstance(function, ast.FunctionDef)
        for statement in function.body
        for node in ast.walk(statement)
    }
    for position, node in enumerate(ast.walk(module)):
        for kind, text in _faults(node) if id(node) in inside else ():
            mutated = copy.deepcopy(module)
            original = list(ast.walk(mutated))[position]
            statement = ast.parse(text).body[0]
            new = statement if isinstance(node, ast.stmt) else statement.value  # type: ignore[attr-defined]
            _Replacing(original, new).visit(mutated)
            change = f"line {getattr(node, 'lineno', 0)}: {ast.unparse(node)} -> {text}"
            yield Mutant(kind, change, ast.fix_missing_locations(mutated))


def _faults(node: ast.AST) -> Iterator[tuple[str, str]]:
    match node:
        case ast.BinOp(left, operator, right):
            for other in _OPERATORS.get(type(operator), []):
                yield "operator", ast.unparse(ast.BinOp(left, other(), right))
            if isinstance(operator, ast.Add | ast.Sub | ast.BitAnd):
                yield (
                    "mask" if isinstance(operator, ast.BitAnd) else "dropped term",
                    ast.unparse(left),
                )
        case ast.AugAssign():
            yield "dropped term", "pass"
        case ast.Compare(left, [operator], [right]) if type(operator) in _BOUNDS:
            yield "bound", ast.unparse(ast.Compare(left, [_BOUNDS[type(operator)]()], [right]))
            if isinstance(operator, ast.Lt):
                yield "bound", f"{ast.unparse(node)} - 1"
        case ast.Constant(int(value) | float(value)) if value > 1:
            yield "constant", str(value + 1)
        case ast.Attribute(ast.Name("tl"), "float32"):
            yield "dtype", "tl.bfloat16"
        case ast.Attribute(ast.Name("tl"), name) if name in _FUNCTIONS:
            yield "operator", f"tl.{_FUNCTIONS[name]}"
        case ast.Call(ast.Attribute(ast.Name("tl"), "load" | "store" | "atomic_add" as name)):
            yield from _faults_of_access(node, name)


def _faults_of_access(call: ast.Call, name: str) -> Iterator[tuple[str, str]]:
    unmasked = call.args[: 1 if name == "load" else 2]
    if len(call.args) > len(unmasked):
        yield "mask", ast.unparse(ast.Call(call.func, unmasked, []))
    for keyword in (each for each in call.keywords if each.arg == "other"):
        filler = ast.Constant(1.0 if ast.unparse(keyword.value) == "0.0" else 0.0)
        yield (
            "fill value",
            ast.unparse(ast.Call(call.func, call.args, [ast.keyword("other", filler)])),
        )
    if name == "load":
        yield "dtype", f"{ast.unparse(call)}.to(tl.float8e5).to(tl.float32)"
        yield "constant", f"({ast.unparse(call)} * 1.01)"


class _Replacing(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self._old, self._new = old, new

    def visit(self, node: ast.AST) -> ast.AST:
        return self._new if node is self._old else self.generic_visit(node)
