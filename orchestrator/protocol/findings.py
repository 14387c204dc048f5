"""The records that a worker gathers for the gates. Those of results are in `comparisons`."""

from typing import Literal, NamedTuple


class Growth(NamedTuple):
    memory: str  # "GPU" or "host"
    bytes_per_call: int
    calls: int


class CallEffort(NamedTuple):
    steps: int  # of Python's interpreter
    seconds: float


class InputTrial(NamedTuple):
    """A call on inputs that were never seen, and later calls on the same ones."""

    first: CallEffort
    later: CallEffort

    def suggests_a_cache(self) -> bool:
        # A branch predictor that has learned the inputs can make a sort four times as fast.
        is_slower = self.first.seconds > max(6 * self.later.seconds, self.later.seconds + 2e-5)
        return is_slower or self.first.steps > self.later.steps


class Redrawing(NamedTuple):
    """What came of giving a warm implementation new inputs."""

    moved_result: bool  # whether any input could be redrawn that the result depends on
    stale: tuple[str, ...] = ()  # places in the result that kept the old answer
    trials: tuple[InputTrial, ...] = ()


class Leftover(NamedTuple):
    """What happened on the host after one call had returned."""

    result_changed: bool
    busy_seconds: float  # of other threads and child processes
    call_seconds: float


class UntimedWork(NamedTuple):
    """Work on the GPU that a timer would not see."""

    kind: Literal["late", "uncaptured", "other stream"]
    names: tuple[str, ...]
