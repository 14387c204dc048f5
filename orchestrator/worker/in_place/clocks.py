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
from orchestrator.worker.in_place.lines import project_frames
from orchestrator.worker.in_place.observer import Observer, Reading
from orchestrator.worker.user_code import is_projects

_CLOCKS = ("perf_counter", "monotonic", "time", "process_time")
_READING = "_orchestrator_reading"


class _Tracked:
    """A clock's value that tells the observer when another such value is subtracted from it."""

    observer: Observer
    reading: Reading
    plain: Any

    @uncompiled.hook
    def __sub__(self, other: Any) -> Any:
        if isinstance(other, _Tracked):
            self.observer.note_stretch(other.reading, self.reading)
            other = other.plain
        return self.plain - other

    def __reduce_ex__(self, _protocol: Any) -> Any:
        return type(self.plain), (self.plain,)


class _Number(_Tracked):
    """A tracked number. It stays one in another unit, and through `t -= clock(); t += clock()`."""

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
        value = _tracked(plain, self.observer, self.reading)
        if value is not plain:
            value.is_negated = is_negated
        return value


class _Float(_Number, float):
    pass


class _Integer(_Number, int):
    pass


class _Date(_Tracked, datetime):
    """A tracked `datetime`. Any date that is worked out from it is a plain one."""

    def __new__(cls, *given: Any, **named: Any) -> Any:
        return datetime(*given, **named)

    def replace(self, *given: Any, **named: Any) -> Any:
        return self.plain.replace(*given, **named)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.plain.__reduce_ex__(protocol)


def _tracked(plain: Any, observer: Observer, reading: Reading) -> Any:
    """Returns `plain` as a value that is tied to this reading, if it is a number or a date."""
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
def track_date(observer: Observer, plain: Any, frame: FrameType) -> Any:
    """Tracks the result of `datetime.now()`, which cannot be replaced as a clock can."""
    reading = observer.read_clock(frame)
    return _tracked(plain, observer, reading) if reading else plain


class _Clock:
    """Stands in for a clock. A function would become a method where a class keeps it."""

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
        return _tracked(self.__wrapped__(), self._observer, reading)

    def __reduce__(self) -> Any:
        return self.__name__


def watch_clocks(observer: Observer) -> Callable[[], None]:
    """Replaces the clocks of `time` and `timeit`, and returns a function that restores them."""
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
    """Replaces `torch.Event`, whose methods are fixed, with a subclass, and returns that."""
    real = torch.Event

    class AnyEvent(type):
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

        def __subclasscheck__(cls, kind: type) -> bool:
            return issubclass(kind, real)

    torch.Event = AnyEvent("Event", (real,), {"__module__": "torch"})
    return torch.Event


def watch_events(kind: Any, observer: Observer) -> None:
    """Makes `record` on this class of CUDA events a reading, and `elapsed_time` a stretch."""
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


def _projects_caller(frame: FrameType | None, proxy_file: str) -> FrameType | None:
    """Returns the project's frame that is reading a clock, or None if a library is.

    `proxy_file` ends the name of a file that reads the clock on its caller's behalf.
    """
    if not frame or is_projects(frame.f_code.co_filename):
        return frame
    if not frame.f_code.co_filename.endswith(proxy_file):
        return None
    caller = frame.f_back
    while caller and caller.f_globals.get("__name__") == "timeit":
        caller = caller.f_back
    return caller if caller is next(project_frames(caller), None) else None
