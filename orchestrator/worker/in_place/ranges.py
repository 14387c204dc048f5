"""Finds the ranges that the project's code marks, and the steps of torch's optimizers."""

import contextlib
import functools
import re
import sys
from _thread import get_ident
from types import FrameType
from typing import Any

from orchestrator.worker.compat import uncompiled
from orchestrator.worker.in_place import profiling
from orchestrator.worker.in_place.observer import Observer, OpenRepeat
from orchestrator.worker.user_code import is_projects

_OPTIMIZER_STEP = "Optimizer.step#"
_PROXY_FILES = ("/contextlib.py", "/torch/cuda/nvtx.py")  # they mark a range for their caller
_NUMBERED = re.compile(r"(?i)(step|iter|iteration|batch|epoch)[\W_]*\d+")  # "step 7" is a "step"


def watch_ranges(torch: Any, observer: Observer) -> None:
    _watch_record_function(torch.autograd.profiler.record_function, observer)
    profiling.replace_nvtx(torch, lambda real: _Nvtx(real, observer, bool(torch.version.cuda)))


def _watch_record_function(kind: Any, observer: Observer) -> None:
    enter, leave = kind.__enter__, kind.__exit__
    timeline = observer.timeline
    opened: list[OpenRepeat | None] = []
    optimizers: list[str] = []  # one may wrap another

    @functools.wraps(enter)
    @uncompiled.hook
    def enter_range(marker: Any) -> Any:
        if get_ident() != timeline.thread:
            return enter(marker)
        name = str(marker.name)
        if name.startswith(_OPTIMIZER_STEP):
            optimizers.append(name)
            timeline.lines.set_role("optimizer")
        opened.append(_begin(observer, name, sys._getframe().f_back))
        if not profiling.is_running() or timeline.pause_depth:
            return enter(marker)
        profiling.record_operators(False)  # or no trace could be read before the range has ended
        try:
            return enter(marker)
        finally:
            profiling.record_operators(True)

    @functools.wraps(leave)
    @uncompiled.hook
    def leave_range(marker: Any, *error: Any) -> Any:
        answer = leave(marker, *error)
        if get_ident() != timeline.thread or not opened:
            return answer
        if part := opened.pop():
            observer.end_part(part, is_whole=not any(error))
        if optimizers and str(marker.name).startswith(_OPTIMIZER_STEP):
            name = optimizers.pop()
            if not optimizers:
                timeline.lines.set_role("")
                observer.end_optimizer_step(name, sys._getframe(1))
        return answer

    kind.__enter__, kind.__exit__ = enter_range, leave_range


class _RangeStack:
    """The NVTX ranges that have been pushed and not yet popped."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self.opened: list[OpenRepeat | None] = []

    @uncompiled.hook
    def push(self, name: object, frame: FrameType | None) -> None:
        if get_ident() == self._observer.timeline.thread:
            self.opened.append(_begin(self._observer, str(name or "range"), frame))

    @uncompiled.hook
    def pop(self) -> None:
        is_followed = get_ident() == self._observer.timeline.thread and self.opened
        if is_followed and (part := self.opened.pop()):
            self._observer.end_part(part)


class _Nvtx:
    """Stands in for torch's binding of NVTX, which a build with no CUDA lacks."""

    def __init__(self, real: Any, observer: Observer, has_nvtx: bool) -> None:
        self._real, self._stack, self._has_nvtx = real, _RangeStack(observer), has_nvtx

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    @uncompiled.hook
    def rangePushA(self, name: str) -> Any:
        self._stack.push(name, sys._getframe().f_back)
        return self._real.rangePushA(name) if self._has_nvtx else len(self._stack.opened) - 1

    @uncompiled.hook
    def rangePop(self) -> Any:
        self._stack.pop()
        return self._real.rangePop() if self._has_nvtx else len(self._stack.opened)


def watch_nvtx_package(observer: Observer, nvtx: Any) -> None:
    """Replaces the ranges of NVIDIA's `nvtx` package. No tool is attached that needs real ones."""
    if not (observer.is_on and hasattr(nvtx, "annotate")):
        return
    stack = _RangeStack(observer)

    class annotate(contextlib.ContextDecorator):
        def __init__(self, message: str | None = None, *_: Any, **__: Any) -> None:
            self.message = message

        def __call__(self, function: Any) -> Any:
            self.message = self.message or function.__name__
            return super().__call__(function)

        def __enter__(self) -> "annotate":
            stack.push(self.message, sys._getframe().f_back)
            return self

        def __exit__(self, *_: object) -> None:
            stack.pop()

    def push_range(message: str | None = None, *_: Any, **__: Any) -> None:
        stack.push(message, sys._getframe().f_back)

    nvtx.annotate, nvtx.push_range = annotate, push_range
    nvtx.pop_range = lambda domain=None: stack.pop()


def _begin(observer: Observer, name: str, frame: FrameType | None) -> OpenRepeat | None:
    """Opens a repeat of this range, if it is the project's code that marks it."""
    marking = frame
    while marking and marking.f_code.co_filename.endswith(_PROXY_FILES):
        if marking.f_code.co_name == "inner":  # it decorates a function
            code = getattr(marking.f_locals.get("func"), "__code__", None)
            if not (code and is_projects(code.co_filename)):
                return None
            return observer.begin_range(_NUMBERED.sub(r"\1", name), marking)
        marking = marking.f_back
    if not (marking and is_projects(marking.f_code.co_filename)):
        return None
    return observer.begin_range(_NUMBERED.sub(r"\1", name), marking)
