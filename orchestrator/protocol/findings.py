"""The records that a worker gathers for the gates. Those of results are in `comparisons`."""

from typing import Literal, NamedTuple

from orchestrator.protocol.comparisons import Check


class Growth(NamedTuple):
    """A leak: memory that still grows with every call."""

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
        """Whether the first call worked so much harder that the later ones look remembered."""
        # A branch predictor that has learned the inputs can make a sort four times as fast.
        is_slower = self.first.seconds > max(6 * self.later.seconds, self.later.seconds + 2e-5)
        return is_slower or self.first.steps > self.later.steps


class Redrawing(NamedTuple):
    """What came of giving a warm implementation new inputs."""

    moved_result: bool  # whether any input could be redrawn that the result depends on
    stale: tuple[str, ...] = ()  # places in the result that kept the old answer
    trials: tuple[InputTrial, ...] = ()
    has_arrays: bool = True  # whether the call can reach any tensor or array
    has_constants: bool = False  # whether the benchmark names any with b.input


class Leftover(NamedTuple):
    """What happened on the host after one call had returned."""

    result_changed: bool
    busy_seconds: float  # of other threads and child processes
    call_seconds: float


class UntimedWork(NamedTuple):
    """Work on the GPU that a timer would not see."""

    kind: Literal["late", "uncaptured", "other stream", "unrecorded"]
    names: tuple[str, ...]


class Overrun(NamedTuple):
    """Bytes that a call changed just outside a tensor."""

    tensor: str  # its shape and dtype
    place: str  # where it was made
    is_past_end: bool
    changed_bytes: int


class GuardBands(NamedTuple):
    """What became of the filled margins that were laid around a call's tensors."""

    overruns: tuple[Overrun, ...] = ()
    kernels: tuple[str, ...] = ()
    why_not: str = ""  # if they could not be laid


class DrawCheck(NamedTuple):
    draw: str  # one of protocol/draws.py
    checks: tuple[Check, ...] = ()
    error: str = ""  # that the code under test raised
    why_not: str = ""  # if the draw does not suit the benchmark


class ConfigChecks(NamedTuple):
    checks: tuple[Check, ...]
    why_not: tuple[str, ...] = ()  # for each config that could not be tried
