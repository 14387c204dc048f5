"""Finds the stretches that the project's code times by hand.

A reading remembers when it was taken, so that its subtraction from another shows which two belong
together, however the program has passed them around.
"""

import sys
import time
from collections.abc import Callable
from datetime import datetime
from types import FrameType
from typing import Any

from orchestrator.worker.compat import uncompiled
from orchestrator.worker.in_place import loops
from orchestrator.worker.in_place.lines import is_projects, project_frames
from orchestrator.worker.in_place.observer import Observer, Reading

_CLOCKS = ("perf_counter", "monotonic", "time", "process_time")
_READING = "_orchestrator_reading"


class _Remembering:
    observer: Observer
    reading: Reading
    plain: Any

    @uncompiled.hook
    def __sub__(self, other: Any) -> Any:
        if isinstance(other, _Remembering):
            self.observer.note_stretch(other.reading, self.reading)
            other = other.plain
        return self.plain - other

    def __reduce_ex__(self, _protocol: Any) -> Any:
        return type(self.plain), (self.plain,)


class _Number(_Remembering):
    """Stays a reading in another unit, and through `total -= clock(); total += clock()`."""

    is_negated = False

    @uncompiled.hook
    def __add__(self, other: Any) -> Any:
        if isinstance(other, _Number) and self.is_negated != other.is_negated:
            self.observer.note_stretch(other.reading, self.reading)
        return self.plain + (other.plain if isinstance(other, _Number) else other)

    def __rsub__(self, other: Any) -> Any:
        return self._with_value(other - self.plain, not self.is_negated)

    def __neg__(self) -> Any:
        return self._with_value(-self.plain, not self.is_negated)

    def __mul__(self, other: Any) -> Any:
        return self._with_value(self.plain * other, self.is_negated)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        return self._with_value(self.plain / other, self.is_negated)

    def _with_value(self, plain: Any, is_negated: bool) -> Any:
        value = _remembering(plain, self.observer, self.reading)
        if value is not plain:
            value.is_negated = is_negated
        return value


class _Float(_Number, float):
    pass


class _Integer(_Number, int):
    pass


class _Date(_Remembering, datetime):
    """What is worked out from one is a plain date."""

    def __new__(cls, *given: Any, **named: Any) -> Any:
        return datetime(*given, **named)

    def replace(self, *given: Any, **named: Any) -> Any:
        return self.plain.replace(*given, **named)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.plain.__reduce_ex__(protocol)


def _remembering(plain: Any, observer: Observer, reading: Reading) -> Any:
    value: Any
    if type(plain) is datetime:
        value = datetime.__new__(_Date, *plain.timetuple()[:6], plain.microsecond, plain.tzinfo)
    elif type(plain) in (float, int):
        value = _Float(plain) if type(plain) is float else _Integer(plain)
    else:
        return plain
    value.observer, value.reading, value.plain = observer, reading, plain
    return value


@uncompiled.hook
def remember_date(observer: Observer, plain: Any, frame: FrameType) -> Any:
    """For `datetime.now()`, whose class cannot be changed."""
    reading = observer.read_clock(frame)
    return _remembering(plain, observer, reading) if reading else plain


class _Clock:
    """Not a function, which would become a method where a class keeps it."""

    def __init__(self, real: Callable[[], Any], observer: Observer) -> None:
        self.__wrapped__, self._observer = real, observer
        self.__name__ = self.__qualname__ = real.__name__

    @uncompiled.hook
    def __call__(self) -> Any:
        frame = _projects_caller(sys._getframe().f_back, "<timeit-src>")
        # Some writers of JSON and YAML refuse a subclass of float.
        if not frame or loops.is_time_stamp(frame.f_code.co_filename, frame.f_lineno):
            return self.__wrapped__()
        if not (reading := self._observer.read_clock(frame)):
            return self.__wrapped__()
        return _remembering(self.__wrapped__(), self._observer, reading)

    def __reduce__(self) -> Any:
        return self.__name__


def watch_clocks(observer: Observer) -> Callable[[], None]:
    """Returns what puts the real ones back."""
    owners: list[tuple[Any, str]] = [(time, n + unit) for n in _CLOCKS for unit in ("", "_ns")]
    if "timeit" in sys.modules:
        owners.append((sys.modules["timeit"], "default_timer"))
    real = [getattr(*each) for each in owners]
    for (owner, name), function in zip(owners, real, strict=True):
        setattr(owner, name, replacement := _Clock(function, observer))
        replacement.__module__ = "time"  # for pickle

    def restore() -> None:
        for (owner, name), function in zip(owners, real, strict=True):
            setattr(owner, name, function)

    return restore


def make_events_watchable(torch: Any) -> Any:
    """Returns a subclass that has taken the place of `torch.Event`, whose methods are fixed."""
    real = torch.Event

    class LikeTheReal(type):
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

        def __subclasscheck__(cls, kind: type) -> bool:
            return issubclass(kind, real)

    torch.Event = LikeTheReal("Event", (real,), {"__module__": "torch"})
    return torch.Event


def watch_events(kind: Any, observer: Observer) -> None:
    real_record, real_elapsed_time = kind.record, kind.elapsed_time

    @uncompiled.hook
    def record(event: Any, *stream: Any, **named: Any) -> None:
        frame = _projects_caller(sys._getframe().f_back, "streams.py")
        setattr(event, _READING, frame and observer.read_clock(frame))
        real_record(event, *stream, **named)

    @uncompiled.hook
    def elapsed_time(event: Any, end_event: Any) -> Any:
        start, end = (getattr(each, _READING, None) for each in (event, end_event))
        if start and end:
            observer.note_stretch(start, end)
        return real_elapsed_time(event, end_event)

    kind.record, kind.elapsed_time = record, elapsed_time


def _projects_caller(frame: FrameType | None, go_between: str) -> FrameType | None:
    """`go_between` ends the name of a file that reads the clock on its caller's behalf."""
    if not frame or is_projects(frame.f_code.co_filename):
        return frame
    if not frame.f_code.co_filename.endswith(go_between):
        return None
    caller = frame.f_back
    while caller and caller.f_globals.get("__name__") == "timeit":
        caller = caller.f_back
    return caller if caller is next(project_frames(caller), None) else None
