"""Lets the two sides do what is not timed at the same time, each on a core of its own."""

from typing import Any

from orchestrator.process.together import ask_together
from orchestrator.process.worker import Worker
from orchestrator.protocol.requests import Request
from orchestrator.runner.context import RunContext
from orchestrator.runner.workers import preload


class AtOnce:
    def __init__(self, context: RunContext) -> None:
        self._cores = preload.nearby(context.resources.cpus)
        self._max_memory = context.factory.max_memory
        # Under --autotune base, NEW has to wait for BASE's choices.
        self.is_possible = len(self._cores) > 1 and context.conditions.autotune != "base"

    def ask_ahead(self, asked: list[tuple[Worker, Request[Any]]]) -> None:
        """Has the workers answer their requests at the same time, if there are cores for it.

        Each must then be asked its request in the usual way, which returns the stored answer.
        """
        if len(asked) > 1 and self.is_possible:
            for (worker, _), core in zip(asked, self._cores, strict=False):
                worker.move_to([core])
            ask_together(asked, self._max_memory)
