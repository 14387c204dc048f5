"""Hears where the parts of a program begin and end, and decides what to trace and when to pause.

The first repeats of each part are traced, and the later ones run freely under the wall clock. A
part that is being traced *holds* the trace, which keeps the parts inside it traced too.
"""

from _thread import get_ident
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import NamedTuple

from orchestrator.protocol.scripts import ScriptTurn
from orchestrator.worker.compat import uncompiled
from orchestrator.worker.in_place.lines import project_frames
from orchestrator.worker.in_place.series import Series
from orchestrator.worker.in_place.sites import MOST_SAMPLES, MOST_TRACED, Call, Site, Sites
from orchestrator.worker.in_place.timeline import Moment, Timeline

FEWEST_REPEATS = 3  # of a loop or a stretch that counts as repeating
_MOST_OPTIMIZERS = 64  # beyond this, a program has one for each parameter, and none marks its steps


class TracePlan(NamedTuple):
    """How many repeats of each part are traced, and how long a side runs before the other may."""

    traced_repeats: int
    traced_seconds: float  # for which quick repeats are traced beyond that number
    turn_seconds: float


# On the CPU a trace only names the operators, and the time comes from the other repeats.
ON_HOST = TracePlan(traced_repeats=3, traced_seconds=0.0, turn_seconds=0.01)
ON_DEVICE = TracePlan(traced_repeats=12, traced_seconds=0.1, turn_seconds=0.1)
_LONGER_INNER_TURN = 10  # a turn should end between two outer repeats, and not inside one
# Repeats of an inner loop, after which an outer part gives up being traced whole. A loop between
# two readings of a clock is the part that matters, and any other may be a model's.
_MOST_HELD_WHEN_TIMED = 64
_MOST_HELD = 4096


@dataclass(eq=False)
class Reading:
    """One reading of a clock by the program, or one recording of a CUDA event."""

    number: int
    moment: Moment
    site: Site
    frames: set[int]  # the ids of the project's frames that were running
    loops: list["Loop"] = field(default_factory=list)  # that those frames ran before the next one


@dataclass(eq=False)
class Loop:
    """One run of a repeating loop."""

    series: Series
    start: Moment
    is_timed: bool  # its frame has just read a clock
    end: Moment | None = None
    repeats: int = 0


@dataclass(eq=False)
class OpenRepeat:
    """A repeat of a loop or a range that has begun and not ended."""

    series: Series
    start: Moment
    holds_trace: bool


@dataclass(eq=False)
class Stretch:
    """The code between two readings. If that is one loop, its repeats are the samples."""

    whole: Series
    end_stack: tuple[Call, ...]
    rest: Series  # what lies outside its loop
    loop: Series | None = None
    latest: tuple[Reading, Reading] | None = None


class Observer:
    def __init__(
        self,
        timeline: Timeline,
        plan: TracePlan,
        begin: Callable[[], None],
        stop: Callable[[ScriptTurn], object],
    ) -> None:
        """`begin` is called before anything is observed. `stop` waits for this side's next turn."""
        self.timeline, self._plan, self._begin, self._stop = timeline, plan, begin, stop
        self.is_on = True
        self.test: str | None = None  # under pytest: the running test's id, or "" between tests
        self.stretches: dict[tuple[Site, Call], Stretch] = {}
        self.loops: dict[Site, Series] = {}
        self.outer_loops: dict[Series, list[Series]] = {}
        self.ranges: dict[tuple[str, Site], Series] = {}
        self.steps: dict[Site, Series] = {}
        self._sites = Sites()
        self._open: list[OpenRepeat] = []
        self._last_steps: dict[Site, Moment] = {}
        self._reading: Reading | None = None
        self._reading_holds = self._step_holds = False
        self._progress = self._stretches_at_turn = 0
        self._turn_began = timeline.stopwatch.seconds

    def turn_off(self) -> None:
        """Ends the observing for good, and reads what is left of the trace."""
        self.is_on = False
        self.timeline.close()

    def set_test(self, test: str, entries: list[str] | None = None) -> None:
        """Notes which test runs now, or "" for none. `entries` gains the shapes that it passes."""
        self.test = test
        self.timeline.lines.record_entries(entries)

    @uncompiled.hook
    def read_clock(self, frame: FrameType) -> Reading | None:
        """Notes that the program reads a clock. It returns None if this place is not followed."""
        if not self._is_listening(in_tests=True):
            return None
        with self.timeline.stopwatch:
            if not (site := self._site(frame)):
                return None
            should_trace = self._count_visit(site)
            # A first reading may be the only one, with the whole program after it.
            self._reading_holds = should_trace and site.visits > 1
            moment = self._moment(site, should_trace or self._is_trace_held())
            number = self._reading.number + 1 if self._reading else 0
            self._reading = Reading(number, moment, site, set(map(id, project_frames(frame))))
            return self._reading

    @uncompiled.hook
    def note_stretch(self, one: Reading, other: Reading) -> None:
        """Adds a repeat of a stretch, since the program has subtracted these two readings."""
        if one is other or not self._is_listening(in_tests=True):
            return
        with self.timeline.stopwatch:
            start, end = (one, other) if one.number < other.number else (other, one)
            if not (stretch := self.stretches.get(key := (start.site, end.site.stack[-1]))):
                stretch = Stretch(Series(start.site), end.site.stack, Series(start.site))
                self.stretches[key] = stretch
            latest, stretch.latest = stretch.latest, (start, end)
            if latest and latest[1].number >= end.number:
                return
            if latest and latest[0] is start:  # the time so far, which it asks for again and again
                start = latest[1]
            stretch.whole.add(self.timeline, (start.moment, end.moment))
            loops = [each for each in start.loops if each.repeats >= FEWEST_REPEATS]
            if len(loops) == 1 and loops[0].end and end.number == start.number + 1:
                stretch.loop = loops[0].series
                spans = (start.moment, loops[0].start), (loops[0].end, end.moment)
                stretch.rest.add(self.timeline, *spans)

    @uncompiled.hook
    def enter_loop(self, frame: FrameType) -> Loop | None:
        if not self._is_listening():
            return None
        with self.timeline.stopwatch:
            if not (site := self._site(frame)):
                return None
            if site not in self.loops:
                self.loops[site] = Series(site)
                self.outer_loops[self.loops[site]] = [each.series for each in self._open]
            site.entries += 1
            reading = self._reading
            is_timed = bool(reading and id(frame) in reading.frames)
            start = self.timeline.moment(cuts=site.entries <= MOST_TRACED)
            loop = Loop(self.loops[site], start, is_timed)
            if reading and is_timed and len(reading.loops) < 2 and _have_ended(reading.loops):
                reading.loops.append(loop)
            return loop

    @uncompiled.hook
    def begin_repeat(self, loop: Loop) -> OpenRepeat | None:
        """Opens a repeat of the loop, or returns None once it has given all its samples."""
        site = loop.series.site
        if not self._is_listening():
            return None
        with self.timeline.stopwatch:
            loop.repeats += 1
            if loop.repeats > (_MOST_HELD_WHEN_TIMED if loop.is_timed else _MOST_HELD):
                self._release_trace(with_step=False)
            opened = self._open_part(loop.series)
            # A longer loop is still followed while it is traced, so that it can end the trace.
            if site.visits > MOST_SAMPLES and not self.timeline.is_tracing:
                self._open.remove(opened)
                loop.repeats = max(loop.repeats, FEWEST_REPEATS)
                return None
            return opened

    @uncompiled.hook
    def end_part(self, opened: OpenRepeat, is_whole: bool = True) -> None:
        """Closes a repeat. One that an error or a `break` has cut short gives no sample."""
        if get_ident() != self.timeline.thread:
            return
        with self.timeline.stopwatch:
            self._open.remove(opened)
            if is_whole and self._is_listening():
                end = self.timeline.moment(cuts=bool(opened.start.segment))
                opened.series.add(self.timeline, (opened.start, end))

    @uncompiled.hook
    def leave_loop(self, loop: Loop) -> None:
        if self._is_listening():
            with self.timeline.stopwatch:
                should_trace = loop.series.site.entries <= self._plan.traced_repeats
                resumes = True if should_trace and not self._open else None
                loop.end = self.timeline.moment(resumes, cuts=bool(loop.start.segment))

    @uncompiled.hook
    def begin_range(self, name: str, frame: FrameType) -> OpenRepeat | None:
        if not self._is_listening():
            return None
        with self.timeline.stopwatch:
            if not (site := self._site(frame, f"range {name}")):
                return None
            if (name, site) not in self.ranges:
                self.ranges[name, site] = Series(site)
            return self._open_part(self.ranges[name, site])

    @uncompiled.hook
    def end_optimizer_step(self, name: str, frame: FrameType) -> None:
        """Adds a training step, which lasts from one step of an optimizer to its next."""
        if not self._is_listening():
            return
        with self.timeline.stopwatch:
            caller = next(project_frames(frame), frame)
            site = self._site(frame, f"{name} {id(caller.f_code)} {caller.f_lineno}")
            if not site or (site not in self.steps and len(self.steps) >= _MOST_OPTIMIZERS):
                return
            self._step_holds = self._count_visit(site)
            if not self._step_holds:
                self._release_trace(with_step=True)
            moment = self._moment(site, self._step_holds)
            if site in self.steps:
                self.steps[site].add(self.timeline, (self._last_steps[site], moment))
            elif self.steps:
                self.steps[site] = Series(site, is_warm=True)
            else:  # the first optimizer's series counts what the first step compiled
                self.steps[site] = Series(site, is_warm=True, totals=moment.totals)
            self._last_steps[site] = moment

    def take_turns(self, has_new_part: bool = False) -> None:
        """Lets the other side run, and waits for this side's next turn."""
        self._progress += 1
        has_new_part |= len(self.stretches) > self._stretches_at_turn
        self.timeline.begin_leaving_out()
        try:
            self._stop(ScriptTurn(self._progress, has_new_part))
        finally:
            self.timeline.end_leaving_out()
        self._turn_began = self.timeline.stopwatch.seconds
        self._stretches_at_turn = len(self.stretches)

    def _is_listening(self, in_tests: bool = False) -> bool:
        """Whether a hook should act now. Inside a test, only those that pass `in_tests` do."""
        if get_ident() != self.timeline.thread or self.timeline.pause_depth:
            return False
        if self.test is not None:
            return self.is_on and in_tests and bool(self.test)
        self._begin()
        return self.is_on

    def _site(self, frame: FrameType, name: str = "") -> Site | None:
        return self._sites.at(frame, self.timeline.stopwatch.seconds, self.test or "", name)

    def _count_visit(self, site: Site) -> bool:
        """Counts a visit to the site, and says whether the repeat that begins should be traced."""
        site.visits += 1
        is_recent = self.timeline.stopwatch.seconds < site.first_seconds + self._plan.traced_seconds
        return site.visits <= (MOST_TRACED if is_recent else self._plan.traced_repeats)

    def _open_part(self, series: Series) -> OpenRepeat:
        should_trace = self._count_visit(series.site)
        start = self._moment(series.site, should_trace or self._is_trace_held())
        self._open.append(opened := OpenRepeat(series, start, should_trace))
        return opened

    def _moment(self, site: Site, traces: bool) -> Moment:
        """Returns a new moment, and lets the other side run if this one's turn is over."""
        cuts = site.visits <= MOST_TRACED + 1
        if self.test:  # which is traced whole, and is one turn
            return self.timeline.moment(cuts=cuts)
        turn = self._plan.turn_seconds * (_LONGER_INNER_TURN if self._open else 1)
        moment = self.timeline.moment(traces, cuts)
        if site.visits <= MOST_SAMPLES and moment.seconds > self._turn_began + turn:
            self.take_turns()
        else:
            self._progress += 1
        return moment

    def _is_trace_held(self) -> bool:
        holds = self._reading_holds or self._step_holds or any(e.holds_trace for e in self._open)
        return holds and self.timeline.is_tracing

    def _release_trace(self, with_step: bool) -> None:
        self._reading_holds = False
        if with_step:
            self._step_holds = False
        for each in self._open:
            each.holds_trace = False


def _have_ended(loops: list[Loop]) -> bool:
    return all(each.end for each in loops)
