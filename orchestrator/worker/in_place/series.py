"""The repeats of one part of a program."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from orchestrator.worker.in_place.sites import MOST_SAMPLES, MOST_TRACED, Site
from orchestrator.worker.in_place.tally import Tally
from orchestrator.worker.in_place.timeline import Moment, Timeline, Totals

Span = tuple[Moment, Moment]
Sample = TypeVar("Sample")

# CUDA graphs and torch.compile's guards settle in the second repeat, so it goes too if many follow.
_ENOUGH_TO_DROP_TWO = 8


class Traced(NamedTuple):
    seconds: float
    tally: Tally


class Series:
    """Collects the repeats of one part: a time for each, and a tally for those that were traced."""

    def __init__(self, site: Site, is_warm: bool = False, totals: Totals | None = None) -> None:
        """A series that `is_warm` begins after the program's first repeat."""
        self.site = site
        self._first_number = 1 if is_warm else 0
        self.repeats = 0
        self.first = self.last = 0  # the numbers of the moments that it lies between
        self.totals = totals or Totals()
        self._traced: dict[int, Traced] = {}  # by the repeat's number
        self._untraced: dict[int, float] = {}
        self._tallies_asked = 0

    def add(self, timeline: Timeline, *spans: Span, allows_gaps: bool = False) -> None:
        """Adds one repeat, which is made up of these spans.

        It gives no sample if only some of it was traced, unless it `allows_gaps`.
        """
        number = self._first_number + self.repeats
        self.repeats += 1
        self.first, self.last = self.first or spans[0][0].number, spans[-1][1].number
        for start, end in spans:
            if start.totals != end.totals:
                steps = zip(self.totals, start.totals, end.totals, strict=True)
                self.totals = Totals(*(total + after - before for total, before, after in steps))
        if not allows_gaps and any(start.epoch_after != end.epoch_before for start, end in spans):
            return
        seconds = sum(end.seconds - start.seconds for start, end in spans)
        are_traced = [allows_gaps or start.is_traced_after for start, _ in spans]
        if not any(are_traced) and len(self._untraced) < MOST_SAMPLES:
            self._untraced[number] = seconds
        cut = [range(a.segment, b.segment) for a, b in spans if a.segment and b.segment]
        if all(are_traced) and len(cut) == len(spans) and self._tallies_asked < MOST_TRACED:
            self._tallies_asked += 1
            timeline.tally(cut, lambda tally: self._traced.update({number: Traced(seconds, tally)}))

    @property
    def traced(self) -> list[Traced]:
        return _after_warm_up(self._traced)

    @property
    def untraced(self) -> list[float]:
        return _after_warm_up(self._untraced)

    @property
    def is_all_traced(self) -> bool:
        return not self._untraced and len(self._traced) >= min(self.repeats, MOST_TRACED)


def _after_warm_up(samples: dict[int, Sample]) -> list[Sample]:
    """Returns the samples without the cold first ones, unless there are no others."""
    cold: Sequence[int] = (0, 1) if len(samples) >= _ENOUGH_TO_DROP_TWO else (0,)
    return [each for number, each in samples.items() if number not in cold] or [*samples.values()]
