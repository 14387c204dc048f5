"""Finds the objects that a function or a result holds, without running any of their code."""

import functools
from collections import deque
from collections.abc import Iterator
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from orchestrator.worker import values

Path = tuple[object, ...]  # the same for the same place in two runs of a body

_MOST_OBJECTS = 20_000  # bounds a search that strays into a library's own state
_LEAVES = (ModuleType, type, str, bytes, int, float, type(None))
_DESCRIPTORS = (GetSetDescriptorType, MemberDescriptorType)


def objects(root: Any) -> Iterator[tuple[Path, Any]]:
    """Yields each object that `root` holds with its path, the nearest first.

    One that is held in several places comes once for each.
    """
    queue: deque[tuple[Path, Any]] = deque([((), root)])
    opened, room = {}, _MOST_OBJECTS
    while queue:
        path, value = queue.popleft()
        yield path, value
        if issubclass(type(value), _LEAVES) or id(value) in opened:
            continue
        opened[id(value)] = value  # kept, so that no other object gets its id
        for step, held in _contents(value):
            if (room := room - 1) < 0:
                break
            queue.append(((*path, step), held))


def is_cut_short(found: list[Any]) -> bool:
    """Whether the search that found these objects stopped at its limit."""
    return len(found) > _MOST_OBJECTS


def numeric(root: Any) -> dict[Path, Any]:
    """Returns the plain tensors and arrays that `root` holds, by their paths."""
    return {path: value for path, value in objects(root) if values.is_plain_numeric(value)}


def variable_name(path: Path) -> str:
    """Returns the last name in the path of an input, to call it by in a message."""
    return next((step for step in reversed(path) if type(step) is str), "an input")


def _contents(value: Any) -> Iterator[tuple[object, Any]]:
    """Yields what a value holds directly, each with its key, index or attribute's name."""
    kind = type(value)
    if kind is FunctionType:
        yield from _variables(value)
    elif kind is MethodType or kind is type(len):
        yield "self", value.__self__
    elif kind is functools.partial:
        yield from enumerate((value.func, value.args, value.keywords))
    elif issubclass(kind, dict):
        for position, (key, held) in enumerate(list(dict.items(value))):
            yield (key if type(key) is str else position), held
    for sequence in (list, tuple, deque):
        if issubclass(kind, sequence):
            yield from enumerate(sequence.__iter__(value))
    for owner in kind.__mro__:
        for name, attribute in vars(owner).items():
            is_slot = type(attribute) is MemberDescriptorType and "__slots__" in vars(owner)
            if is_slot or (name == "__dict__" and type(attribute) in _DESCRIPTORS):
                try:
                    held = attribute.__get__(value)
                except AttributeError:  # a slot that is not set
                    continue
                if is_slot:
                    yield name, held
                else:
                    yield from list(held.items())


def _variables(function: FunctionType) -> Iterator[tuple[object, Any]]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    yield "defaults", (function.__defaults__, function.__kwdefaults__)
    scope = function.__globals__  # which may be a subclass whose [] runs code, as in Helion
    if scope.get("__name__") == "__main__":
        yield from _script_variables(function).items()
    else:
        for name in code.co_names:
            if values.is_plain_numeric(value := scope.get(name)):
                yield name, value


def _script_variables(function: FunctionType) -> dict[str, Any]:
    """Returns the globals that a script's function uses, itself or through the script's others.

    A script's globals are its set-up, where a library's are its own state.
    """
    scope, used, pending = function.__globals__, {}, [function.__code__]
    while pending:
        code = pending.pop()
        pending += [each for each in code.co_consts if type(each) is CodeType]
        for name in (name for name in code.co_names if name in scope and name not in used):
            value = used[name] = scope.get(name)
            if type(value) is FunctionType and value.__globals__ is scope:
                pending.append(value.__code__)
    return {name: value for name, value in used.items() if not _is_only_code(value, scope)}


def _is_only_code(value: Any, scope: dict[str, Any]) -> bool:
    """Whether a script's global is a function or a kernel that holds none of the set-up."""
    if type(value) is FunctionType:
        # A library's closure is set-up too if the script had it made, as `make_step(model)` does.
        is_set_up = value.__globals__ is scope or "<locals>" in value.__qualname__
        return not (is_set_up and (value.__closure__ or value.__defaults__))
    return type(value).__module__.startswith("triton.")
