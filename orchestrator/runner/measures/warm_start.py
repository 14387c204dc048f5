"""warm_start: a new process whose compiler caches an earlier one has filled."""

from collections.abc import Hashable

from orchestrator.runner.measurement import Measurement
from orchestrator.runner.measures.first_call import FirstCallMeasure


def warm_caches(measurement: Measurement) -> Hashable:
    """Returns the key of the caches that a warm start finds filled."""
    return "warm", measurement.side, measurement.case.id.rpartition("/")[0], measurement.tag


class WarmStart(FirstCallMeasure):
    compiling = "only load"
    is_cold = False

    def _caches_for(self, measurement: Measurement) -> Hashable:
        if not self._caches.is_filled(caches := warm_caches(measurement)):
            self._take(measurement, caches, with_probes=False)
            self._caches.mark_filled(caches)
        return caches


MEASURE = WarmStart
