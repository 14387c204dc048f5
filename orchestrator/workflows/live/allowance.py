"""How much time, and how much of the false-alarm rate, one part of a comparison may spend."""

from collections.abc import Sequence

from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.clock import Clock
from orchestrator.runner.sources.source import CaseSource

# With no budget, a row that is still unclear goes on until it has had both. The seconds give fast
# rows more pairs, and the pairs keep slow rows from ending with too few.
_USUAL_SECONDS_A_CASE = 12.0
_USUAL_FEWEST_PAIRS = 16


class Allowance:
    """The share of a suite's groups, or of one script.

    Rows are counted anew each time, since a script finds more as it runs.
    """

    def __init__(
        self, sources: Sequence[CaseSource], parts: int, budget: float | None, clock: Clock
    ) -> None:
        """`parts` is how many such allowances share the false-alarm rate."""
        self._sources, self._parts, self._budget, self._clock = sources, parts, budget, clock
        self._start = self._source_start = clock.monotonic()
        self._sources_left = sources

    def begin(self, source: CaseSource) -> None:
        self._sources_left = self._sources[self._sources.index(source) :]
        self._source_start = self._clock.monotonic()

    @property
    def claims(self) -> int:
        """The number that the false-alarm rate is divided by for each row."""
        paired = sum(len(each.sides) == 2 for source in self._sources for each in source.case_runs)
        return max(paired, 1) * self._parts

    def has_time(self, case_run: CaseRun) -> bool:
        """Whether a case may have another pass.

        The present source gets its share of the time that was left when it began.
        """
        if not self._budget and case_run.most_passes:
            return case_run.passes < case_run.most_passes
        if not self._budget and case_run.passes < _USUAL_FEWEST_PAIRS:
            return True
        cases = sum(len(each.case_runs) for each in self._sources)
        end = self._start + (self._budget or _USUAL_SECONDS_A_CASE * cases)
        sizes = [len(each.case_runs) for each in self._sources_left]
        seconds = (end - self._source_start) * sizes[0] / sum(sizes)
        return self._clock.monotonic() < self._source_start + seconds
