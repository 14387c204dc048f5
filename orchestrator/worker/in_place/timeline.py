"""A running program's own clock, and the work that it did between any two of its moments.

Each moment may cut the trace, so the work between two is the sum of some segments' tallies. The
trace is read and thrown away in pieces, which keeps memory flat however long the program runs.
"""

import sys
from _thread import get_ident
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from orchestrator.worker import clock, devices, no_gpu
from orchestrator.worker.compat import uncompiled
from orchestrator.worker.compilers.unsteady_work import COMPILATIONS, TUNINGS
from orchestrator.worker.in_place import profiling
from orchestrator.worker.in_place.attribution import MEMORY, Event, attribute
from orchestrator.worker.in_place.lines import LineTracer
from orchestrator.worker.in_place.tally import Line, Tally, joined
from orchestrator.worker.timers import cpu_waits

_LEAST_WAIT_SECONDS = 20e-6  # less is the jitter of reading it
_MOST_SEGMENTS = 20_000  # that are kept, for a script that reads its CUDA events much later


class Totals(NamedTuple):
    """Counts that only rise, so that the difference between two moments is a part's own."""

    compilations: int = 0
    tunings: int = 0
    unrun_launches: int = 0  # of Triton's kernels, with no GPU


class Moment(NamedTuple):
    """A point in the program's run."""

    number: int
    seconds: float
    segment: int | None  # that begins here, if the trace was cut
    # These rise by one whenever tracing starts or stops, so they are odd while it is on.
    epoch_before: int
    epoch_after: int
    totals: Totals

    @property
    def is_traced_after(self) -> bool:
        return bool(self.epoch_after % 2)


class Stopwatch:
    """The program's own clock. It stands still inside `with`, and while others hold the CPU."""

    def __init__(self, waits_for_device: bool) -> None:
        self.waits_for_device = waits_for_device  # before it stops
        self.depth = 0
        self.seconds = 0.0  # when it was last stopped
        self._waited, self._started = cpu_waits.so_far(has_one_core=True), clock.perf_counter()

    @uncompiled.hook
    def __enter__(self) -> None:
        if not self.depth:
            if self.waits_for_device:
                devices.synchronize()
            ran = clock.perf_counter() - self._started
            self.depth = 1
            waited = cpu_waits.so_far(has_one_core=True) - self._waited
            self.seconds += ran - waited if _LEAST_WAIT_SECONDS < waited < ran else ran
        else:
            self.depth += 1

    @uncompiled.hook
    def __exit__(self, *_: object) -> None:
        if self.depth == 1:
            self._waited = cpu_waits.so_far(has_one_core=True)
            self._started = clock.perf_counter()
        self.depth -= 1


class Timeline:
    """Starts, stops and reads the profiler, and hands out moments and the tallies between them."""

    def __init__(self, on_gpu: bool, lacks_cupti: bool) -> None:
        self.traces_device = on_gpu and not lacks_cupti
        self.thread = get_ident()  # the only one that is followed
        self.stopwatch, self.lines = Stopwatch(lacks_cupti), LineTracer(self._read_so_far)
        self._may_trace = False
        self.follows_lines = True  # whenever it traces
        self.whole = Tally()
        self._saw_device: set[bool] = set()  # whether each trace of a GPU in use had records of it
        self.knows_memory = True  # not if a profiler of the program's has left that out
        self.pause_depth = 0  # how many `begin_leaving_out` calls have not yet ended
        self._counts: Counter[str] = Counter()
        self._moments = self._epoch = self._segment = 0
        self._first_segment = 0  # of the trace that is running
        self._cuts: list[int] = []
        self._tallies: dict[int, Tally] = {}
        self._forgotten = -1  # the last segment whose tally is gone
        self._forward_lines: dict[int, Line] = {}
        self._tally_requests: list[tuple[Sequence[range], Callable[[Tally], None]]] = []
        self._program_is_profiling = False
        self._was_tracing = False  # when the program started its own profiler

    @property
    def is_tracing(self) -> bool:
        return bool(self._epoch % 2)

    @property
    def finds_cupti_denied(self) -> bool:
        """Whether CUPTI has never seen the GPU, as when it is denied."""
        return self._saw_device == {False}

    def allow_tracing(self) -> None:
        """Lets moments start the profiler. Call it once torch has been imported."""
        self._may_trace = True

    def moment(self, traces: bool | None = None, cuts: bool = True) -> Moment:
        """Returns the present moment. With `cuts`, a new segment begins at it.

        `traces` says whether what follows should be traced, and None leaves that as it is.
        """
        with self.stopwatch:
            return self._moment(traces, cuts)

    def _moment(self, traces: bool | None, cuts: bool) -> Moment:
        before = self._epoch
        if cuts:
            self._segment += 1
            if self.is_tracing:
                self._cuts.append(clock.time_ns())
        is_possible = self._may_trace and not self._program_is_profiling
        is_change = traces is not None and traces != self.is_tracing
        if is_change and is_possible and profiling.can_start_or_stop():
            if traces:
                self._start()
            else:
                self._stop()
        self._moments += 1
        totals = Totals(self._counts[COMPILATIONS], self._counts[TUNINGS], no_gpu.launches)
        segment = self._segment if cuts else None
        return Moment(self._moments, self.stopwatch.seconds, segment, before, self._epoch, totals)

    def tally(self, segments: Sequence[range], receive: Callable[[Tally], None]) -> None:
        """Calls `receive` with the sum of these segments, once their trace has been read."""
        self._tally_requests.append((segments, receive))
        if not self.is_tracing:
            self._deliver_tallies()

    @uncompiled.hook
    def begin_leaving_out(self, count: str = "") -> None:
        """Pauses the clock and the trace, and adds one to `count`. Such pauses may nest."""
        if get_ident() != self.thread:
            return
        self.stopwatch.__enter__()
        self.pause_depth += 1
        if self.pause_depth == 1:
            self._counts[count] += 1
            self.lines.stop()
            if profiling.is_running():
                profiling.record_operators(False)

    @uncompiled.hook
    def end_leaving_out(self) -> None:
        if get_ident() != self.thread or not self.pause_depth:
            return
        self.pause_depth -= 1
        if not self.pause_depth and self.is_tracing:
            profiling.record_operators(True)
            if self.follows_lines:
                self.lines.start()
        self.stopwatch.__exit__()

    def follow_lines(self, is_wanted: bool) -> None:
        """Turns the tracing of lines on or off. Work is left out while it is off."""
        self.follows_lines = is_wanted
        if is_wanted and self.is_tracing:
            self.lines.start()
        else:
            self.lines.stop()

    def close(self) -> None:
        """Stops for good. Every hook then takes its caller for another thread, and does nothing."""
        self.thread, self._may_trace = 0, False
        self.lines.stop()
        if profiling.is_running():
            self._stop()

    def leave_to_the_parent(self) -> None:
        """Stops in a forked child, such as a data loader's, without reading the trace."""
        self.thread, self._may_trace = 0, False
        self.lines.stop()
        if profiling.is_running():
            profiling.record_operators(False)

    def make_way_for_profilers(self, torch: Any) -> None:
        """Uses the records of the program's own profiler whenever it runs one."""

        def before() -> None:
            if self._may_trace and get_ident() == self.thread and not self._program_is_profiling:
                with self.stopwatch:
                    self._program_is_profiling, self._was_tracing = True, self.is_tracing
                    if self.is_tracing:
                        self._stop()

        def started(profile: Any) -> None:
            sees_the_work = profile.use_device == "cuda" if self.traces_device else profile.use_cpu
            if self._program_is_profiling and sees_the_work and not self.pause_depth:
                self.knows_memory &= profile.profile_memory
                self._begin_epoch()

        def ended(profile: Any) -> None:
            if not self._program_is_profiling:
                return
            with self.stopwatch:
                if self.is_tracing:
                    self.lines.stop()
                    self._read(list(profiling.events_of(profile)))
                    self._epoch += 1
                self._program_is_profiling = False
                if self._was_tracing and self._may_trace:
                    self._start()

        profiling.watch_other_profilers(torch, before, started, ended)

    def _start(self) -> None:
        # For a GPU, autograd has a thread of its own, where no line of a backward would be seen.
        sys.modules["torch"].autograd.set_multithreading_enabled(False)
        profiling.start(self.traces_device)
        self._begin_epoch()

    def _begin_epoch(self) -> None:
        self._epoch += 1
        self._first_segment = self._segment
        if self.follows_lines and not self.pause_depth:
            self.lines.start()

    def _stop(self) -> None:
        self.lines.stop()
        self._read_own()
        profiling.record_operators(True)
        self._epoch += 1

    def _read_so_far(self) -> bool:
        """Reads the trace and starts a new one, if that is safe now. It says whether it did."""
        if self.stopwatch.depth or not (profiling.is_running() and profiling.can_start_or_stop()):
            return False
        with self.stopwatch:
            self.lines.mark_left_out()
            self._read_own()
            profiling.start(self.traces_device)
        return True

    def _read_own(self) -> None:
        events = profiling.stop()
        if self.traces_device and devices.current.is_in_use():
            self._saw_device.add(any(each.on_device and each.name != MEMORY for each in events))
        self._read(events)

    def _read(self, events: list[Event]) -> None:
        marks, launches = self.lines.drain()
        found = attribute([*events, *launches], marks, self._cuts, self._forward_lines)
        for offset, tally in sorted(found.items()):
            self.whole.extend(tally)
            self._tallies.setdefault(self._first_segment + offset, Tally()).extend(tally)
        self._first_segment, self._cuts = self._segment, []
        self._deliver_tallies()
        for segment in list(self._tallies)[:-_MOST_SEGMENTS]:
            del self._tallies[segment]
            self._forgotten = segment

    def _deliver_tallies(self) -> None:
        for spans, receive in self._tally_requests:
            if all(span.start > self._forgotten for span in spans):
                known = (self._tallies.get(segment) for span in spans for segment in span)
                receive(joined(filter(None, known)))
        self._tally_requests.clear()
