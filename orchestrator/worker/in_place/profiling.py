"""Runs torch's profiler over a running program, which may start a profiler of its own."""

import functools
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from orchestrator.worker import clock, devices, no_gpu
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.compat.torch_internals import profiler_events, spin_gpu
from orchestrator.worker.in_place.attribution import MEMORY, Event
from orchestrator.worker.timers import waits

# The profiler drops records that a skewed device clock puts outside the trace.
_MARGIN_SECONDS = 0.002
# Under these, one of the profiler's events is open. To end it in a later trace would write to freed
# memory, and autograd would bring back the profiler that it started with.
_INSIDE_AN_EVENT = tuple(
    f"/torch/{each}"
    for each in (
        *("autograd/function.py", "autograd/graph.py", "_ops.py", "_library/"),
        *("_dynamo/", "_inductor/", "_functorch/", "jit/"),
    )
)

_own_profile: list[Any] = []  # the profile that is running, if it is the harness's


def can_start_or_stop() -> bool:
    """Whether the program is outside every event of the profiler's, and captures no graph."""
    frame: FrameType | None = sys._getframe()
    while frame:  # not a generator, each of whose steps the line tracer would see as a call
        if _is_inside_an_event(frame.f_code.co_filename):
            return False
        frame = frame.f_back
    cuda = sys.modules["torch"].cuda
    return not (devices.current.is_in_use() and cuda.is_current_stream_capturing())


@functools.cache
def _is_inside_an_event(file: str) -> bool:
    return any(part in file for part in _INSIDE_AN_EVENT)


def start(on_gpu: bool) -> None:
    profile = sys.modules["torch"].autograd.profiler.profile(
        use_device="cuda" if on_gpu else None,
        use_kineto=True,
        profile_memory=True,
        record_shapes=no_gpu.installed,
    )
    _own_profile.append(profile)
    profile.__enter__()
    if devices.current.is_in_use():
        clock.sleep(_MARGIN_SECONDS)
        spin_gpu(0)  # CUPTI can lose its first record after an idle spell


def stop() -> list[Event]:
    if devices.current.is_in_use():
        spin_gpu(0)
        devices.synchronize()
        clock.sleep(_MARGIN_SECONDS)
    _own_profile[0].__exit__(None, None, None)
    return list(events_of(_own_profile.pop()))


def events_of(profile: Any) -> Iterator[Event]:
    cpu = sys.modules["torch"].autograd.DeviceType.CPU
    for event in profiler_events(profile):
        name, start, on_device = event.name(), event.start_ns(), event.device_type() != cpu
        if name == MEMORY:
            yield Event(name, start, start, on_device, size=event.nbytes())
        elif not (on_device and (event.is_user_annotation() or waits.is_record(name))):
            numbers = event.correlation_id(), event.sequence_nr()
            arguments = f"{event.shapes()} {event.dtypes()}" if no_gpu.launches else ""
            yield Event(name, start, event.end_ns(), on_device, *numbers, arguments=arguments)


def record_operators(is_on: bool) -> None:
    """Turns the profiler's recording of torch's operators on or off, in this thread."""
    lookup(sys.modules["torch"], "_C._autograd._enable_record_function")(is_on)


def replace_nvtx(torch: Any, make: Callable[[Any], Any]) -> None:
    """Replaces the binding through which torch marks NVTX ranges with `make(binding)`."""
    torch.cuda.nvtx._nvtx = make(lookup(torch.cuda.nvtx, "_nvtx"))


def is_running() -> bool:
    return bool(_own_profile)


def watch_other_profilers(
    torch: Any,
    before: Callable[[], None],
    started: Callable[[Any], None],
    ended: Callable[[Any], None],
) -> None:
    """Calls back around each profiler of the program's, since only one can run at a time.

    `started` and `ended` are given that profiler.
    """
    kind = torch.autograd.profiler.profile
    prepare, begin, end = (lookup(kind, n) for n in ("_prepare_trace", "_start_trace", "__exit__"))

    def prepare_trace(profile: Any) -> None:
        if profile not in _own_profile:
            before()
        prepare(profile)

    def start_trace(profile: Any) -> None:
        begin(profile)
        if profile not in _own_profile:
            started(profile)

    def exit_profile(profile: Any, *error: Any) -> Any:
        answer = end(profile, *error)
        if profile not in _own_profile and profile.enabled:
            ended(profile)
        return answer

    kind._prepare_trace, kind._start_trace, kind.__exit__ = prepare_trace, start_trace, exit_profile
