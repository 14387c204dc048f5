"""Tells the tensors that a call writes for its own use from those that it writes for its caller.

Each test spoils the tensor at some moment, and sees whether the call's other outputs suffer. That
asks nothing of the code that writes it, which may be torch, numpy, Triton or a C extension. The
tests take many calls, so they are only for a tensor that the two sides disagree on.
"""

import bisect
import contextlib
import functools
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

from orchestrator.protocol.outputs import Role
from orchestrator.worker import user_code, values
from orchestrator.worker.checks.against_base.repeatable_call import KeptOutput, RepeatableCall
from orchestrator.worker.compat import observed_operations

_RACE_SECONDS = 1.0  # of the calling thread's own time, in which a busy machine runs both often
# On one core the threads meet only if a switch falls between the write and the read. There are some
# 200 switches a second, and that stretch may be a hundredth of a trial.
_RACE_SECONDS_ON_ONE_CORE = 8.0
_RACE_ELEMENTS = 2**28  # that one fill writes, in 10 ms or so, which outlasts a turn on the core


def why_no_output(tensor: Any, inputs: Iterable[Any]) -> str | None:
    """Says why a tensor that a call writes beside its result is no output, if its type shows."""
    if not values.is_tensor(tensor):
        return None
    torch = sys.modules["torch"]
    is_codes = any(math.prod(each.shape) == tensor.numel() for each in inputs)  # one for each value
    if tensor.dim() == 1 and tensor.dtype in (torch.uint8, torch.int8) and not is_codes:
        return "it is a workspace of raw bytes"
    if tensor.requires_grad and type(tensor) is not torch.nn.Parameter:
        # As a fused loss does, which keeps the gradient in the logits.
        return "it is an input of autograd's that the call overwrites"
    return None


class Trials:
    """The tests of one written tensor.

    `differ` says whether a call's other outputs are not as they were at first.
    """

    def __init__(
        self, call: RepeatableCall, name: str, differ: Callable[[dict[str, KeptOutput]], bool]
    ) -> None:
        self._call, self._name, self._differ = call, name, differ

    def role(self, may_race: bool) -> Role:
        """Returns the role that the first decisive test shows. docs/gates.md has the table."""
        tensor = self._call.current(self._name)
        if tensor is not self._call.held.writable.get(self._name):  # the call makes it anew
            is_own = not values.overlaps(tensor, list(self._call.held.writable.values()))
            return "scratch" if is_own and self._is_read_after_last_write() else "output"
        if self._matters(self._starting_as_it_ended(1)):
            return "state"
        if values.is_inexact(tensor) and self._matters(self._starting_as_it_ended(0.5)):
            return "output"  # as a cache is, of which the call writes one slot and reads the rest
        if self._is_read_after_last_write():
            return "scratch"
        if self._matters(_at_each_step(lambda _: values.fill(tensor, 0))):
            return "output"  # it is read only on the way to its last values
        return "scratch" if may_race and self._is_read_within_a_step(tensor) else "output"

    def _matters(self, interference: contextlib.AbstractContextManager[Any]) -> bool:
        """Whether this interference with the call changes its other outputs, or makes it raise."""
        try:
            return self._differ(self._call.again(interference=interference))
        except Exception:  # the call has read values that it refuses
            return True

    @contextlib.contextmanager
    def _starting_as_it_ended(self, factor: float) -> Iterator[None]:
        ended = self._call.after_first_call(self._name)
        values.assign(self._call.current(self._name), ended if factor == 1 else _half(ended))
        yield

    def _is_read_after_last_write(self) -> bool:
        steps: list[int] = []
        self._call.again(interference=_at_each_step(steps.append))
        step = bisect.bisect_left(steps, True, key=self._stays_spoilt_from)
        if step == len(steps):
            return False
        return self._matters(self._spoilt_at(step)) or self._is_passed_on_after(step, len(steps))

    def _is_passed_on_after(self, step: int, steps: int) -> bool:
        """Whether torch or Triton is given the tensor after this step of the call.

        A read may leave no trace in the outputs, as that of the maximum which a softmax subtracts.
        """
        if not values.is_tensor(self._call.current(self._name)):
            return False
        reads_so_far: list[int] = []
        # An operator may refuse to be observed.
        with contextlib.suppress(Exception), observed_operations.reads() as addresses:
            for _ in range(2):  # the first observed operator imports modules, which adds steps
                self._call.rewind()
                reads_so_far.clear()
                with _at_each_step(lambda _: reads_so_far.append(len(addresses))):
                    self._call.only_call()
            later = addresses[reads_so_far[step] :] if len(reads_so_far) == steps else []
            return values.address(self._call.current(self._name)) in later
        return False

    def _stays_spoilt_from(self, step: int) -> bool:
        """Whether the call no longer writes the tensor after this step."""
        with contextlib.suppress(Exception):
            self._call.again(interference=self._spoilt_at(step))
        return bool((self._call.current(self._name) == 1).all())

    def _spoilt_at(self, step: int) -> contextlib.AbstractContextManager[None]:
        """Returns a context that fills the tensor with ones at this step of the call.

        An update such as `out /= total` would leave zeros as they are.
        """

        def spoil(now: int) -> None:
            if now == step:
                values.fill(self._call.current(self._name), 1)

        return _at_each_step(spoil)

    def _is_read_within_a_step(self, tensor: Any) -> bool:
        """Whether clearing the tensor from another thread, all through the call, matters.

        One kernel may both write and read it, with no Python step in between.
        """
        cores = self._call.runtime.other_cores()
        is_parallel = cores or getattr(tensor, "is_cuda", False)
        end = time.thread_time() + (_RACE_SECONDS if is_parallel else _RACE_SECONDS_ON_ONE_CORE)
        with _zeroed_all_the_while(tensor, cores):
            while time.thread_time() < end:
                with self._call.dying_if_stuck():
                    if self._matters(_ahead_of_other_streams(tensor)):
                        return True
        return False


@contextlib.contextmanager
def _at_each_step(act: Callable[[int], object]) -> Iterator[None]:
    """Calls `act` with a count, before each instruction of the user's Python code."""
    count = 0

    def trace(frame: FrameType, event: str, _argument: Any) -> Any:
        nonlocal count
        if event == "call" and not user_code.is_users(frame.f_code.co_filename):
            return None
        frame.f_trace_opcodes = True
        act(count)
        count += 1
        return trace

    earlier = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # or Python 3.12 reports no instruction
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(earlier)


@contextlib.contextmanager
def _ahead_of_other_streams(value: Any) -> Iterator[None]:
    """Has a GPU start the kernels inside amid a long fill, where they would queue behind it."""
    if not getattr(value, "is_cuda", False):
        yield
        return
    cuda = sys.modules["torch"].cuda
    usual, urgent = cuda.current_stream(), _urgent_stream()
    urgent.wait_stream(usual)
    with urgent:
        yield
    usual.wait_stream(urgent)


@functools.cache  # each stream keeps memory of its own
def _urgent_stream() -> Any:
    return sys.modules["torch"].cuda.Stream(priority=-1)


@contextlib.contextmanager
def _zeroed_all_the_while(value: Any, cores: set[int]) -> Iterator[None]:
    """Keeps filling a tensor with zeros from another thread, on these cores if there are any.

    Each fill is long and runs without the GIL, which an extension may hold throughout.
    """
    size = value.nbytes // value.itemsize
    shape = (max(_RACE_ELEMENTS // size, 1), *value.shape)
    stream = None
    if values.is_tensor(value):
        repeated = value.data.expand(shape)
        stream = sys.modules["torch"].cuda.Stream(value.device) if value.is_cuda else None
    else:
        tricks = sys.modules["numpy"].lib.stride_tricks
        repeated = tricks.as_strided(value, shape, (0, *value.strides))
    is_over = threading.Event()

    def spoil() -> None:
        if cores:  # or a busy machine may keep both threads on one
            os.sched_setaffinity(0, cores)
        with stream or contextlib.nullcontext():
            while not is_over.is_set():
                values.fill(repeated, 0)
                if stream:
                    stream.synchronize()

    thread = threading.Thread(target=spoil)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def _half(value: Any) -> Any:
    """Halves the values, which keeps the zeros and infinities that pad them.

    float8 is widened first, since it has no arithmetic of its own.
    """
    return (value.float() if value.itemsize == 1 else value) / 2
