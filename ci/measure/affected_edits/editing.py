"""One random edit of a Python file, which leaves the rest of its text where it is."""

import ast
import random
from collections.abc import Iterator

_OTHER_OPERATOR: dict[type, ast.operator] = {
    ast.Add: ast.Sub(),
    ast.Sub: ast.Add(),
    ast.Mult: ast.Add(),
    ast.Div: ast.Mult(),
    ast.FloorDiv: ast.Mod(),
}

_Place = ast.expr | ast.stmt | ast.alias


def edited(source: bytes, chance: random.Random) -> tuple[bytes, str] | None:
    """With a description. A third of the edits are outside the bodies of functions."""
    tree = ast.parse(source)
    bodies = (s for f in ast.walk(tree) if isinstance(f, ast.FunctionDef) for s in f.body)
    inside = {node for statement in bodies for node in ast.walk(statement)}
    wants_inside = chance.random() > 1 / 3
    edits = [each for each in _edits(tree, chance) if (each[0] in inside) == wants_inside]
    if not edits:
        return None
    node, text = chance.choice(edits)
    lines = source.splitlines(keepends=True)
    last = node.end_lineno or node.lineno
    start = len(b"".join(lines[: node.lineno - 1])) + node.col_offset
    end = len(b"".join(lines[: last - 1])) + (node.end_col_offset or 0)
    before = source[start:end].decode().partition("\n")[0]
    return source[:start] + text.encode() + source[end:], f"{node.lineno}: {before} -> {text}"


def _edits(tree: ast.Module, chance: random.Random) -> Iterator[tuple[_Place, str]]:
    for node in ast.walk(tree):
        match node:
            case ast.Constant(bool(value)):
                yield node, str(not value)
            case ast.Constant(int(value) | float(value)):
                yield node, str(2 * value or 1)
            case ast.Constant(str(value)) if value.isidentifier():
                yield node, repr(f"{value}_")
            case ast.BinOp(left, operator, right) if type(operator) in _OTHER_OPERATOR:
                other = ast.BinOp(left, _OTHER_OPERATOR[type(operator)], right)
                yield node, f"({ast.unparse(other)})"
            case ast.If(test) | ast.IfExp(test):
                yield test, f"(not ({ast.unparse(test)}))"
            case ast.Assign() | ast.AugAssign() | ast.Import() | ast.Expr(ast.Call()):
                yield node, "pass"
            case ast.ImportFrom(_, [alias, *_]):
                yield node, "pass"
                yield node, f"from builtins import print as {alias.asname or alias.name}"
            case ast.FunctionDef(decorator_list=[*_, decorator]):
                others = ("(lambda f: f)", "triton.jit(do_not_specialize=[1])", "torch.no_grad()")
                yield decorator, chance.choice(others)
            case ast.ClassDef(bases=[base, *_]):
                yield base, "object"
