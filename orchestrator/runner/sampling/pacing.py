"""Keeps a heavy kernel from being timed on a card that its own samples have throttled."""

import time

from orchestrator.hardware.gpu import Gpu
from orchestrator.runner.trial import Measurement

# A big matmul holds its clock through 20 ms, and has lost a tenth by 100 ms.
_HEAVY_TURN_SECONDS, _LONGEST_PACEABLE_CALL = 0.003, 0.05
_REST_PER_BUSY_SECOND = 1.0
_RESTS_AFTER_THROTTLING = (0.1, 0.3, 0.6)


class Pacer:
    def __init__(self, gpu: Gpu | None) -> None:
        self._gpu = gpu
        self._rests = list(_RESTS_AFTER_THROTTLING)
        self._rest_per_busy_second = _REST_PER_BUSY_SECOND

    def accepts(self, reading: Measurement, busy_seconds: float, seconds_a_call: float) -> bool:
        """Whether the turn just taken counts. Rests the card, and notes its clocks."""
        uses_gpu = reading.device_work and reading.device_work.names
        if not (self._gpu and uses_gpu and (clocks := self._gpu.clocks())):
            return True
        is_paceable = seconds_a_call < _LONGEST_PACEABLE_CALL and reading.case.measure == "steady"
        if clocks.throttled and is_paceable and self._rests:
            time.sleep(self._rests.pop(0))
            self._rest_per_busy_second *= 2
            return False
        reading.sm_mhz.append(clocks.sm_mhz)
        reading.throttled.update(clocks.throttled)
        if is_paceable and busy_seconds > _HEAVY_TURN_SECONDS:
            time.sleep(self._rest_per_busy_second * busy_seconds)
        return True
