"""Streams, events and graphs for work that runs on the CPU, and so is done when it returns."""

import contextlib
import time
from typing import Any


class Event:
    def __init__(self, *_: Any, **__: Any) -> None:
        self._seconds: float | None = None

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        """Returns the milliseconds from this event to the other."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        return (end_event._seconds - self._seconds) * 1e3

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        """There is nothing to wait for."""

    def wait(self, stream: Any = None) -> None:
        """There is nothing to wait for."""


class Stream(contextlib.nullcontext[Any]):
    cuda_stream = stream_id = device_index = priority = 0

    def __init__(self, *_: Any, **__: Any) -> None:
        import torch

        super().__init__(self)
        self.device = torch.device("cuda", 0)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def synchronize(self, *_: Any) -> None:
        """There is nothing to wait for."""

    wait_event = wait_stream = synchronize


class Graph:
    """A CUDA graph whose work is done once, as it is captured.

    Replays do nothing, so they are counted, and a call that makes one is not timed.
    """

    replays = 0

    def __init__(self, *_: Any, **__: Any) -> None:
        """There is nothing to make."""

    def replay(self) -> None:
        Graph.replays += 1

    capture_begin = capture_end = instantiate = pool = reset = __init__
