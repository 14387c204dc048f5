"""Recognises a library's own copy of Triton's `do_bench`, as TileLang, Helion and xformers keep.

A copy has its name and arguments, and reads CUDA events. A function that only wraps a timer does
not, and is left to convert that timer's answer as it likes.
"""

import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from orchestrator.worker import user_code


def names_in(module: Any) -> list[str]:
    members = vars(module) if type(module) is ModuleType else {}
    if not user_code.is_users(members.get("__file__") or "<built in>"):
        return []
    own = {
        name: value
        for name, value in members.items()
        if type(value) is FunctionType and value.__globals__ is members
    }
    return [name for name in own if name.startswith("do_bench") and _is_copy(name, own)]


def _is_copy(name: str, own: dict[str, FunctionType]) -> bool:
    parameters = inspect.signature(own[name]).parameters
    passes_arguments_on = any("VAR" in each.kind.name for each in parameters.values())
    if passes_arguments_on or list(parameters)[:1] != ["fn"] or "rep" not in parameters:
        return False
    reached, pending = {name}, [name]
    while pending:
        used = set(_names_used(own[pending.pop()].__code__)) - reached
        reached |= used
        pending += used & own.keys()
    calls_another = any(each.startswith("do_bench") for each in reached - {name})
    return "elapsed_time" in reached and not calls_another


def _names_used(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield from _names_used(inner)
