"""Warm-up and sampling. Seats take short turns, so that the machine's moods reach all alike."""

import math
import time
from dataclasses import dataclass, field
from statistics import median

from orchestrator.analysis.stats import stalls
from orchestrator.analysis.stats.summary import median_interval
from orchestrator.process.worker import Worker
from orchestrator.protocol.cases import Case
from orchestrator.protocol.replies import Inspection, Samples
from orchestrator.runner import asking
from orchestrator.runner.lab import Lab
from orchestrator.runner.sampling import pacing
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.trial import Measurement

# Long enough to hide the clock's own cost, and too short for launches to fill the device's queue.
_BLOCK_SECONDS = 2e-4
_TURN_SECONDS = 2e-3
_TRACED_TURN_SECONDS = 2e-2  # starting a trace costs milliseconds
_MOST_SAMPLES_A_TURN = 10
_STABLE_WITHIN = 0.03
# A busy host changes speed every few milliseconds, and shorter turns see more of it alike.
_SAMPLES_A_CLOSE_TURN = 3
_COSTLY_PAIR_TIGHTNESS, _COSTLY_PAIR_OVERRUN = 0.006, 3
_SLOW_CALLS_STOP_AT = 5, 4  # this many samples, once the time allowed has been spent this often
_TOO_SLOW_FOR_STALLS = (
    f"too slow to call {stalls.RAREST_STALL} times in a process, so a rare stall could go unseen"
)


@dataclass(eq=False)
class Seat:
    """A reading's place in one visit."""

    reading: Measurement
    worker: Worker
    uses_torch: bool
    calls: int = 1  # a sample
    seconds_a_call: float = 0.0
    samples: list[float] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    stored: int | None = None  # how many of the samples the row holds; the rest look for stalls
    spent: float = 0.0
    inspection: Inspection | None = None

    def take(self, calls: int, samples: int, counted: bool = False) -> Samples:
        taken: Samples = asking.ask_open_case(
            self.worker, self.reading, "take", calls, samples, counted
        )
        self.seconds_a_call = max(median(taken.seconds), 1e-9)
        return taken

    @property
    def in_blocks(self) -> bool:
        return bool(self.reading.method and self.reading.method.in_blocks)

    @property
    def is_traced(self) -> bool:
        return bool(self.reading.method and self.reading.method.timer == "cupti")

    def samples_a_turn(self, most: int = _MOST_SAMPLES_A_TURN) -> int:
        seconds = _TRACED_TURN_SECONDS if self.is_traced else _TURN_SECONDS
        return max(1, min(int(seconds / (self.calls * self.seconds_a_call)), most))

    def keep_samples(self) -> None:
        if self.samples:
            self.reading.samples.append(self.samples[: self.stored])
            mean = stalls.mean_cost(self.samples, self.waits, self.calls)
            self.reading.process_means.append(mean)


def take_samples(lab: Lab, seats: list[Seat], case: Case, effort: Effort) -> None:
    if not seats:
        return
    for seat in seats:
        _warm_up(seat, case, effort)
    by_tag: dict[str | None, list[Seat]] = {}
    for seat in seats:
        by_tag.setdefault(seat.reading.tag, []).append(seat)
    teams = {tag: _Team(members, case, effort) for tag, members in by_tag.items()}

    pacer = pacing.Pacer(lab.gpu)
    while seats:
        counts = {tag: team.next_turn() for tag, team in teams.items()}
        seats = [seat for seat in seats if counts[seat.reading.tag]]
        for seat in seats:
            _take_turn(seat, counts[seat.reading.tag], pacer)
        seats.reverse()


class _Team:
    """One implementation on every side. All get the same blocks and turns, so samples pair up."""

    def __init__(self, seats: list[Seat], case: Case, effort: Effort) -> None:
        self._seats, self._effort = seats, effort
        self._fixed = effort.fixed_samples(case)
        calls = min(seat.calls for seat in seats)
        for seat in seats:
            seat.calls = calls
        self._turn = min(map(Seat.samples_a_turn, seats))
        # Another pair of such processes takes seconds, so it pays to get more out of this one.
        self._is_costly_pair = len(seats) == 2 and seats[0].uses_torch and not self._fixed
        if self._is_costly_pair and not seats[0].is_traced:
            self._turn = min(self._turn, _SAMPLES_A_CLOSE_TURN)
        self._log_ratios: list[float] = []
        self._stall_samples: int | None = None  # yet to take, once the median is known

    def next_turn(self) -> int:
        """How many samples each seat takes next."""
        taken = len(self._seats[0].samples)
        if self._stall_samples is None and taken > 0 and self._has_enough():
            self._stall_samples = self._plan_stall_search(taken)
        if self._stall_samples is not None:
            turn = min(seat.samples_a_turn(self._stall_samples) for seat in self._seats)
            turn = min(turn, self._stall_samples)
            self._stall_samples -= turn
            return turn
        if self._is_costly_pair:
            return self._turn
        return min(self._turn, (self._fixed or self._effort.most_samples) - taken)

    def _plan_stall_search(self, taken: int) -> int:
        """How many more samples make enough calls to meet the rarest stall twice, or else once."""
        for seat in self._seats:
            seat.stored = taken
        seconds_a_sample = max(seat.spent for seat in self._seats) / taken
        for calls in (2 * stalls.RAREST_STALL, stalls.RAREST_STALL):
            missing = math.ceil(calls / self._seats[0].calls) - taken
            if missing * seconds_a_sample <= self._effort.stall_seconds:
                return max(missing, 0)
        for seat in self._seats:
            seat.reading.caveats[_TOO_SLOW_FOR_STALLS] = None
        return 0

    def _has_enough(self) -> bool:
        has_enough = all(_has_enough(seat, self._fixed, self._effort) for seat in self._seats)
        if not self._is_costly_pair:
            return has_enough
        # Samples of one turn rise and fall together, so the turn is the unit.
        first, second = (sum(seat.samples[-self._turn :]) + 1e-12 for seat in self._seats)
        self._log_ratios.append(math.log(second / first))
        low, high = median_interval(self._log_ratios)
        is_spent = self._seats[0].spent > _COSTLY_PAIR_OVERRUN * self._effort.seconds
        return has_enough and (is_spent or high - low <= 2 * _COSTLY_PAIR_TIGHTNESS)


def _take_turn(seat: Seat, count: int, pacer: pacing.Pacer) -> None:
    while True:
        start = time.monotonic()
        taken = seat.take(seat.calls, count, counted=True)
        seat.spent += time.monotonic() - start
        if pacer.accepts(seat.reading, sum(taken.seconds) * seat.calls, seat.seconds_a_call):
            seat.samples += taken.seconds
            seat.waits += taken.waits or [0.0] * len(taken.seconds)
            seat.reading.knows_waits &= taken.waits is not None
            seat.reading.rank_skews += seat.worker.skews
            return


def _has_enough(seat: Seat, fixed: int | None, effort: Effort) -> bool:
    count = len(seat.samples)
    if fixed:
        return count >= fixed
    if count < effort.fewest_samples:
        fewest, overrun = _SLOW_CALLS_STOP_AT
        return count >= fewest and seat.spent > overrun * effort.seconds
    if count >= effort.most_samples or seat.spent >= effort.seconds:
        return True
    low, high = median_interval(seat.samples)
    return high - low <= effort.tightness * (high + low)


def _warm_up(seat: Seat, case: Case, effort: Effort) -> None:
    """Finds how many calls make a block, and goes on until two turns in a row agree."""
    deadline = time.monotonic() + effort.warm_up_seconds
    fixed = case.spec.options.warmup
    seat.take(1, 1)
    if fixed is not None:
        calls_left = max(fixed - 1, 0)
        if calls_left:
            seat.take(*((calls_left, 1) if seat.in_blocks else (1, calls_left)))
        _size_blocks(seat)
        return
    while time.monotonic() < deadline:
        before = seat.seconds_a_call
        _size_blocks(seat)
        seat.take(seat.calls, math.ceil(seat.samples_a_turn() / 2))
        if abs(seat.seconds_a_call / before - 1) < _STABLE_WITHIN:
            break
    _size_blocks(seat)


def _size_blocks(seat: Seat) -> None:
    if seat.in_blocks:
        seat.calls = max(1, round(_BLOCK_SECONDS / seat.seconds_a_call))
