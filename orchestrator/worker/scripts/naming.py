"""Names a call of a timer from what it times and from the values of the loops around it.

No line number goes into a name, so it survives lines that are added above the call.
"""

import ast
import contextlib
import dataclasses
import functools
import itertools
import os
import re
import tempfile
import weakref
import zlib
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from orchestrator.protocol import secrets
from orchestrator.worker import user_code, values
from orchestrator.worker.loading import imports
from orchestrator.worker.loading.params import label_of, text_of
from orchestrator.worker.scripts import source_tree

_LONGEST_TEXT = 48  # characters of one name or value, so that an id still fits in a table
_MOST_PARTS = 20  # items of a list that describe it; a long one may hold the data itself
_TIMER_OPTIONS = ("warmup", "rep")  # which a helper passes on, and which change no row
_LOOPS = (ast.For, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

_described: dict[int, str] = {}  # by the id of each live object


def timed_function(function: Any) -> tuple[str, str | None]:
    """Returns a function's short name, and for a lambda a longer one made from its body."""
    while isinstance(function, functools.partial):
        function = function.func
    if type(function) is not FunctionType or function.__name__ != "<lambda>":
        return slug(_own_name(function) or type(function).__name__), None
    if not (body := _lambda_body(function)):
        return "call", None
    name = "call"
    if isinstance(body, ast.Call):
        name = source_tree.callee_name(body) or name
    code = function.__code__
    if name in code.co_freevars and function.__closure__:  # as in a helper that is given a function
        given = function.__closure__[code.co_freevars.index(name)].cell_contents
        name = _own_name(given) or name
    return slug(name), slug(ast.unparse(body))


def _own_name(function: Any) -> str | None:
    is_custom_op = type(function).__name__ == "CustomOpDef"
    return getattr(function, "_name" if is_custom_op else "__name__", None)


def slug(text: str) -> str:
    """Returns the text in a short form that can stand in an id."""
    return re.sub(r"[^\w.+-]+", "_", text, flags=re.ASCII).strip("_")[:_LONGEST_TEXT] or "call"


def labels(named: dict[str, Any]) -> dict[str, Any]:
    """Returns a short label for each value that has one which is the same in every run.

    A tensor's label is its shape. A dict or a dataclass gives the labels of its fields.
    """
    found: dict[str, Any] = {}
    for name, value in named.items():
        fields = value
        if dataclasses.is_dataclass(type(value)) and hasattr(value, "__dict__"):
            fields = vars(value)
        if isinstance(fields, dict) and all(type(key) is str for key in fields):
            found |= labels(fields)
        elif values.is_numeric(value):
            found[name] = list(value.shape)
        elif tensors := list(values.numeric_parts(value)):  # such as a tuple of arguments
            text = "+".join(dict.fromkeys(text_of(list(each.shape)) for each in tensors))
            if 0 < len(text) <= _LONGEST_TEXT:
                found[name] = text
        elif (label := _plain_label(name, value)) is not None or value is None:
            found[name] = label
    return found


def _plain_label(name: str, value: Any) -> Any:
    """Returns the label of a single value, or None if it has no short, stable text."""
    label = label_of(value)
    if type(value) is str and secrets.is_secret(name, label):
        return secrets.HIDDEN
    if os.sep in (text := text_of(label)):
        if tempfile.gettempdir() in text:  # which differs from run to run
            return None
        root = imports.project_root
        label = text = text.replace(root + os.sep, "").replace(root, ".")
        if text.startswith(os.sep):  # or the id would depend on the machine
            label = text = os.path.join(*text.split(os.sep)[-2:])
    is_named = " at 0x" not in text and "<lambda>" not in text
    return label if is_named and len(text) <= _LONGEST_TEXT else None


def _description(value: Any) -> str:
    """Describes a loop's value that has no label, such as a function or a module."""
    if type(value) is FunctionType:
        short, long = timed_function(value)
        return long or short
    if type(value) is functools.partial:
        return "+".join(map(_description, (value.func, value.args, value.keywords)))
    if isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
        return "+".join(map(_description, itertools.islice(parts, _MOST_PARTS)))
    if own := labels({"": value}):
        return "+".join(map(text_of, own.values()))
    if " at 0x" not in (text := text_of(label_of(value))):
        return "" if tempfile.gettempdir() in text else text
    return _description_of_object(value)


def _description_of_object(value: Any) -> str:
    """Describes an object by its plain attributes. It does so once, since they may change."""
    if id(value) in _described:
        return _described[id(value)]
    attributes = getattr(value, "__dict__", {})
    plain = {n: each for n, each in attributes.items() if n[0] != "_" and _is_setting(each)}
    name = str(plain.get("name") or text_of({type(value).__name__: labels(plain)}))
    with contextlib.suppress(TypeError):  # nothing would tell when its id is free again
        weakref.finalize(value, _described.pop, id(value))
        _described[id(value)] = name
    return name


def _loop_labels(variables: dict[str, Any]) -> dict[str, Any]:
    """Returns a loop's variables, or descriptions of them if none has a label.

    Without those, its rows could only be told apart by their order.
    """
    if labels(variables):
        return variables
    texts = {name: secrets.redact(_description(value)) for name, value in variables.items()}
    return {name: _shortened(text) for name, text in texts.items() if text}


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_TEXT:
        return text
    suffix = f"-{zlib.crc32(ascii(text).encode()):08x}"
    return slug(text)[: _LONGEST_TEXT - len(suffix)] + suffix


def loop_values(
    frame: FrameType | None, is_wanted: Callable[[ast.AST], bool] = bool
) -> dict[str, Any]:
    """Returns the labels of the variables of the loops around a frame, the outermost first.

    The plain arguments of the script's own functions and of a test count too. `is_wanted` chooses
    among the loops.
    """
    frames: list[FrameType] = []
    found: dict[str, Any] = {}
    test = None
    while frame := user_code.nearest(frame):
        if frames and frame.f_globals.get("__package__") == "_pytest":  # whose loops say nothing
            test = frames[0]
            found["test"] = test.f_code.co_name
            break
        frames.insert(0, frame)
        frame = frame.f_back
    for each in frames:
        code, variables = each.f_code, each.f_locals
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if each.f_globals.get("__name__") == "__main__" or each is test:
            settings = (n for n in arguments if n not in _TIMER_OPTIONS)
            found |= {n: variables[n] for n in settings if _is_setting(variables.get(n))}
        for names in _loop_names(
            code.co_filename, each.f_lineno or 0, code.co_firstlineno, is_wanted
        ):
            found |= _loop_labels({n: variables[n] for n in names if n in variables and n != "_"})
    return labels(found)


def _is_setting(value: Any) -> bool:
    """Whether an argument is plain enough to go into a row's id."""
    if type(value) is tuple:
        return all(type(each) is int for each in value)
    if type(value) is str and os.sep in value:  # not a place for results, which may hold a date
        return os.path.isfile(value) or not os.path.isdir(os.path.dirname(value))
    return type(value) in (bool, int, str) or type(value).__name__ == "dtype"


@functools.cache
def _loop_names(
    file: str, line: int, first_line: int, is_wanted: Callable[[ast.AST], bool]
) -> list[list[str]]:
    """Returns the variables of each loop around this line, from `first_line` on."""
    names: list[list[str]] = []
    for loop in (node for node in source_tree.nodes(file) if isinstance(node, _LOOPS)):
        if first_line <= loop.lineno <= line <= (loop.end_lineno or 0) and is_wanted(loop):
            targets = (
                [loop.target] if isinstance(loop, ast.For) else [g.target for g in loop.generators]
            )
            counter = _enumerate_index(loop)
            found = (
                node.id
                for target in targets
                for node in ast.walk(target)
                if isinstance(node, ast.Name)
            )
            names.append([name for name in found if name != counter])
    return names


def _enumerate_index(loop: ast.AST) -> str | None:
    """Returns the name of an `enumerate` loop's index, which would shift if a value were added."""
    match loop:
        case ast.For(
            target=ast.Tuple([ast.Name(name), *_]), iter=ast.Call(func=ast.Name("enumerate"))
        ):
            return name
    return None


def _lambda_body(function: FunctionType) -> ast.expr | None:
    """Finds a lambda's expression in its source, by the positions of its last instructions."""
    code = function.__code__
    spans = [(line, column or 0) for line, _, column, end in code.co_positions() if line and end]
    lambdas = (node for node in source_tree.nodes(code.co_filename) if isinstance(node, ast.Lambda))
    holding = [
        node.body
        for node in lambdas
        if node.lineno == code.co_firstlineno
        and any(_start(node.body) <= span < _end(node.body) for span in spans[-2:])
    ]
    return holding[-1] if holding else None


def _start(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0
