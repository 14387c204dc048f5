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
    compilations: int = 0
    tunings: int = 0
    unrun_launches: int = 0  # of Triton's kernels, with no GPU


class Moment(NamedTuple):
    number: int
    seconds: float
    segment: int | None  # that begins here, if the trace was cut
    # These rise by one whenever tracing starts or stops, so they are odd while it is on.
    epoch_before: int
    epoch_after: int
    totals: Totals


class Stopwatch:
    """Stands still inside `with`, and while other programs hold the CPU."""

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
    def __init__(self, on_gpu: bool, lacks_cupti: bool) -> None:
        self.traces_device = on_gpu and not lacks_cupti
        self.thread = get_ident()  # the only one that is followed
        self.stopwatch, self.lines = Stopwatch(lacks_cupti), LineTracer(self._read_so_far)
        self.may_trace = False  # once torch is there, in a process that traces at all
        self.follows_lines = True  # whenever it traces
        self.whole = Tally()
        self._sights: set[bool] = set()  # whether each trace of a GPU in use had records of it
        self.knows_memory = True  # not if a profiler of the program's has left that out
        self.omissions = 0  # that have begun and not ended
        self._counts: Counter[str] = Counter()
        self._moments = self._epoch = self._segment = 0
        self._first_segment = 0  # of the trace that is running
        self._cuts: list[int] = []
        self._tallies: dict[int, Tally] = {}
        self._forgotten = -1  # the last segment whose tally is gone
        self._forward_lines: dict[int, Line] = {}
        self._awaited: list[tuple[Sequence[range], Callable[[Tally], None]]] = []
        self._is_lent = self._was_tracing = False  # to a profiler of the program's own

    @property
    def is_tracing(self) -> bool:
        return bool(self._epoch % 2)

    @property
    def is_blind(self) -> bool:
        """Whether CUPTI has never seen the GPU, as when it is denied."""
        return self._sights == {False}

    def moment(self, traces: bool | None = None, cuts: bool = True) -> Moment:
        """`traces` says whether what follows should be traced. None leaves that as it is."""
        with self.stopwatch:
            return self._moment(traces, cuts)

    def _moment(self, traces: bool | None, cuts: bool) -> Moment:
        before = self._epoch
        if cuts:
            self._segment += 1
            if self.is_tracing:
                self._cuts.append(clock.time_ns())
        is_possible = self.may_trace and not self._is_lent
        if traces == (not self.is_tracing) and is_possible and profiling.can_start_or_stop():
            self._start() if traces else self._stop()
        self._moments += 1
        totals = Totals(self._counts[COMPILATIONS], self._counts[TUNINGS], no_gpu.launches)
        segment = self._segment if cuts else None
        return Moment(self._moments, self.stopwatch.seconds, segment, before, self._epoch, totals)

    def tally(self, segments: Sequence[range], receive: Callable[[Tally], None]) -> None:
        """Hands their sum to `receive`, once the trace that holds them has been read."""
        self._awaited.append((segments, receive))
        if not self.is_tracing:
            self._hand_over()

    @uncompiled.hook
    def begin_leaving_out(self, count: str = "") -> None:
        if get_ident() != self.thread:
            return
        self.stopwatch.__enter__()
        self.omissions += 1
        if self.omissions == 1:
            self._counts[count] += 1
            self.lines.stop()
            if profiling.is_running():
                profiling.record_operators(False)

    @uncompiled.hook
    def end_leaving_out(self) -> None:
        if get_ident() != self.thread or not self.omissions:
            return
        self.omissions -= 1
        if not self.omissions and self.is_tracing:
            profiling.record_operators(True)
            if self.follows_lines:
                self.lines.start()
        self.stopwatch.__exit__()

    def follow_lines(self, is_wanted: bool) -> None:
        """Work is left out while they are not followed."""
        self.follows_lines = is_wanted
        if is_wanted and self.is_tracing:
            self.lines.start()
        else:
            self.lines.stop()

    def close(self) -> None:
        """Every hook then takes its caller for another thread, and does nothing."""
        self.thread, self.may_trace = 0, False
        self.lines.stop()
        if profiling.is_running():
            self._stop()

    def leave_to_the_parent(self) -> None:
        """In a forked child, such as a data loader's."""
        self.thread, self.may_trace = 0, False
        self.lines.stop()
        if profiling.is_running():
            profiling.record_operators(False)

    def make_way_for_profilers(self, torch: Any) -> None:
        """While the program runs one, its records serve in place of the harness's own."""

        def before() -> None:
            if self.may_trace and get_ident() == self.thread and not self._is_lent:
                with self.stopwatch:
                    self._is_lent, self._was_tracing = True, self.is_tracing
                    if self.is_tracing:
                        self._stop()

        def started(profile: Any) -> None:
            sees_the_work = profile.use_device == "cuda" if self.traces_device else profile.use_cpu
            if self._is_lent and sees_the_work and not self.omissions:
                self.knows_memory &= profile.profile_memory
                self._begin_epoch()

        def ended(profile: Any) -> None:
            if not self._is_lent:
                return
            with self.stopwatch:
                if self.is_tracing:
                    self.lines.stop()
                    self._read(list(profiling.events_of(profile)))
                    self._epoch += 1
                self._is_lent = False
                if self._was_tracing and self.may_trace:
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
        if self.follows_lines and not self.omissions:
            self.lines.start()

    def _stop(self) -> None:
        self.lines.stop()
        self._read_own()
        profiling.record_operators(True)
        self._epoch += 1

    def _read_so_far(self) -> bool:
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
            self._sights.add(any(each.on_device and each.name != MEMORY for each in events))
        self._read(events)

    def _read(self, events: list[Event]) -> None:
        marks, launches = self.lines.drain()
        found = attribute([*events, *launches], marks, self._cuts, self._forward_lines)
        for offset, tally in sorted(found.items()):
            self.whole.extend(tally)
            self._tallies.setdefault(self._first_segment + offset, Tally()).extend(tally)
        self._first_segment, self._cuts = self._segment, []
        self._hand_over()
        for segment in list(self._tallies)[:-_MOST_SEGMENTS]:
            del self._tallies[segment]
            self._forgotten = segment

    def _hand_over(self) -> None:
        for spans, receive in self._awaited:
            if all(span.start > self._forgotten for span in spans):
                known = (self._tallies.get(segment) for span in spans for segment in span)
                receive(joined(filter(None, known)))
        self._awaited.clear()
