"""What a call with no reference returns or writes, so that BASE's can be NEW's reference."""

import contextlib
import operator
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

from orchestrator.authoring.context import Skip
from orchestrator.protocol.comparisons import Check, Comparison, Mismatch, ScalarDeviation
from orchestrator.protocol.outputs import (
    CallOutputs,
    Movement,
    Output,
    Rearrangement,
    Role,
    Signs,
    View,
)
from orchestrator.worker import values
from orchestrator.worker.checks import comparison, quantised, rounding, scratch_space, whole_numbers
from orchestrator.worker.checks.references import FIRST_DRAW, Jittered
from orchestrator.worker.checks.repeatable_call import Kept, RepeatableCall, bits_of
from orchestrator.worker.checks.tolerances import Stated
from orchestrator.worker.compat import launches, no_gpu
from orchestrator.worker.instance import Instance

_OTHER_SEED = 77
_HEAD_ELEMENTS = 2**18
_SCALAR_STEPS = 4  # a number may be off by this many times what rounding its inputs does to it


class _Reference(NamedTuple):
    outputs: dict[str, Kept]
    jittered: dict[str, Kept]  # of a call whose inputs were each moved by a rounding step
    input_epsilon: float


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """torch cannot unpickle its newer dtypes, such as float8, so their bits are sent."""
        if (
            values.is_tensor(value)
            and not value.is_quantized
            and (bits := bits_of(value)) is not value
        ):
            return operator.methodcaller("view", value.dtype), (bits,)
        return NotImplemented


class Outputs:
    """Makes a first call, one on inputs that were changed in place, and one more like the first."""

    def __init__(self, instance: Instance, most_elements: int) -> None:
        self._call = RepeatableCall(instance, most_elements)
        self._inputs = self._call.held.digests()
        earlier = no_gpu.launches
        with launches.recorded() as self._kernels:
            self._first = self._call.first()
        self._on_new_inputs: dict[str, Movement] = {}
        self._signs: Signs | None = None
        self._drifts: dict[str, Comparison] = {}
        # A kernel may overwrite what autograd saved, since a real backward pass runs only once.
        is_backward = any(each.kind == "gradient" for each in self._first.values())
        self._reuses_graph = is_backward and self._call.held.has_graph
        if no_gpu.launches > earlier:
            self._first = {}
        else:
            if not self._reuses_graph:
                self._try_new_inputs()
                self._look_for_signs()
            self.repeat(seed=_OTHER_SEED)
        self._call.forget_inputs()

    def described(self) -> CallOutputs:
        outputs = {
            name: Output(
                kept.kind,
                kept.digest,
                kept.shape,
                values.is_numeric(kept.value) and tuple(kept.value.shape) != kept.shape,
                self._drifts.get(name),
                self._on_new_inputs.get(name),
            )
            for name, kept in self._first.items()
        }
        uses_up = self._reuses_graph or self._call.held.too_large or self._call.replaces_tensors
        return CallOutputs(outputs, self._inputs, can_be_repeated=not uses_up, signs=self._signs)

    def repeat(self, seed: int = FIRST_DRAW + 1) -> None:
        """Makes the first call again, and notes each output that has drifted since."""
        later = self._call.again(seed) if self._first else {}
        self._drifts = _disagreements(later, _Reference(self._first, {}, 0.0))
        if self._drifts:  # atomics may only have added in another order
            self._drifts = _disagreements(later, self._with_yardstick())

    def save(self, file: str, view: View) -> dict[str, str]:
        """Gives the reason for each output that cannot serve as a reference."""
        unfit = dict.fromkeys(self._drifts, "it is random, or differs from call to call")
        if any(each.kind == "returned" for each in self._first.values()):
            for name in (name for name, each in self._first.items() if each.kind == "written"):
                if reason := scratch_space.by_its_form(self._call.current(name)):
                    unfit[name] = reason
        with open(file, "wb") as saved:
            _Pickler(saved, protocol=5).dump(self._with_yardstick(view))
        return unfit

    def compare(self, file: str, own_names: dict[str, str], view: View) -> Check:
        """`own_names` has this side's name for each of BASE's outputs that is to be compared."""
        with open(file, "rb") as saved:
            base: _Reference = pickle.load(saved)
        outputs = self._seen_as(view)
        seen = [
            each
            for name, own_name in own_names.items()
            for each in _compared(outputs.get(own_name), base, name)
        ]
        return Check("against base", True, tuple(seen), kernels=tuple(self._kernels.values()))

    def role(self, name: str, may_race: bool) -> Role:
        """Of a written tensor. Views of its memory are no evidence, nor is a random output."""
        tensor = self._call.current(name)
        others = {
            other: kept
            for other, kept in self._first.items()
            if other not in self._drifts
            and not (
                kept.kind == "written" and values.overlaps(tensor, [self._call.current(other)])
            )
        }
        if not others:
            return "output"
        reference = _Reference(others, {}, 0.0)
        trials = scratch_space.Trials(
            self._call, name, lambda later: bool(_disagreements(later, reference))
        )
        return trials.role(may_race)

    def on_rearranged_inputs(self, how: Rearrangement) -> dict[str, Movement]:
        exact = list(self._exact_inputs().values())
        later = self._on_changed(lambda _: whole_numbers.rearrange(exact, how))
        self._call.forget_inputs()
        return self._movements(later)

    def restore(self) -> None:
        self._call.leave_as_after_one_call()

    def _try_new_inputs(self) -> None:
        """Exposes a remembered result, and a buffer that the script's own warm-up had filled."""
        if not any(map(rounding.is_rounded, self._call.held.writable.values())):
            return
        later = self._on_changed(rounding.shrink)
        for name in (name for name in later if name not in self._first):
            if later[name].kind == "written" and name in self._call.held.writable:
                self._first[name] = self._call.as_before(name)
        self._on_new_inputs = self._movements(later)

    def _on_changed(self, change: Callable[[list[Any]], object]) -> dict[str, Kept]:
        with contextlib.suppress(Exception, Skip):  # the call may refuse other values
            return self._call.on_changed_inputs(change, with_written=True)
        return {}

    def _movements(self, later: dict[str, Kept]) -> dict[str, Movement]:
        moved = _disagreements(_heads(later), _Reference(_heads(self._first), {}, 0.0))
        found: dict[str, Movement] = dict.fromkeys(moved.keys() & later.keys(), "moved")
        for name in later.keys() & self._first.keys():
            if later[name].digest == self._first[name].digest:
                found[name] = "same"
        return found

    def _look_for_signs(self) -> None:
        is_unmoved = any(self._on_new_inputs.get(name, "same") == "same" for name in self._first)
        if is_unmoved and (exact := self._exact_inputs()):
            with contextlib.suppress(Exception, Skip):  # an operator may refuse to be observed
                self._signs = whole_numbers.signs(self._call, exact)

    def _exact_inputs(self) -> dict[str, Any]:
        inputs = self._call.inputs().items()
        return {name: each for name, each in inputs if not rounding.is_rounded(each)}

    def _seen_as(self, view: View) -> dict[str, Kept]:
        return self._first if view == "first call" else self._call.again(view=view)

    def _with_yardstick(self, view: View = "first call") -> _Reference:
        epsilons: list[float] = []
        jittered = self._call.on_changed_inputs(
            lambda each: epsilons.append(rounding.jitter(each)), view=view
        )
        self._call.forget_inputs()
        return _Reference(self._seen_as(view), jittered, epsilons[0])


def _heads(outputs: dict[str, Kept]) -> dict[str, Kept]:
    """The first elements are enough to show that an output has moved, and are quick to compare."""
    return {
        name: kept._replace(value=next(values.chunks(kept.value))[:_HEAD_ELEMENTS])
        if values.is_numeric(kept.value)
        else kept
        for name, kept in outputs.items()
    }


def _disagreements(later: dict[str, Kept], first: _Reference) -> dict[str, Comparison]:
    found: dict[str, Comparison] = {}
    for name, kept in first.outputs.items():
        if later[name].digest != kept.digest if name in later else kept.kind != "written":
            for each in _compared(later.get(name), first, name):
                if not each.agrees():
                    found[name] = each
    return found


def _compared(found: Kept | None, reference: _Reference, name: str) -> list[Comparison]:
    if found is None:
        return [Mismatch(name, "structure", "nothing", "there, as after the first call")]
    expected, moved = reference.outputs[name], reference.jittered.get(name)
    epsilon = reference.input_epsilon
    if found.shape != expected.shape:
        return [Mismatch(name, "shape", str(found.shape), str(expected.shape))]
    jittered = Jittered(moved.value, epsilon) if moved and epsilon else None
    call = comparison.Circumstances(Stated(None, None), FIRST_DRAW, (), jittered=jittered)
    seen = comparison.compare(found.value, expected.value, call)
    if epsilon:
        seen = quantised.excusing_rounding(seen, found.value, expected.value)
    return [_allowing_for(jittered, each)._replace(place=name) for each in seen]


def _allowing_for(jittered: Jittered | None, seen: Comparison) -> Comparison:
    """A Python number does not show which dtype it was computed in, but its inputs do."""
    if not (jittered and isinstance(seen, ScalarDeviation)):
        return seen
    is_number = isinstance(jittered.result, float | complex)
    movement = abs(jittered.result - seen.expected) if is_number else 0.0
    step = max(movement, jittered.input_epsilon * abs(seen.expected))
    return seen._replace(allowed=max(seen.allowed, _SCALAR_STEPS * step))
