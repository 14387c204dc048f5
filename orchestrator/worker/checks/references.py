"""Runs a benchmark's reference, each time on a body of its own. Only the results are kept."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from orchestrator.authoring.context import Declared, Skip
from orchestrator.worker import devices, no_gpu, reachable, values
from orchestrator.worker.checks import narrow_products, rounding
from orchestrator.worker.instance import Instance
from orchestrator.worker.runtime import Runtime

FIRST_DRAW, SECOND_DRAW = 0, 1


class Jittered(NamedTuple):
    """The reference's result on inputs that were moved by a rounding step."""

    result: Any
    input_epsilon: float


class References:
    """The reference's result for each of the two draws, and for inputs that were changed."""

    def __init__(self, run_body: Callable[[], Declared], runtime: Runtime) -> None:
        self._run_body, self._runtime = run_body, runtime
        self.by_draw: list[Any] = []
        self.is_only_compiled = False  # it launches Triton kernels, and there is no GPU
        self._earlier_inputs: list[weakref.ref[Any]] = []
        self._jittered: dict[int, Jittered | None] = {}

    def compute(self) -> None:
        """Fills `by_draw`, unless that has been done."""
        if self.by_draw:
            return
        for draw in (FIRST_DRAW, SECOND_DRAW):
            declared, instance = self._instance()
            instance.prelude_to_check(draw)
            self._earlier_inputs += map(weakref.ref, reachable.numeric(instance.functions).values())
            launches = no_gpu.launches
            self.by_draw.append(instance.call())
            self.is_only_compiled = no_gpu.launches > launches
            devices.synchronize()
            if not self._runtime.on_any_rank(instance.can_redraw or bool(declared.before_each)):
                self.by_draw.append(self.by_draw[-1])  # the second draw would have the same inputs
                return
            del declared, instance

    def jittered(self, draw: int) -> Jittered | None:
        """Returns the result for jittered inputs, or None if there are none or it refuses them."""
        if draw not in self._jittered:
            self._jittered = {}  # one result's memory at a time
            epsilons = [0.0]
            with ExitStack() as narrowing:

                def move(own: list[Any], _: Instance) -> None:
                    epsilons.append(rounding.jitter(own))
                    narrowing.enter_context(narrow_products.rounded(own))

                result = self.with_changed(move, draw)
            is_moved = result is not None and epsilons[-1]
            self._jittered[draw] = Jittered(result, epsilons[-1]) if is_moved else None
        return self._jittered[draw]

    def with_changed(self, change: Callable[[list[Any], Instance], object], draw: int) -> Any:
        """Returns the result for inputs that `change` has altered, or None if it then raises.

        `change` is given the inputs that belong to this run of the body alone.
        """
        instance = self._instance()[1]
        shared = [*instance.outputs, *(each() for each in self._earlier_inputs)]
        held = reachable.numeric(instance.functions).values()
        own = [value for value in held if not values.overlaps(value, shared)]
        instance.prelude_to_check(draw, after_redraw=lambda: change(own, instance))
        try:
            result = instance.call()
        except (Exception, Skip):
            if self._runtime.world_size > 1:  # the others may be waiting for this one
                raise
            return None
        devices.synchronize()
        return result

    def _instance(self) -> tuple[Declared, Instance]:
        declared = self._run_body()
        assert declared.reference
        return declared, Instance(declared, declared.reference, self._runtime)
