"""Learns how noisy a comparison's host times are, and which rows need not be timed closely."""

from collections.abc import Sequence

from orchestrator.analysis.paired import priors
from orchestrator.analysis.paired.priors import Neighbours
from orchestrator.analysis.stats.sequential import Prior

# Where both sides ran the same code, a glance is enough for the row's own verdict. Some such rows
# are still timed in full, since all of their ratio is noise.
_FIRST_IN_FULL = 6  # twice the fewest that a prior can be had from
_THEN_ONE_IN = 4  # since a host's noise changes as a long comparison goes on


class HostNoise:
    def __init__(self) -> None:
        self._of_same_code, self._of_others = Neighbours(), Neighbours()
        self._is_glanced_at: dict[str, bool] = {}  # by the id of a row that runs the same code

    def allows_glance(self, row_ids: Sequence[str]) -> bool:
        """Decides whether a case that runs the same code on both sides gets just a glance."""
        later = len(self._is_glanced_at) + 1 - _FIRST_IN_FULL
        is_glance = self._is_glanced_at.get(row_ids[0], later > 0 and later % _THEN_ONE_IN > 0)
        self._is_glanced_at |= dict.fromkeys(row_ids, is_glance)
        return is_glance

    def prior(self, row_id: str, log_ratios: Sequence[float], is_same_code: bool) -> Prior:
        """Gives the prior from the other rows' host times, and notes this row's for them."""
        own = self._of_same_code if is_same_code else self._of_others
        own.forget(row_id)
        prior = priors.of_host_beside(self._of_same_code, self._of_others)
        if log_ratios and not self._is_glanced_at.get(row_id):  # which would overstate the noise
            own.note(row_id, log_ratios)
        return prior
