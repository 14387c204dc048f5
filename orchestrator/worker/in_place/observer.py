"""Is told where the parts of a program begin and end, and decides what to trace and when to stop.

The first repeats of each part are traced, and the later ones run freely under the wall clock. A
part that is being traced keeps the parts inside it traced too.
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
_MOST_OPTIMIZERS = 64


class Pace(NamedTuple):
    traced_repeats: int
    traced_seconds: float  # for which quick repeats are traced beyond that number
    turn_seconds: float


# On the CPU a trace only names the operators, and the time comes from the other repeats.
ON_HOST = Pace(3, 0.0, 0.01)
ON_DEVICE = Pace(12, 0.1, 0.1)
_LONGER_INNER_TURN = 10  # a turn should end between two outer repeats, and not inside one
# Repeats of an inner loop, after which an outer part gives up being traced whole. A loop between
# two readings of a clock is the part that matters, and any other may be a model's.
_MOST_HELD_WHEN_TIMED, _MOST_HELD = 64, 4096


@dataclass(eq=False)
class Reading:
    """Of a clock, or the recording of a CUDA event."""

    number: int
    moment: Moment
    site: Site
    frames: set[int]  # the ids of the project's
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
class Opened:
    series: Series
    start: Moment
    holds_trace: bool


@dataclass(eq=False)
class Stretch:
    whole: Series
    end_stack: tuple[Call, ...]
    rest: Series  # what lies outside its loop
    loop: Series | None = None
    latest: tuple[Reading, Reading] | None = None


class Observer:
    def __init__(
        self,
        timeline: Timeline,
        pace: Pace,
        begin: Callable[[], None],
        stop: Callable[[ScriptTurn], object],
    ) -> None:
        """`begin` is called before anything is observed. `stop` waits for this side's next turn."""
        self.timeline, self._pace, self._begin, self._stop = timeline, pace, begin, stop
        self.is_on = True
        self.test: str | None = None  # under pytest: the id of the one that runs, or ""
        self.stretches: dict[tuple[Site, Call], Stretch] = {}
        self.loops: dict[Site, Series] = {}
        self.outer_loops: dict[Series, list[Series]] = {}
        self.ranges: dict[tuple[str, Site], Series] = {}
        self.steps: dict[Site, Series] = {}
        self._sites = Sites()
        self._open: list[Opened] = []
        self._last_steps: dict[Site, Moment] = {}
        self._reading: Reading | None = None
        self._reading_holds = self._step_holds = False
        self._progress = self._stretches_at_turn = 0
        self._turn_began = timeline.stopwatch.seconds

    @uncompiled.hook
    def read_clock(self, frame: FrameType) -> Reading | None:
        if not self._is_listening(in_tests=True):
            return None
        with self.timeline.stopwatch:
            if not (site := self._site(frame)):
                return None
            is_young = self._visit(site)
            # A first reading may be the only one, with the whole program after it.
            self._reading_holds = is_young and site.visits > 1
            moment = self._moment(site, is_young or self._is_held())
            number = self._reading.number + 1 if self._reading else 0
            self._reading = Reading(number, moment, site, set(map(id, project_frames(frame))))
            return self._reading

    @uncompiled.hook
    def note_stretch(self, one: Reading, other: Reading) -> None:
        """The program has worked out the time between these two."""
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
    def begin_repeat(self, loop: Loop) -> Opened | None:
        """None once the loop has given all its samples."""
        site = loop.series.site
        if not self._is_listening():
            return None
        with self.timeline.stopwatch:
            loop.repeats += 1
            if loop.repeats > (_MOST_HELD_WHEN_TIMED if loop.is_timed else _MOST_HELD):
                self._release(with_step=False)
            opened = self._open_part(loop.series)
            # A longer loop is still followed while it is traced, so that it can end the trace.
            if site.visits > MOST_SAMPLES and not self.timeline.is_tracing:
                self._open.remove(opened)
                loop.repeats = max(loop.repeats, FEWEST_REPEATS)
                return None
            return opened

    @uncompiled.hook
    def end_part(self, opened: Opened, is_whole: bool = True) -> None:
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
                is_young = loop.series.site.entries <= self._pace.traced_repeats
                resumes = True if is_young and not self._open else None
                loop.end = self.timeline.moment(resumes, cuts=bool(loop.start.segment))

    @uncompiled.hook
    def begin_range(self, name: str, frame: FrameType) -> Opened | None:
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
        """A training step lasts from one step of an optimizer to its next."""
        if not self._is_listening():
            return
        with self.timeline.stopwatch:
            caller = next(project_frames(frame), frame)
            site = self._site(frame, f"{name} {id(caller.f_code)} {caller.f_lineno}")
            if not site or (site not in self.steps and len(self.steps) >= _MOST_OPTIMIZERS):
                return
            self._step_holds = self._visit(site)
            if not self._step_holds:
                self._release(with_step=True)
            moment = self._moment(site, self._step_holds)
            if site in self.steps:
                self.steps[site].add(self.timeline, (self._last_steps[site], moment))
            else:
                self.steps[site] = Series(site, is_warm=True)
                if len(self.steps) == 1:  # what the first step compiled
                    self.steps[site].totals = moment.totals
            self._last_steps[site] = moment

    def take_turns(self, has_new_part: bool = False) -> None:
        """Lets the other side run."""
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
        if get_ident() != self.timeline.thread or self.timeline.omissions:
            return False
        if self.test is not None:
            return self.is_on and in_tests and bool(self.test)
        self._begin()
        return self.is_on

    def _site(self, frame: FrameType, name: str = "") -> Site | None:
        return self._sites.at(frame, self.timeline.stopwatch.seconds, self.test or "", name)

    def _visit(self, site: Site) -> bool:
        """Says whether the repeat that begins here is one of those to trace."""
        site.visits += 1
        is_recent = self.timeline.stopwatch.seconds < site.first_seconds + self._pace.traced_seconds
        return site.visits <= (MOST_TRACED if is_recent else self._pace.traced_repeats)

    def _open_part(self, series: Series) -> Opened:
        is_young = self._visit(series.site)
        start = self._moment(series.site, is_young or self._is_held())
        self._open.append(opened := Opened(series, start, is_young))
        return opened

    def _moment(self, site: Site, traces: bool) -> Moment:
        cuts = site.visits <= MOST_TRACED + 1
        if self.test:  # which is traced whole, and is one turn
            return self.timeline.moment(cuts=cuts)
        turn = self._pace.turn_seconds * (_LONGER_INNER_TURN if self._open else 1)
        moment = self.timeline.moment(traces, cuts)
        if site.visits <= MOST_SAMPLES and moment.seconds > self._turn_began + turn:
            self.take_turns()
        else:
            self._progress += 1
        return moment

    def _is_held(self) -> bool:
        holds = self._reading_holds or self._step_holds or any(e.holds_trace for e in self._open)
        return holds and self.timeline.is_tracing

    def _release(self, with_step: bool) -> None:
        self._reading_holds = False
        self._step_holds &= not with_step
        for each in self._open:
            each.holds_trace = False


def _have_ended(loops: list[Loop]) -> bool:
    return all(each.end for each in loops)
