"""Times the replay of a captured graph by CUDA events, so that the host leaves no gaps."""

import sys
from collections.abc import Callable
from typing import Any

from orchestrator.worker import devices
from orchestrator.worker.instance import Instance
from orchestrator.worker.refusal import Refusal
from orchestrator.worker.timers.events import EventTimer


class GraphTimer(EventTimer):
    def __init__(self, instance: Instance, cache: str) -> None:
        super().__init__(instance, cache)
        single, self._result = capture(instance, instance.call)
        self._graphs = {1: single}
        self.replay = self._replay_once

    def block(self, calls: int) -> Callable[[], Any]:
        if calls not in self._graphs:
            self._graphs = {
                1: self._graphs[1],
                calls: capture(self.instance, super().block(calls))[0],
            }
        replay: Callable[[], Any] = self._graphs[calls].replay
        return replay

    def _replay_once(self) -> Any:
        self._graphs[1].replay()
        return self._result


def capture(instance: Instance, calls: Callable[[], Any]) -> tuple[Any, Any]:
    """Captures `calls` in a CUDA graph, and returns the graph and what `calls` returned."""
    if instance.takes_argument:
        raise Refusal(
            'timer="graph" replays a call on the tensors that it was captured with, and given= '
            'makes new ones. Use timer="cupti".'
        )
    cuda = sys.modules["torch"].cuda
    graph, stream = cuda.CUDAGraph(), cuda.Stream()
    devices.synchronize()
    with cuda.stream(stream):  # libraries set up their workspaces for each stream
        instance.prelude()
        instance.call()
        instance.prelude()
    try:
        with cuda.graph(graph, stream=stream):
            result = calls()
    except RuntimeError as error:
        cause = str(error.__context__ or error).splitlines()[0]
        raise Refusal(
            f'timer="graph" cannot capture this call: {cause}. '
            'A call that waits for the GPU needs timer="cupti".'
        ) from error
    return graph, result


TIMER = GraphTimer
