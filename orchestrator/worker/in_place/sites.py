"""Tells the places in a program apart, and the points of a sweep that passes through them."""

import functools
import linecache
import re
from collections import Counter
from dataclasses import dataclass
from types import FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from orchestrator.worker.in_place import loops
from orchestrator.worker.in_place.lines import project_frames
from orchestrator.worker.scripts import naming

# Of one part, in one process. They bound the cost of observing a program that runs for long.
MOST_SAMPLES = 300
MOST_TRACED = 100
_MOST_POINTS = 1000  # at one place; more are hardly a sweep, and each would be traced
# A place whose point has all its samples is looked at only now and then, for a new point.
_VISITS_BEFORE_SKIPPING = 1000
_ONE_VISIT_IN = 50
_COUNTER = re.compile(
    r"(?i)i|it|idx|index|(\w+_)?(step|epoch|iter|iteration|trial|repeat|rep|run|warm_?up)s?(_\w+)?"
)
_ADDRESS = re.compile(r"0x[0-9a-f]{6}")  # which differs from run to run


class Call(NamedTuple):
    """One frame of a stack."""

    file: str
    line: int
    function: str


@dataclass(eq=False)
class Site:
    """A place in the program, reached by one stack at one point of its sweeps."""

    stack: tuple[Call, ...]  # the project's frames, the outermost first
    labels: dict[str, Any]
    callables: dict[str, str]  # short names of the functions that were passed in, by argument
    test: str
    first_seconds: float  # on the program's own clock, at its first visit
    visits: int = 0
    entries: int = 0  # how often a loop here has been started


class Sites:
    def __init__(self) -> None:
        self._known: dict[object, Site] = {}
        self._points: Counter[object] = Counter()
        self._idle_visits: Counter[object] = Counter()

    def at(self, frame: FrameType, seconds: float, test: str = "", name: str = "") -> Site | None:
        """Returns the site that this frame is at, or None if this visit is not followed.

        A site with a `name` goes by that and not by its stack, and only the script's own sweeps
        tell its points apart.
        """
        place = name or (id(frame.f_code), frame.f_lineno)
        idle = self._idle_visits[place]
        if idle > _VISITS_BEFORE_SKIPPING and idle % _ONE_VISIT_IN:
            self._idle_visits[place] += 1
            return None
        frames = list(project_frames(frame))
        stack = tuple(Call(f.f_code.co_filename, f.f_lineno, f.f_code.co_name) for f in frames)
        if name:
            frames = [each for each in frames if each.f_globals.get("__name__") == "__main__"]
        labels = _labels(frames)
        given = {} if name else _callables(frames)
        codes = [id(getattr(each, "__code__", type(each))) for each in given.values()]
        key = name or stack, test, repr(labels), *codes
        if not (site := self._known.get(key)) and self._points[place] < _MOST_POINTS:
            self._points[place] += 1
            names = {argument: naming.timed_function(each) for argument, each in given.items()}
            labels |= {argument: long or short for argument, (short, long) in names.items()}
            callables = {argument: short for argument, (short, _) in names.items()}
            site = self._known[key] = Site(stack[::-1], labels, callables, test, seconds)
        self._idle_visits[place] = 0 if site and site.visits <= MOST_SAMPLES else idle + 1
        return site


def _labels(frames: list[FrameType]) -> dict[str, Any]:
    """Returns the values of the sweeps around the innermost frame, without counters of repeats."""
    found = naming.loop_values(frames[0], loops.is_sweep) if frames else {}
    for frame in frames:
        for name in loops.batches_around(frame.f_code.co_filename, frame.f_lineno):
            if type(size := frame.f_locals.get(name)) is int:
                found[name] = size
    for frame in frames[1:]:
        for counter in _counters_passed_on(frame.f_code.co_filename, frame.f_lineno):
            value = frame.f_locals.get(counter)
            if type(value) is int:
                found = {n: v for n, v in found.items() if type(v) is not int or v != value}
    counters = [n for n, value in found.items() if type(value) is int and _COUNTER.fullmatch(n)]
    return {n: v for n, v in found.items() if n not in counters and not _ADDRESS.search(str(v))}


@functools.cache
def _counters_passed_on(file: str, line: int) -> set[str]:
    return loops.counters_around(file, line) & {*re.findall(r"\w+", linecache.getline(file, line))}


def _callables(frames: list[FrameType]) -> dict[str, Any]:
    """Returns the functions among these frames' arguments. A timing helper has a row for each."""
    found = {}
    for frame in reversed(frames):
        code, variables = frame.f_code, frame.f_locals
        for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            if type(variables.get(name)) in (FunctionType, MethodType, functools.partial):
                found[name] = variables[name]
    return found
