"""Works out the arithmetic of --work, such as 2*M*N*K, with no code run."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.errors import UsageError, suggestion

_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}


def evaluate(formula: str, params: Mapping[str, Any]) -> float:
    """Gives the formula's value for these parameters. It must be positive."""

    def value(node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.Name(id=name) if name in params:
                return float(params[name])
            case ast.Name(id=name):
                raise ValueError(f"there is no parameter {name}. {suggestion(name, params)}")
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
        raise SyntaxError

    try:
        result = value(ast.parse(formula.strip(), mode="eval").body)
    except (SyntaxError, RecursionError):
        raise UsageError(
            f"--work {formula!r} may hold only numbers, parameters, brackets and + - * / // **"
        ) from None
    except (ValueError, TypeError, ArithmeticError) as error:
        raise UsageError(f"--work {formula!r}: {error}") from None
    if not 0 < result < math.inf:
        raise UsageError(f"--work {formula!r} is {result:g} for {dict(params)}, and not positive")
    return result
