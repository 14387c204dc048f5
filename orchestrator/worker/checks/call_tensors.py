"""Finds and names the tensors that a call returns, could write, or could give a gradient."""

import itertools
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from orchestrator.worker import reachable, values
from orchestrator.worker.checks import comparison
from orchestrator.worker.instance import Instance

_MOST_BYTES = 2**32  # of the tensors that are copied to see which ones the call writes
_MOST_NAMES, _MOST_GRAPH_NODES = 3, 2000  # deeper than that lies a library's own state
_SCRATCH = re.compile(
    r"(^|\.)_|workspace|scratch|barrier|(?<!b)lock|tmp|temp(?![a-z])|temporary"
    r"|(?<![kv])(?<![kv]_)(?<!key_)(?<!value_)cache",  # attention's caches are results
    re.IGNORECASE,
)


def returned(result: Any, place: str = "result") -> Iterator[tuple[str, Any]]:
    """As plain tensors and arrays. A quantised subclass gives its codes and its scales."""
    for name, part in comparison.numeric_places(result, place):
        if hasattr(part, "__tensor_flatten__"):
            for inner in part.__tensor_flatten__()[0]:
                yield from returned(getattr(part, inner), f"{name}.{inner}")
        else:
            yield name, _plain(part) if values.is_tensor(part) else part


def _plain(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided:
        return values.dense(tensor)
    has_own_memory = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return tensor.as_subclass(torch.Tensor) if has_own_memory else tensor


def held(instance: Instance) -> dict[str, Any]:
    found: dict[str, Any] = {}
    room = _MOST_BYTES
    for path, value in reachable.numeric(instance.functions).items():
        names = [step for step in path if type(step) is str]
        steps = itertools.dropwhile(lambda step: type(step) is not str, path)
        name = "".join(f".{step}" if type(step) is str else f"[{step}]" for step in steps)[1:]
        name = name or f"argument {path[-1]}"
        is_own = len(names) <= _MOST_NAMES and not _SCRATCH.search(name)
        is_writable = all(value.stride()) if values.is_tensor(value) else value.flags.writeable
        if (
            is_own
            and is_writable
            and value.nbytes <= room
            and not any(value is v for v in found.values())
        ):
            found[name], room = value, room - value.nbytes
    return found


def leaves(instance: Instance, named: dict[str, Any]) -> dict[str, Any]:
    """Those that a backward pass could give a gradient, also where only a graph holds them."""
    tensors = [
        each for each in reachable.numeric(instance.functions).values() if values.is_tensor(each)
    ]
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
