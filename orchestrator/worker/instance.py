"""One implementation, with the inputs of its own run of the body."""

import copy
from collections.abc import Callable, Iterator

from orchestrator.authoring.context import Declared, Implementation, Registered
from orchestrator.authoring.validation import AuthoringError
from orchestrator.worker import values
from orchestrator.worker.compat import torch_internals
from orchestrator.worker.loading.body import steps_of
from orchestrator.worker.runtime import Runtime


class Instance:
    """A callable implementation, with what is needed to restore, redraw and guard its inputs."""

    def __init__(
        self, declared: Declared, implementation: Implementation, runtime: Runtime
    ) -> None:
        self._before_each, self.call = steps_of(declared, implementation)
        self.tag = next(
            (t for t, it in declared.implementations.items() if it is implementation), None
        )
        self.has_allocation_budget = implementation.allocations is not None
        self.takes_argument = implementation.given is not None
        self.functions = (implementation.call, implementation.given, declared.before_each)
        self.reference = declared.reference and declared.reference.call
        # A script may have hundreds of rows, so each gets fewer calls for checks and counts.
        self.is_brief = bool(runtime.setup.script)
        self.custom_checks = declared.checks
        self.drawn, self.declared_inputs = declared.drawn, declared.inputs
        self.has_draws = bool(declared.drawn)
        self.is_only_compiled = False  # a checked call launched a kernel that did not run
        self.runtime = runtime
        self._draw = 0

        fixed = [part for each in declared.inputs for part in _parts(each, "b.input")]
        outputs = [part for each in declared.outputs for part in _parts(each, "b.output")]
        for value, file, line in outputs:
            if not values.is_numeric(value):
                raise AuthoringError(f"{file}:{line}: b.output takes tensors and arrays.")
        self.outputs = [part.value for part in outputs]
        self.fixed = [part.value for part in fixed]
        place = implementation.file, implementation.line
        self.mutated = [
            part.value
            for value in implementation.mutates
            for part in _parts(Registered(value, *place), "mutates=[...]")
        ]
        # What the set-up has reshaped, say into a mask, would not survive a redraw.
        self._redrawn = [
            (number, tensor)
            for number, (tensor, *_) in enumerate(declared.drawn)
            if not torch_internals.was_changed(tensor) and not values.overlaps(tensor, self.fixed)
        ]
        written = self.mutated + self.outputs
        # The inputs that a call must leave unchanged.
        self.guarded = [
            each for each in declared.drawn + fixed if not values.overlaps(each.value, written)
        ]
        self.originals = [(value, values.snapshot(value)) for value in self.mutated]
        self._entries = [
            (container, copy.copy(values.unpacked(container)))
            for value in implementation.mutates
            if list(values.numeric_parts(value))  # any other is among the originals, whole
            for container in values.containers(value)
        ]

    @property
    def can_redraw(self) -> bool:
        return bool(self._redrawn)

    @property
    def has_prelude(self) -> bool:
        return bool(self.mutated or self._before_each)

    def prelude(self) -> None:
        """Restores what calls mutate and runs `b.before_each`, as every call needs."""
        self._restore()
        self._run_before_each()

    def note_only_compiled(self, is_only_compiled: bool) -> None:
        """Records whether the latest checked call launched a kernel that did not run."""
        self.is_only_compiled = is_only_compiled

    def prelude_to_check(
        self, draw: int, rewrites: bool = False, after_redraw: Callable[[], object] | None = None
    ) -> None:
        """Runs the prelude of a checked call, which also draws inputs and poisons the outputs.

        With `rewrites`, the inputs are drawn even if they hold this draw already. `after_redraw`
        may change them further.
        """
        self._restore()
        redraws = rewrites or draw != self._draw
        if redraws:
            for number, tensor in self._redrawn:
                self.runtime.draw(tensor, number, draw)
        if after_redraw:
            after_redraw()
        if after_redraw or rewrites or (redraws and self._redrawn):
            for value, saved in self.originals:
                values.assign(saved, value)  # later preludes restore the new values
        self._draw = draw
        for output in self.outputs:
            values.poison(output, draw)
        self.runtime.reseed(draw + 1)
        self._run_before_each()

    def _restore(self) -> None:
        for container, entries in self._entries:
            values.refill(container, entries)
        for value, saved in self.originals:
            values.assign(value, saved)

    def _run_before_each(self) -> None:
        for function in self._before_each:
            function()


def _parts(registered: Registered, usage: str) -> Iterator[Registered]:
    """Yields the tensors and arrays in a declared value, or the value itself if it has none."""
    value, file, line = registered
    if parts := list(values.numeric_parts(value)):
        yield from (Registered(part, file, line) for part in parts)
    elif isinstance(value, values.PLAIN_CONTAINERS) or values.is_array(value):
        yield registered
    elif usage != "b.input":  # an input that cannot be looked into is simply not guarded
        raise AuthoringError(
            f"{file}:{line}: {usage} holds {value!r:.60}, which cannot be restored. "
            "Give the tensors, arrays, lists or dicts themselves."
        )
