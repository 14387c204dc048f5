"""Makes a call again and again, until each of its autotuners has used every config."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from orchestrator.worker.compat import autotuner
from orchestrator.worker.compat.autotuner import Tuning

Outcome = TypeVar("Outcome")


def outcomes(call: Callable[[], Outcome], cores: tuple[int, ...] = ()) -> Iterator[Outcome]:
    """Round N gives each autotuner its Nth config. With no autotuner there is one round."""
    rounds, number = 1, 0

    def choose(tuning: Tuning) -> Any:
        nonlocal rounds
        rounds = max(rounds, len(tuning.configs))
        if not number:
            tuning.compile_all(cores)
        start = number % len(tuning.configs)
        in_turn = tuning.configs[start:] + tuning.configs[:start]
        return next(filter(tuning.compiled, in_turn), in_turn[0])

    while number < rounds:
        with contextlib.ExitStack() as stack:
            stack.callback(stack.enter_context(autotuner.overruled(choose)))
            outcome = call()
        yield outcome
        number += 1
