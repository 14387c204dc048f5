"""What a call with no reference returns or writes, so that BASE's can be NEW's reference."""

import operator
import pickle
import sys
from typing import Any, NamedTuple

from orchestrator.authoring.context import Skip
from orchestrator.protocol.comparisons import Check, Comparison
from orchestrator.worker import devices, values
from orchestrator.worker.checks import call_tensors, comparison, fresh_memory, quantised, rounding
from orchestrator.worker.checks.references import FIRST_DRAW, Jittered
from orchestrator.worker.checks.tolerances import Stated
from orchestrator.worker.compat import launches, no_gpu, torch_internals
from orchestrator.worker.instance import Instance

_OTHER_SEED = 77


class _Saved(NamedTuple):
    outputs: dict[str, Any]
    jittered: dict[str, Any]
    input_epsilon: float
    inputs: dict[str, str | None]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """torch cannot unpickle its newer dtypes, such as float8, so their bits are sent."""
        if (
            values.is_tensor(value)
            and not value.is_quantized
            and (bits := _bits(value)) is not value
        ):
            return operator.methodcaller("view", value.dtype), (bits,)
        return NotImplemented


class Outputs:
    """Of the first call."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        instance.prelude_to_check(FIRST_DRAW)
        self._held = call_tensors.held(instance)
        self._leaves = call_tensors.leaves(instance, self._held)
        self._gradients = {name: _copy(leaf.grad) for name, leaf in self._leaves.items()}
        self._before = {name: values.snapshot(value) for name, value in self._held.items()}
        self._rewritten: list[str] = []
        self._unreadable: list[str] = []
        earlier = no_gpu.launches
        with launches.recorded() as self._kernels:
            self.outputs = self._call()
        written = filter(self._is_written, self._held)
        self._after = {name: values.snapshot(self._held[name]) for name in written}
        is_backward = any(name.endswith(".grad") for name in self.outputs)
        if no_gpu.launches > earlier:
            self.outputs = {}
        elif not is_backward and (self._kernels or not self.outputs):
            self._find_rewritten()
        self._before = {name: self._before[name] for name in self._after}
        self._gradients_after = {name: _copy(leaf.grad) for name, leaf in self._leaves.items()}

    def digests(self) -> dict[str, str]:
        """Empty for a tensor whose values cannot be read."""
        readable = {name: str(values.digest(value)) for name, value in self.outputs.items()}
        return dict.fromkeys(self._unreadable, "") | readable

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
            _Pickler(saved, protocol=5).dump(_Saved(kept, jittered, epsilons[0], inputs))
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
            if base.input_epsilon:
                found = quantised.excusing_rounding(found, self.outputs[name], base.outputs[name])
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

    def _find_rewritten(self) -> None:
        """What a script's own earlier call has filled looks untouched, until the values move."""
        same = {name: value for name, value in self._held.items() if name not in self._after}
        if not any(map(rounding.is_rounded, same.values())):
            return
        self._set({name: self._before[name] for name in self._after}, {})
        self._instance.prelude_to_check(FIRST_DRAW)
        rounding.jitter(same.values(), may_grow=False)  # a probability must stay one
        moved = {name: values.digest(value) for name, value in same.items()}
        self._instance.call()
        devices.synchronize()
        self._rewritten = [name for name in same if values.digest(same[name]) != moved[name]]
        self._set(self._before | self._after, {})
        rewritten = {name: self._before[name] for name in self._rewritten}
        self.outputs |= rewritten
        self._after |= rewritten

    def _call(self) -> dict[str, Any]:
        earlier = {name: _mark(leaf.grad) for name, leaf in self._leaves.items()}
        with fresh_memory.poisoned():
            result = self._instance.call()
        devices.synchronize()
        found = dict(call_tensors.returned(result))
        self._unreadable = [n for n, value in found.items() if not values.is_plain_numeric(value)]
        gradients = {
            f"{name}.grad": leaf.grad
            for name, leaf in self._leaves.items()
            if leaf.grad is not None
            and (
                leaf.grad is not earlier[name][0]
                or torch_internals.version_of(leaf.grad) != earlier[name][1]
                or values.digest(leaf.grad) != values.digest(self._gradients[name])
            )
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
        return name in self._rewritten or not _same_bits(self._held[name], self._before[name])

    def _input_names(self) -> list[str]:
        """Not what the set-up computed with the code under test, which may round otherwise."""
        unwritten = (name for name in self._held if name not in self._after)
        return [name for name in unwritten if getattr(self._held[name], "grad_fn", None) is None]

    def _inputs(self) -> dict[str, str | None]:
        return {name: values.digest(self._held[name]) for name in self._input_names()}


def _is_comparable(value: Any) -> bool:
    return values.is_plain_numeric(value) and 0 not in value.shape


def _mark(gradient: Any) -> tuple[Any, int]:
    """Tells that a gradient was set again, even to the values that it had."""
    return gradient, 0 if gradient is None else torch_internals.version_of(gradient)


def _copy(gradient: Any) -> Any:
    return None if gradient is None else gradient.detach().clone()


def _bits(tensor: Any) -> Any:
    """Its view as integers, or itself if it holds those or there are none of its size."""
    torch = sys.modules["torch"]
    words = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    word = words.get(tensor.itemsize, tensor.dtype)
    return tensor if word == tensor.dtype else tensor.detach().view(word)


def _same_bits(first: Any, second: Any) -> bool:
    if values.is_tensor(first) and first.shape == second.shape and not first.is_complex():
        return bool(_bits(first).equal(_bits(second)))
    return values.digest(first) == values.digest(second)


def _agree(found: Any, expected: Any) -> bool:
    call = comparison.Circumstances(Stated(None, None), FIRST_DRAW, ())
    return all(comparison.matches_by_place(found, expected, call).values())
