"""Keeps a heavy kernel from being timed on a card that its own samples have throttled."""

from orchestrator.hardware.gpu import Clocks, Gpu
from orchestrator.runner.clock import Clock

# A big matmul holds its clock through 20 ms, and has lost a tenth by 100 ms. So turns that keep the
# card busy for longer than this get a rest between them.
_HEAVY_TURN_SECONDS = 0.003
_LONGEST_PACEABLE_CALL = 0.05  # seconds; a longer call throttles the card by itself
_REST_PER_BUSY_SECOND = 1.0  # so that the card is idle for half of the time
_RESTS_AFTER_THROTTLING = (0.1, 0.3, 0.6)  # seconds before each retry of a throttled turn


class Pacer:
    """Decides when the GPU rests between turns, and which turns are taken again."""

    def __init__(self, gpu: Gpu | None, clock: Clock, may_rest: bool) -> None:
        self._gpu, self._clock, self._may_rest = gpu, clock, may_rest
        self._rests = list(_RESTS_AFTER_THROTTLING)
        self._rest_per_busy_second = _REST_PER_BUSY_SECOND
        self._rest_due = 0.0

    def rest(self) -> None:
        """Sleeps for the rest that is due. Call it before a turn, so that none follows the last."""
        if self._rest_due:
            self._clock.sleep(self._rest_due)
        self._rest_due = 0.0

    def clocks(self) -> Clocks | None:
        return self._gpu.clocks() if self._gpu else None

    def accepts(
        self, clocks: Clocks, busy_seconds: float, turn_seconds: float, seconds_a_call: float
    ) -> bool:
        """Whether the turn just taken counts. Decides on the rest before the next.

        The card has rested already for the part of the turn in which it was not busy.
        """
        if not self._may_rest or seconds_a_call >= _LONGEST_PACEABLE_CALL:
            return True
        if clocks.throttled and self._rests:
            self._rest_due = self._rests.pop(0)
            self._rest_per_busy_second *= 2
            return False
        if busy_seconds > _HEAVY_TURN_SECONDS:
            idle_seconds = max(turn_seconds - busy_seconds, 0.0)
            self._rest_due = max(self._rest_per_busy_second * busy_seconds - idle_seconds, 0.0)
        return True
