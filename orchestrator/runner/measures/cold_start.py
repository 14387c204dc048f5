"""cold_start: a new process with empty compiler caches, up to the end of its first call."""

from collections.abc import Hashable

from orchestrator.runner.measurement import Measurement
from orchestrator.runner.measures.first_call import ONE_SAMPLE, FirstCallMeasure
from orchestrator.runner.measures.warm_start import warm_caches


class ColdStart(FirstCallMeasure):
    def _caches_for(self, measurement: Measurement) -> Hashable:
        """Returns the key of the warm start's caches if those are yet to be filled.

        A cache cannot be moved, so one that a warm start will use is filled in place.
        """
        caches = warm_caches(measurement)
        is_wanted = "warm_start" in measurement.case.spec.options.measures
        return caches if is_wanted and not self._caches.is_filled(caches) else ONE_SAMPLE


MEASURE = ColdStart
