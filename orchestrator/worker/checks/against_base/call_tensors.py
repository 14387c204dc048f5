"""Finds and names the values that a call returns, could write, or could give a gradient."""

import contextlib
import itertools
import os
import sys
import weakref
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from orchestrator.worker import reachable, values
from orchestrator.worker.compat import torch_internals
from orchestrator.worker.instance import Instance

_MOST_BYTES = 2**32  # of the tensors that are copied to see which ones the call writes
_MOST_NAMES = 3  # in a path such as `model.layer.weight`; deeper lies a library's own state
_MOST_GRAPH_NODES = 2000  # bounds the walk of an autograd graph in search of its leaves
_MOST_NUMBERS_NAMED = 16  # a longer list of them is one output
_INSIDES_OF_A_MODULE = ("_modules", "_parameters", "_buffers")
_NUMBERS = (bool, int, float, complex)

# By the id of a broadcast value. One view is kept for each, or it would seem to be replaced.
_writable_views: dict[int, Any] = {}


class HeldTensors(NamedTuple):
    """The tensors and arrays that a call's functions hold."""

    writable: dict[str, Any]
    too_large: dict[str, Any]  # to be copied, so a write to one of these is not seen
    leaves: dict[str, Any]  # that a backward pass could give a gradient
    has_graph: bool  # one of them was computed by the set-up, under autograd
    counters: dict[reachable.Path, object]  # as `counters` gives them

    def digests(self) -> dict[str, str]:
        """Returns each tensor's digest, except for those that the set-up computed under autograd.

        Their leaves stand for those.
        """
        every = (self.leaves | self.too_large | self.writable).items()
        own = ((name, each) for name, each in every if getattr(each, "grad_fn", None) is None)
        return {name: str(values.digest(each)) for name, each in own}


def returned(result: Any, place: str = "result") -> Iterator[tuple[str, Any]]:
    """Yields the name and value of each plain tensor, array and number in a result.

    A quantised subclass gives its codes and its scales.
    """
    result = values.unpacked(result)
    if (
        type(result).__module__ == "numpy"
        and not values.is_array(result)
        and hasattr(result, "item")
    ):
        result = result.item()
    if hasattr(type(result), "__tensor_flatten__"):
        for inner in result.__tensor_flatten__()[0]:
            yield from returned(getattr(result, inner), f"{place}.{inner}")
    elif values.is_tensor(result):
        yield place, _plain(result)
    elif values.is_numeric(result) or is_numbers(result):
        yield place, result
    elif isinstance(result, Mapping) and not any(map(values.is_tensor, result)):
        for key, part in result.items():
            yield from returned(part, f"{place}[{key!r}]")
    elif isinstance(result, list | tuple | deque | Mapping):  # an optimiser's keys are tensors
        for number, part in enumerate(result.values() if isinstance(result, Mapping) else result):
            yield from returned(part, f"{place}[{number}]")
    elif not callable(result):  # an object of the library's own, whose numbers may be anything
        for path, part in reachable.numeric(result).items():
            if len(path) <= _MOST_NAMES and not any(str(step).startswith("_") for step in path):
                yield place + _spelt(path), part


def texts(result: Any) -> Iterator[str]:
    """Yields the strings in a result, except for paths, which differ from side to side."""
    if isinstance(result, str) and not os.path.isabs(result):
        yield result
    elif isinstance(result, list | tuple | Mapping):
        for part in result.values() if isinstance(result, Mapping) else result:
            yield from texts(part)


def is_numbers(value: Any) -> bool:
    """Whether it is a Python number, or a list of them too long to name each one."""
    if isinstance(value, list | tuple):
        return len(value) > _MOST_NUMBERS_NAMED and all(type(each) in _NUMBERS for each in value)
    return type(value) in _NUMBERS


def _plain(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided:
        return values.dense(tensor)
    has_own_memory = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return tensor.as_subclass(torch.Tensor) if has_own_memory else tensor


def held(instance: Instance) -> HeldTensors:
    """Finds the tensors and arrays that a call could write, or give a gradient."""
    writable: dict[str, Any] = {}
    too_large: dict[str, Any] = {}
    room = _MOST_BYTES
    found = list(reachable.objects(instance.functions))
    for name, value in _named(found).items():
        if value.nbytes <= room:
            writable[name], room = value, room - value.nbytes
        else:
            too_large[name] = value
    tensors = [
        each for _, each in found if values.is_plain_numeric(each) and values.is_tensor(each)
    ]
    has_graph = any(each.grad_fn is not None for each in tensors)
    leaves = _leaves(tensors, writable | too_large)
    return HeldTensors(writable, too_large, leaves, has_graph, _counters(found))


def counters(instance: Instance) -> dict[reachable.Path, object]:
    """Returns the numbers that a call holds, and the version of each tensor too deep to restore."""
    return _counters(reachable.objects(instance.functions))


def holds_a_generator(instance: Instance) -> bool:
    """Whether a call holds a random generator of its own, which the worker does not seed."""
    kinds = (type(each).__name__ for _, each in reachable.objects(instance.functions))
    return not {"Generator", "RandomState", "Random"}.isdisjoint(kinds)


def _counters(found: Iterable[tuple[reachable.Path, Any]]) -> dict[reachable.Path, object]:
    numbers: dict[reachable.Path, object] = {}
    named = set()
    for path, value in found:
        if type(value) in _NUMBERS and value == value:
            numbers[path] = value
        elif values.is_plain_numeric(value) and values.is_tensor(value):
            if _name(path):
                named.add(id(value))
            elif id(value) not in named and not value.is_inference():
                numbers[path] = torch_internals.version_of(value)
    return numbers


def named_tensors(instance: Instance) -> dict[str, Any]:
    """Returns the tensors and arrays that a call could write, each under its nearest name."""
    return _named(reachable.objects(instance.functions))


def _named(objects: Iterable[tuple[reachable.Path, Any]]) -> dict[str, Any]:
    found: dict[int, tuple[str, Any]] = {}
    for path, value in (each for each in objects if values.is_plain_numeric(each[1])):
        source = _unbroadcast(value)
        if values.is_writable(source) and (name := _name(path)):
            found.setdefault(id(source), (name, source))
    return dict(found.values())


def _unbroadcast(value: Any) -> Any:
    """Returns the elements that a broadcast value repeats, in a form that can be written."""
    steps = value.stride() if values.is_tensor(value) else value.strides
    if all(steps) or 0 in value.shape or values.is_writable(value):
        return value
    once = tuple(slice(None) if step else slice(1) for step in steps)
    if values.is_tensor(value):
        source = torch_internals.base_of(value)
        if values.is_plain_numeric(source) and source.numel() == value[once].numel():
            return source  # which may be a leaf of autograd's, with a name of its own
    if id(value) not in _writable_views:
        _writable_views[id(value)] = _as_writable(value, once)
        weakref.finalize(value, _writable_views.pop, id(value))
    return _writable_views[id(value)]


def _as_writable(value: Any, part: tuple[slice, ...]) -> Any:
    if values.is_tensor(value):
        view = value.data[part]
        return view.as_strided(view.shape, [step or 1 for step in view.stride()])
    view = value[part]
    with contextlib.suppress(ValueError):  # its memory itself is read-only
        view.flags.writeable = True
    return view


def _name(path: reachable.Path) -> str | None:
    """Spells a path as the script would, or returns None for a tensor that lies too deep."""
    steps = [each for each in path if each not in _INSIDES_OF_A_MODULE]
    if sum(type(each) is str and each != "param_groups" for each in steps) > _MOST_NAMES:
        return None
    named = itertools.dropwhile(lambda step: type(step) is not str, steps)
    return _spelt(named)[1:] or f"argument {path[-1]}"


def _spelt(steps: Iterable[object]) -> str:
    return "".join(f".{step}" if type(step) is str else f"[{step}]" for step in steps)


def _leaves(tensors: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Returns by name the tensors that could get a gradient, even those that only a graph holds."""
    found = {id(each): each for each in tensors if each.requires_grad and each.grad_fn is None}
    nodes = [each.grad_fn for each in tensors]
    seen: set[Any] = set()
    while nodes and len(seen) < _MOST_GRAPH_NODES:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [each for each, _ in node.next_functions]
            if hasattr(node, "variable"):
                found[id(node.variable)] = node.variable
    names = {id(value): name for name, value in named.items()}
    by_name: dict[str, Any] = {}
    uses: Counter[str] = Counter()  # parameters often start out equal, as all ones or zeros
    for key, leaf in found.items():
        name = names.get(key) or f"the leaf {tuple(leaf.shape)} {str(values.digest(leaf))[:6]}"
        uses[name] += 1
        by_name[name if uses[name] == 1 else f"{name} ({uses[name]})"] = leaf
    return by_name
