"""Inline PTX on float32, which libraries use for fast activations, in Triton's interpreter."""

import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from orchestrator.authoring.context import Skip
from orchestrator.worker.interpreter.narrow_floats import rounded
from orchestrator.worker.interpreter.patching import Patch

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.fmin,
    "max": np.fmax,
    "rcp": np.reciprocal,
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "setp.lt": np.less,
    "setp.le": np.less_equal,
    "setp.eq": np.equal,
    "setp.gt": np.greater,
    "setp.ge": np.greater_equal,
    "sqrt": np.sqrt,
    "mov": lambda x: x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "fma": lambda x, y, z: np.float64(x) * y + z,
    "selp": lambda x, y, condition: np.where(condition, x, y),
}
# Any other modifier, such as `sat` or `rz`, changes the result by more than rounding.
_ON_FLOATS = re.compile(r"([\w.]+?)(?:\.(?:approx|full|ftz|rn))*\.f32")
_STATEMENT = re.compile(r"(?:@(!?)(\S+)\s+)?(\S+)\s*(.*)", re.DOTALL)
_NO_EFFECT = (".reg", "griddepcontrol.", "membar.", "fence.", "nanosleep.")


def _run(
    _builder: Any, code: str, _constraints: str, inputs: Any, types: Any, _pure: bool, pack: int
) -> Any:
    """Stands in for `create_inline_asm`. It raises Skip at a statement that it cannot run."""
    # The outputs are $0 and on, and the inputs follow them.
    registers = {f"${len(types) + number}": each.data for number, each in enumerate(inputs)}
    dtypes = [*(each.dtype for each in inputs), *types]
    is_supported = pack == 1 and all(each.scalar.is_fp32() for each in dtypes)
    for statement in map(str.strip, re.sub(r"//.*|[{}]", "", code).split(";")):
        if not statement or statement.startswith(_NO_EFFECT):
            continue
        try:
            with np.errstate(all="ignore"):
                is_done = is_supported and _execute(statement, registers)
        except (KeyError, ValueError):  # an operand of a kind that is not known here
            is_done = False
        if not is_done:
            shown = " ".join(statement.split())
            raise Skip(f"Triton's interpreter cannot run the inline assembly `{shown}`")
    shape = inputs[0].data.shape if inputs else (1,)
    results = [
        rounded(np.full(shape, registers.get(f"${number}", 0)), dtype)
        for number, dtype in enumerate(types)
    ]
    return SimpleNamespace(get_result=results.__getitem__)


def _execute(statement: str, registers: dict[str, Any]) -> bool:
    """Runs one statement on the registers. It returns False if the instruction is not known."""
    parts = _STATEMENT.fullmatch(statement)
    assert parts
    negated, predicate, opcode, operands = parts.groups()
    if not (name := _ON_FLOATS.fullmatch(opcode)) or name[1] not in _ARITHMETIC:
        return False
    target, *sources = (each.strip() for each in operands.split(","))
    result = _ARITHMETIC[name[1]](*(_value(each, registers) for each in sources))
    if result.dtype != bool:
        result = result.astype(np.float32)
    if predicate:
        kept = registers.get(target, np.zeros_like(result))
        result = np.where(registers[predicate] ^ bool(negated), result, kept)
    registers[target] = result
    return True


def _value(operand: str, registers: dict[str, Any]) -> Any:
    if operand in registers:
        return registers[operand]
    if operand.lower().startswith("0f"):  # a float32's bits, in hexadecimal
        return np.uint32(int(operand[2:], 16)).view(np.float32)
    return np.float32(operand)


PATCHES = [Patch("InterpreterBuilder.create_inline_asm", lambda _: _run)]
USES: list[str] = []
