"""Warms one implementation up in one process, and gathers its samples there."""

import math
from statistics import median

from orchestrator.analysis.stats import stalls
from orchestrator.analysis.stats.summary import medians_by_name
from orchestrator.hardware.gpu import Clocks
from orchestrator.protocol.catalog import TIMERS
from orchestrator.protocol.replies import Method, Samples
from orchestrator.protocol.requests import TakeSamples
from orchestrator.runner.client import WorkerClient
from orchestrator.runner.clock import Clock
from orchestrator.runner.measurement import Timing
from orchestrator.runner.sampling.pacing import Pacer

# Long enough to hide the clock's own cost, and too short for launches to fill the device's queue.
_BLOCK_SECONDS = 2e-4
# A GPU's first launch after a wait is slower, and a program makes its calls one after another.
HOST_TIME_BLOCK_SECONDS = 1e-3
_TURN_SECONDS = 2e-3  # a busy host changes speed every few milliseconds
_TRACED_TURN_SECONDS = 2e-2  # starting a trace costs milliseconds
_MOST_SAMPLES_A_TURN = 10  # as many blocks as fill a turn
_MOST_TRACED_SAMPLES_A_TURN = 25  # so that even the quickest kernels take several turns
_STABLE_WITHIN = 0.03  # warming up ends when two readings in a row agree this closely


class Sampler:
    """Takes the samples of one client, a turn at a time. A sample is a block of `calls` calls."""

    def __init__(
        self,
        client: WorkerClient,
        method: Method,
        clock: Clock,
        device_seconds: float = 0.0,
        block_seconds: float = _BLOCK_SECONDS,
    ) -> None:
        """Makes a sampler that uses the timer of `method`.

        `device_seconds` is a call's time on the device, which keeps a turn short where the timer
        does not wait for the device.
        """
        self.client, self._device_seconds = client, device_seconds
        self._method, self._clock, self._block_seconds = method, clock, block_seconds
        self.is_traced = method.timer in TIMERS and TIMERS[method.timer].uses_profiler
        self.is_on_host = not (method.timer in TIMERS and TIMERS[method.timer].on_device)
        self.calls = 1  # in each sample
        self.discarded = 0  # samples at the start of each turn, which only refill the caches
        self.samples: list[float] = []
        self.spent = 0.0
        self._seconds_a_call = 0.0
        self._waits: list[float] = []
        self._knows_waits = True
        self._rank_skews: tuple[float, ...] = ()
        self._clocks: tuple[Clocks, ...] = ()
        self._kernel_seconds: list[dict[str, float]] = []

    def warm_up(self, fixed_calls: int | None, most_seconds: float) -> None:
        """Warms the call up, and finds how many calls make a block.

        It makes `fixed_calls` calls if the benchmark asks for that, and otherwise goes on until two
        turns in a row agree.
        """
        deadline, work = self._clock.monotonic() + most_seconds, self.client.record.device_work
        if self.is_traced and fixed_calls is None and self.client.is_first_process and work:
            # Its inspection has just traced such calls, and another trace costs milliseconds.
            self._seconds_a_call = max(sum(each["seconds"] or 0 for each in work.kernels), 1e-9)
            return
        self._take(1, 3 if self.is_traced and fixed_calls is None else 1)
        if fixed_calls is None:
            if not self.is_traced:
                self._call_until_stable(deadline)
        elif fixed_calls > 1 and self._method.in_blocks:
            self._take(fixed_calls - 1, 1)
        elif fixed_calls > 1:
            self._take(1, fixed_calls - 1)
        self._size_blocks()

    def _call_until_stable(self, deadline: float) -> None:
        while self._clock.monotonic() < deadline:
            before = self._seconds_a_call
            self._size_blocks()
            self._take(self.calls, math.ceil(self.samples_a_turn() / 2))
            if abs(self._seconds_a_call / before - 1) < _STABLE_WITHIN:
                return

    @property
    def sample_seconds(self) -> float:
        return self.calls * self._seconds_a_call

    def use_block_size(self, calls: int) -> None:
        self.calls = calls

    def discard_each_turn(self, samples: int) -> None:
        self.discarded = samples

    def trial_turn(self, count: int) -> list[float]:
        """Takes `count` samples and returns them, without keeping them."""
        return self._take(self.calls, count).seconds

    def samples_a_turn(self, most: int | None = None) -> int:
        """Returns how many samples fit into one turn."""
        if most is None:
            most = _MOST_TRACED_SAMPLES_A_TURN if self.is_traced else _MOST_SAMPLES_A_TURN
        seconds = _TRACED_TURN_SECONDS if self.is_traced else _TURN_SECONDS
        return max(1, min(int(seconds / self.sample_seconds), most))

    def take_turn(self, count: int, pacer: Pacer) -> None:
        """Takes and keeps `count` samples, and tries again if the GPU was throttled meanwhile."""
        work = self.client.record.device_work
        while True:
            pacer.rest()
            start = self._clock.monotonic()
            taken = self._take(self.calls, self.discarded + count, is_warm_up=False)
            seconds = self._clock.monotonic() - start
            self.spent += seconds
            clocks = pacer.clocks() if work and (work.names or work.suits_events) else None
            busy_seconds = sum(taken.seconds) * self.calls
            if not clocks or pacer.accepts(clocks, busy_seconds, seconds, self._seconds_a_call):
                break
        kept = slice(self.discarded, None)
        self.samples += taken.seconds[kept]
        self._waits += (taken.waits or [0.0] * len(taken.seconds))[kept]
        self._knows_waits &= taken.waits is not None
        self._rank_skews += self.client.worker.skews[kept]
        if taken.kernel_seconds:
            self._kernel_seconds.append(taken.kernel_seconds)
        if clocks:
            self._clocks += (clocks,)

    def timing(self, stored: int) -> Timing:
        """Returns the timing with the first `stored` samples.

        The later ones only looked for stalls, and count in the mean alone.
        """
        mean = stalls.mean_cost(self.samples, self._waits, self.calls)
        return Timing(
            self._method,
            self.samples[:stored],
            mean,
            self._knows_waits,
            rank_skews=self._rank_skews,
            clocks=self._clocks,
            kernel_seconds=medians_by_name(self._kernel_seconds),
        )

    def _take(self, calls: int, samples: int, is_warm_up: bool = True) -> Samples:
        taken: Samples = self.client.ask(TakeSamples(self.client.tag, calls, samples, is_warm_up))
        self._seconds_a_call = max(median(taken.seconds), self._device_seconds, 1e-9)
        return taken

    def _size_blocks(self) -> None:
        if self._method.in_blocks:
            self.calls = max(1, round(self._block_seconds / self._seconds_a_call))
