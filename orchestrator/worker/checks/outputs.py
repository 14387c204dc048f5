"""What a call with no reference returns or writes, so that BASE's can be NEW's reference."""

import itertools
import pickle
import re
import sys
from typing import Any, NamedTuple

from orchestrator.authoring.context import Skip
from orchestrator.protocol.comparisons import Check, Comparison
from orchestrator.worker import devices, reachable, values
from orchestrator.worker.checks import comparison, fresh_memory, rounding
from orchestrator.worker.checks.references import FIRST_DRAW, Jittered
from orchestrator.worker.checks.tolerances import Stated
from orchestrator.worker.compat import launches, no_gpu
from orchestrator.worker.instance import Instance

_MOST_BYTES = 2**32  # of the tensors that are copied to see which ones the call writes
_MOST_NAMES, _MOST_GRAPH_NODES = 3, 2000  # deeper than that lies a library's own state
_SCRATCH = re.compile(r"(^|\.)_|workspace|scratch|cache|lock|te?mp|barrier", re.IGNORECASE)
_OTHER_SEED = 77


class _Saved(NamedTuple):
    outputs: dict[str, Any]
    jittered: dict[str, Any]
    input_epsilon: float
    inputs: dict[str, str | None]


class Outputs:
    """Of the first call."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        instance.prelude_to_check(FIRST_DRAW)
        self._held = _held_tensors(instance)
        self._leaves = _leaves(instance, self._held)
        self._gradients = {name: _copy(leaf.grad) for name, leaf in self._leaves.items()}
        self._before = {name: values.snapshot(value) for name, value in self._held.items()}
        earlier = no_gpu.launches
        with launches.recorded() as self._kernels:
            self.outputs = self._call()
        if no_gpu.launches > earlier:
            self.outputs = {}
        written = [name for name in self._held if self._is_written(name)]
        self._before = {name: self._before[name] for name in written}
        self._after = {name: values.snapshot(self._held[name]) for name in written}
        self._gradients_after = {name: _copy(leaf.grad) for name, leaf in self._leaves.items()}

    def digests(self) -> dict[str, str]:
        return {name: str(values.digest(value)) for name, value in self.outputs.items()}

    def save(self, file: str) -> dict[str, str]:
        """Leaves out, and gives the reason for, each output that differs from BASE's own."""
        repeated = self._again(seed=_OTHER_SEED)
        inputs = self._inputs()
        random = {
            name: "it is random, or differs from call to call"
            for name, value in self.outputs.items()
            if name not in repeated or not _agree(repeated[name], value)
        }
        originals = {name: values.snapshot(self._held[name]) for name in inputs}
        epsilons: list[float] = []
        jittered = self._again(seed=FIRST_DRAW + 1, epsilons=epsilons)
        for name, original in originals.items():
            values.assign(self._held[name], original)
        kept = {name: value for name, value in self.outputs.items() if name not in random}
        with open(file, "wb") as saved:
            pickle.dump(_Saved(kept, jittered, epsilons[0], inputs), saved, protocol=5)
        return random

    def compare(self, file: str) -> Check:
        with open(file, "rb") as saved:
            base: _Saved = pickle.load(saved)
        seen: list[Comparison] = []
        for name in (name for name in base.outputs if name in self.outputs):
            moved = name in base.jittered and base.input_epsilon
            jittered = Jittered(base.jittered[name], base.input_epsilon) if moved else None
            call = comparison.Circumstances(Stated(None, None), FIRST_DRAW, (), jittered=jittered)
            found = comparison.compare(self.outputs[name], base.outputs[name], call)
            seen += (each._replace(place=name) for each in found)
        check = Check("against base", True, tuple(seen), kernels=tuple(self._kernels.values()))
        self._instance.prelude_to_check(FIRST_DRAW)
        inputs = self._inputs()
        differing = [name for name in inputs if base.inputs.get(name, inputs[name]) != inputs[name]]
        if differing and not check.agrees():
            raise Skip(f"its input {differing[0]} is not the same on both sides")
        if not seen:
            raise Skip("no output is the same from call to call, and on both sides")
        return check

    def restore(self) -> None:
        """The sides make different numbers of calls, and a script goes on with these tensors."""
        self._set(self._after, self._gradients_after)

    def _call(self) -> dict[str, Any]:
        with fresh_memory.poisoned():
            result = self._instance.call()
        devices.synchronize()
        found = dict(comparison.numeric_places(result, "result"))
        gradients = {
            f"{name}.grad": leaf.grad
            for name, leaf in self._leaves.items()
            if leaf.grad is not None
            and values.digest(leaf.grad) != values.digest(self._gradients[name])
        }
        # A backward pass may use its incoming gradient as scratch.
        written = () if gradients else filter(self._is_written, self._before)
        found |= gradients | {name: self._held[name] for name in written}
        return {n: values.snapshot(v) for n, v in found.items() if _is_comparable(v)}

    def _again(self, seed: int, epsilons: list[float] | None = None) -> dict[str, Any]:
        self._set(self._before, self._gradients)
        self._instance.prelude_to_check(FIRST_DRAW)
        if epsilons is not None:
            epsilons.append(rounding.jitter(self._held[name] for name in self._input_names()))
        self._instance.runtime.reseed(seed)
        return self._call()

    def _set(self, tensors: dict[str, Any], gradients: dict[str, Any]) -> None:
        for name, saved in tensors.items():
            values.assign(self._held[name], saved)
        for name, gradient in gradients.items():
            self._leaves[name].grad = _copy(gradient)

    def _is_written(self, name: str) -> bool:
        return not _same_bits(self._held[name], self._before[name])

    def _input_names(self) -> list[str]:
        """Not what the set-up computed with the code under test, which may round otherwise."""
        unwritten = (name for name in self._held if name not in self._after)
        return [name for name in unwritten if getattr(self._held[name], "grad_fn", None) is None]

    def _inputs(self) -> dict[str, str | None]:
        return {name: values.digest(self._held[name]) for name in self._input_names()}


def _held_tensors(instance: Instance) -> dict[str, Any]:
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


def _leaves(instance: Instance, held: dict[str, Any]) -> dict[str, Any]:
    """Those that a backward pass could give a gradient, also where only a graph holds them."""
    tensors = [
        each for each in reachable.numeric(instance.functions).values() if values.is_tensor(each)
    ]
    leaves = {id(each): each for each in tensors if each.requires_grad and each.grad_fn is None}
    nodes = [each.grad_fn for each in tensors]
    seen: set[Any] = set()
    while nodes and len(seen) < _MOST_GRAPH_NODES:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [each for each, _ in node.next_functions]
            if hasattr(node, "variable"):
                leaves[id(node.variable)] = node.variable
    names = {id(value): name for name, value in held.items()}
    return {
        names.get(key) or f"the leaf {tuple(leaf.shape)} {str(values.digest(leaf))[:6]}": leaf
        for key, leaf in leaves.items()
    }


def _is_comparable(value: Any) -> bool:
    return values.is_plain_numeric(value) and 0 not in value.shape


def _copy(gradient: Any) -> Any:
    return None if gradient is None else gradient.detach().clone()


def _same_bits(first: Any, second: Any) -> bool:
    if values.is_tensor(first) and first.shape == second.shape and not first.is_complex():
        torch = sys.modules["torch"]
        word = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[first.itemsize]
        return bool(torch.equal(first.detach().view(word), second.view(word)))
    return values.digest(first) == values.digest(second)


def _agree(found: Any, expected: Any) -> bool:
    call = comparison.Circumstances(Stated(None, None), FIRST_DRAW, ())
    return all(comparison.matches_by_place(found, expected, call).values())
