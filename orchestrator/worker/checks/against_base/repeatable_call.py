"""Makes a call with no reference again and again from the same state, and keeps what it gives."""

import contextlib
import faulthandler
import functools
import hashlib
import math
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from orchestrator.protocol.outputs import OutputKind, View
from orchestrator.worker import clock, devices, values
from orchestrator.worker.checks import fresh_memory, rounding
from orchestrator.worker.checks.against_base import call_tensors
from orchestrator.worker.checks.comparing.tolerances import magnitudes, widened
from orchestrator.worker.checks.references import FIRST_DRAW
from orchestrator.worker.compat import torch_internals
from orchestrator.worker.instance import Instance

_EXCERPT_ELEMENTS = 2**22  # that are kept of an output too large to copy: 16 MiB of float32
# In each half of a run. Over so many, Adam's beta2 of 0.99 in place of 0.999 moves a step by 4%.
_CALLS_A_HALF_RUN = 32
# A call that has been tampered with is taken to be stuck after the sum of these.
_STUCK_SECONDS = 10
_STUCK_CALLS = 100  # times what a call takes that is left alone
_NOTHING = contextlib.nullcontext()


class KeptOutput(NamedTuple):
    """One output of one call."""

    kind: OutputKind
    value: Any  # a copy, or an excerpt of a large tensor. None if its values cannot be read.
    shape: tuple[int, ...]
    digest: str  # of all of it. Empty if it cannot be read, or if none was asked for.
    buffer: str = ""  # the name of the tensor that it was written to, if the call held that before


class RepeatableCall:
    """A call together with copies of what it writes, so that it can be rewound and repeated."""

    def __init__(self, instance: Instance, most_elements: int) -> None:
        """Copies the call's tensors. Of outputs over `most_elements`, it will keep an excerpt."""
        self._instance, self._most_elements = instance, most_elements
        self.runtime = instance.runtime
        instance.prelude_to_check(FIRST_DRAW)
        self.held = call_tensors.held(instance)
        self._tensors, self._leaves = self.held.writable, self.held.leaves
        self._gradients = {name: _copy(leaf.grad) for name, leaf in self._leaves.items()}
        self._gradient_digests: dict[str, str | None] = {}  # of those, once they are needed
        self._before = {name: values.snapshot(value) for name, value in self._tensors.items()}
        self._written: set[str] = set()  # by any call so far
        self._replaced: set[str] = set()  # as in `self.state = ...`, which cannot be put back
        self._made: dict[str, weakref.ref[Any]] = {}  # by the last call, under a new name
        self._after: dict[str, Any] = {}
        self._gradients_after: dict[str, Any] = {}
        self._least_seconds = math.inf  # of any call so far

    @property
    def replaces_tensors(self) -> bool:
        return bool(self._replaced)

    def first(self) -> dict[str, KeptOutput]:
        """Makes the first call, which shows which tensors it writes, and returns its outputs."""
        outputs = self._call(self._is_changed)
        self._after = {name: values.snapshot(self._tensors[name]) for name in self._written}
        self._gradients_after = {
            name: _copy(leaf.grad)
            for name, leaf in self._leaves.items()
            if leaf.numel() <= self._most_elements
        }
        return outputs

    def again(
        self,
        seed: int = FIRST_DRAW + 1,
        interference: contextlib.AbstractContextManager[Any] = _NOTHING,
        view: View = "first call",
        with_digests: bool = True,
    ) -> dict[str, KeptOutput]:
        """Rewinds, makes the call within the context `interference`, and returns its outputs."""
        self.rewind(seed)
        with self._restoring(self._rounded_inputs() if view == "run of calls" else {}):
            return self._call(self._written.__contains__, interference, view, with_digests)

    def on_jittered_inputs(self, draw: int, view: View) -> tuple[dict[str, KeptOutput], float]:
        """Makes the call with each input value moved by a rounding step, and then restores them.

        Returns the outputs without digests, and the coarsest epsilon among the inputs.
        """
        self.rewind()
        with self._restoring(inputs := self._rounded_inputs()):
            epsilon = rounding.jitter(inputs.values(), draw)
            return self._call(self._written.__contains__, view=view, with_digests=False), epsilon

    def on_changed_inputs(self, change: Callable[[list[Any]], object]) -> dict[str, KeptOutput]:
        """Makes the call on inputs that `change` has altered in place, and then restores them.

        `change` is given the tensors that no call has written.
        """
        self.rewind()
        inputs = self.inputs()
        with self._restoring(inputs):
            change(list(inputs.values()))
            changed = {name: values.digest(each) for name, each in inputs.items()}

            def is_written(name: str) -> bool:
                if name in inputs:
                    return values.digest(inputs[name]) != changed[name]
                return name in self._written

            return self._call(is_written)

    def inputs(self) -> dict[str, Any]:
        """Returns the tensors that no call has written."""
        return {name: each for name, each in self._tensors.items() if name not in self._written}

    def largest_input(self) -> int:
        """Returns the number of elements in the largest tensor that the call holds."""
        held = self._tensors | self.held.too_large
        return max((math.prod(each.shape) for each in held.values()), default=0)

    @contextlib.contextmanager
    def dying_if_stuck(self) -> Iterator[None]:
        """Ends the process if the calls inside hang, as on a flag that a trial has cleared.

        A kernel cannot be interrupted in any other way. The parent expects such a death.
        """
        seconds = _STUCK_SECONDS + _STUCK_CALLS * self._least_seconds
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()

    def current(self, name: str) -> Any:
        """Returns the tensor that has this name now."""
        if name in self._tensors and name not in self._replaced:
            return self._tensors[name]
        return call_tensors.named_tensors(self._instance).get(name, self._tensors.get(name))

    def lasting_state(self, digests: dict[str, str]) -> str | None:
        """Looks for state that every call changes and `rewind` cannot put back, such as a count.

        Returns a digest of how that state began, or None if there is none or it includes a
        generator.
        """
        if call_tensors.holds_a_generator(self._instance):
            return None
        earlier = call_tensors.counters(self._instance)
        self.again()
        later = call_tensors.counters(self._instance)
        began = [self.held.counters.get(path) for path in later if later[path] != earlier.get(path)]
        began += [digests.get(name) for name in self._replaced]
        return values.digest(str(sorted(set(map(repr, began))))) if began else None

    def optimiser_state(self, outputs: dict[str, KeptOutput]) -> tuple[tuple[str, float], ...]:
        """Totals the magnitudes of each kind of state, such as `exp_avg_sq`, in a training step.

        State is what the step writes in the shape of a parameter. A tensor that is all noise adds
        nothing to such a total.
        """
        sums: dict[str, float] = defaultdict(float)
        shapes = {each.shape for each in outputs.values() if each.kind == "written"}
        for name in self._written - outputs.keys():
            tensor = self._tensors[name]
            if tuple(tensor.shape) in shapes and values.is_inexact(tensor):
                parts = (magnitudes(widened(each)).sum() for each in values.chunks(tensor))
                sums[name.rpartition(".")[2]] += float(sum(parts))
        return tuple(sums.items())

    def before(self, name: str) -> Any:
        return self._before[name]

    def after_first_call(self, name: str) -> Any:
        return self._after.get(name, self._before[name])

    def as_before(self, name: str) -> KeptOutput:
        """Returns a tensor's values from before the first call as an output of that call.

        It is for one that the script's own warm-up had filled, so that it looked untouched.
        """
        self._after[name] = self._before[name]
        return self._kept("written", self._before[name])._replace(buffer=name)

    def only_call(self) -> Any:
        """Makes the call and nothing else, so that it can be observed. `rewind` must come first."""
        return self._instance.call()

    def rewind(self, seed: int = FIRST_DRAW + 1) -> None:
        """Puts the written tensors and the gradients back as they were, and reseeds."""
        self._set({name: self._before[name] for name in self._written}, self._gradients)
        self._instance.prelude_to_check(FIRST_DRAW)
        self._instance.runtime.reseed(seed)

    def forget_inputs(self) -> None:
        """Frees the copies of the tensors that no call has written."""
        self._before = {name: self._before[name] for name in self._written}

    def leave_as_after_one_call(self) -> None:
        """Leaves the tensors and gradients as the first call did.

        The sides make different numbers of calls, and a script goes on with these tensors.
        """
        self._set(self._after, self._gradients_after)

    def _rounded_inputs(self) -> dict[str, Any]:
        return {name: each for name, each in self.inputs().items() if rounding.is_rounded(each)}

    @contextlib.contextmanager
    def _restoring(self, inputs: dict[str, Any]) -> Iterator[None]:
        for name in inputs.keys() - self._before.keys():
            self._before[name] = values.snapshot(inputs[name])
        try:
            yield
        finally:
            self._set({name: self._before[name] for name in inputs}, {})

    def _call(
        self,
        is_written: Callable[[str], bool],
        interference: contextlib.AbstractContextManager[Any] = _NOTHING,
        view: View = "first call",
        with_digests: bool = True,
    ) -> dict[str, KeptOutput]:
        """Makes the call, and returns copies of what it returned, wrote or gave a gradient.

        A digest reads all of an output, even where only an excerpt of it is kept.
        """
        keep = functools.partial(self._kept, with_digest=with_digests)
        self._lead_up_to(view)
        earlier = {name: _with_version(leaf.grad) for name, leaf in self._leaves.items()}
        with fresh_memory.poisoned(), interference:
            start = clock.monotonic()
            result = self._instance.call()
        devices.synchronize()
        self._least_seconds = min(self._least_seconds, clock.monotonic() - start)
        returned = dict(call_tensors.returned(result))
        if not returned and (text := "\n".join(call_tensors.texts(result))):
            returned = {"result": text}  # beside numbers it would be only a label
        outputs = {name: keep("returned", value) for name, value in returned.items()}
        gradients = {
            f"{name}.grad": keep("gradient", leaf.grad)
            for name, leaf in self._leaves.items()
            if self._has_new_gradient(name, *earlier[name])
        }
        written = list(filter(is_written, self._tensors))
        self._written.update(written)
        for name, tensor in self._with_replaced(written).items():
            buffer = name if tensor is self._tensors.get(name) else ""
            places = [place for place, each in returned.items() if _is_same_memory(tensor, each)]
            for place in places:
                outputs[place] = outputs[place]._replace(buffer=buffer)
            # A backward pass may use its incoming gradient as scratch, but not a parameter.
            if not places and (not gradients or type(tensor).__name__ == "Parameter"):
                outputs[name] = keep("written", tensor)._replace(buffer=buffer)
        return {name: each for name, each in (outputs | gradients).items() if 0 not in each.shape}

    def _lead_up_to(self, view: View) -> None:
        """Does what comes before the call whose outputs this view compares."""
        if view == "next call":
            self._instance.call()
        elif view == "clean start":
            for tensor in map(self._tensors.__getitem__, self._written):
                values.fill(tensor, int(values.is_inexact(tensor)))  # zero is a safe index
        elif view == "run of calls":
            # On inputs that stay the same, a running average is the same whatever its weights.
            for number in range(2 * _CALLS_A_HALF_RUN):
                if number == _CALLS_A_HALF_RUN:
                    gradients = (e.grad for e in self._leaves.values() if e.grad is not None)
                    rounding.halve([*self.inputs().values(), *gradients])
                self._instance.call()
                self._instance.prelude()

    def _with_replaced(self, written: Iterable[str]) -> dict[str, Any]:
        """Returns the written tensors, with those that the call has replaced or newly made."""
        now = call_tensors.named_tensors(self._instance)
        replaced = {
            name: now[name] for name, old in self._tensors.items() if now.get(name, old) is not old
        }
        self._replaced.update(replaced)
        new = {name: each for name, each in now.items() if name not in self._tensors}
        made = {
            n: each for n, each in new.items() if n not in self._made or self._made[n]() is not each
        }
        self._made = {name: weakref.ref(each) for name, each in new.items()}
        return {name: self._tensors[name] for name in written} | replaced | made

    def _has_new_gradient(self, name: str, earlier: Any, version: int) -> bool:
        """Whether the call set this leaf's gradient, even if to the values that it had."""
        if (gradient := self._leaves[name].grad) is None:
            return False
        if gradient is not earlier or torch_internals.version_of(gradient) != version:
            return True
        if name not in self._gradient_digests:
            self._gradient_digests[name] = values.digest(self._gradients[name])
        return values.digest(gradient) != self._gradient_digests[name]

    def _kept(self, kind: OutputKind, value: Any, with_digest: bool = True) -> KeptOutput:
        if call_tensors.is_numbers(value) or isinstance(value, str):
            return KeptOutput(
                kind, value, (), hashlib.sha256(repr(value).encode()).hexdigest()[:32]
            )
        if not values.is_plain_numeric(value):
            return KeptOutput(kind, None, (), "")
        is_large = math.prod(value.shape) > self._most_elements and values.is_tensor(value)
        copy = _excerpt(value.detach()) if is_large else values.snapshot(value)
        digest = str(values.digest(value)) if with_digest else ""
        return KeptOutput(kind, copy, tuple(value.shape), digest)

    def _is_changed(self, name: str) -> bool:
        now, before = self._tensors[name], self._before[name]
        if values.is_tensor(now) and now.shape == before.shape and not now.is_complex():
            return not bits_of(now).equal(bits_of(before))
        return values.digest(now) != values.digest(before)

    def _set(self, tensors: dict[str, Any], gradients: dict[str, Any]) -> None:
        for name, saved in tensors.items():
            if self._tensors[name].shape == saved.shape:  # or the call has resized it
                values.assign(self._tensors[name], saved)
        for name, gradient in gradients.items():
            self._leaves[name].grad = _copy(gradient)


def bits_of(tensor: Any) -> Any:
    """Returns a tensor viewed as signed integers of its own width, if there are any."""
    torch = sys.modules["torch"]
    words = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    word = words.get(tensor.itemsize, tensor.dtype)
    return tensor if word == tensor.dtype else tensor.detach().view(word)


def _excerpt(tensor: Any) -> Any:
    """Returns both ends of each of a tensor's chunks, including its first and last elements."""
    parts: list[Any] = []
    for chunk in values.chunks(tensor):
        length = max(len(chunk) * _EXCERPT_ELEMENTS // tensor.numel() // 2, 1)
        ends = chunk[:length], chunk[-length:]
        # Any other chunk is a copy, which a view of its ends would keep alive.
        parts += ends if tensor.is_contiguous() else [each.clone() for each in ends]
    return sys.modules["torch"].cat(parts)


def _is_same_memory(held: Any, returned: Any) -> bool:
    return values.shares_memory(held, returned) and held.nbytes == returned.nbytes


def _with_version(gradient: Any) -> tuple[Any, int]:
    return gradient, 0 if gradient is None else torch_internals.version_of(gradient)


def _copy(gradient: Any) -> Any:
    return None if gradient is None else gradient.detach().clone()
