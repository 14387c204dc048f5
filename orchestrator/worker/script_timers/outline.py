"""Reads from a function's code, without running it, enough to recognise a timer."""

import inspect
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import NamedTuple


class Outline(NamedTuple):
    code: CodeType
    parameters: tuple[str, ...]  # without *args and **kwargs
    passes_arguments_on: bool  # it has either of those
    uses: frozenset[str]  # the globals and attributes that it and its module's helpers name


def outline_of(code: CodeType, helpers: Mapping[str, CodeType]) -> Outline:
    """Returns a function's outline. `helpers` are the functions of its module, by name."""
    uses: set[str] = set()
    pending = [code]
    while pending:
        new = {name for each in nested_code(pending.pop()) for name in each.co_names} - uses
        uses |= new
        pending += [helpers[name] for name in new & helpers.keys()]
    return Outline(
        code,
        code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
        bool(code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)),
        frozenset(uses),
    )


def functions_in(module_code: CodeType) -> dict[str, CodeType]:
    """Returns the functions at the top level of a compiled file, by name."""
    inner = (each for each in module_code.co_consts if type(each) is CodeType)
    return {each.co_name: each for each in inner if each.co_flags & inspect.CO_OPTIMIZED}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yields the code itself, and that of every function and class in it."""
    yield code
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield from nested_code(inner)
