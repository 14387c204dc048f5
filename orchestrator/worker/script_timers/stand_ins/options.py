"""The options that many timers share, by name, and that bear on how a row is timed."""

from collections.abc import Callable, Iterable
from typing import Any

from orchestrator.worker import devices
from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.script_timers.timer_call import TimerCall

# Functions that a timer calls before each timed call, off the clock, in the order that it does so.
_STEPS = ("reset", "barrier", "sync_multigpu_fn")
_FLUSH_FLAGS = ("flush_l2", "l2_flush", "cold_l2_cache")  # the first that is given decides


def timed(call: TimerCall, function: Callable[[], Any], is_warm: bool = False) -> Timed:
    """Returns how to time `function`, given the options of this call.

    `is_warm` says that this timer leaves the L2 cache warm, unless an option says otherwise.
    """
    given = call.given
    steps = [*clearing_gradients(call), *(given[n] for n in _STEPS if callable(given.get(n)))]
    flags = [given[name] for name in _FLUSH_FLAGS if given.get(name) is not None]
    if flags:
        is_warm = not flags[0]
    elif given.get("l2_flush_mode") == "off":
        is_warm = True
    if after_flush := _helions_steps_after_the_flush(given):
        # What these leave in the cache is the point of them, so nothing flushes it again.
        steps += after_flush if is_warm else [_flush, *after_flush]
        is_warm = True
    return Timed(function, tuple(steps), cache="warm" if is_warm else None)


def _helions_steps_after_the_flush(given: dict[str, Any]) -> list[Callable[[], object]]:
    if run := getattr(given.get("prelude"), "run", None):
        return [run]
    if callable(given.get("pre_timing")):
        return [given[name] for name in ("pre_timing", "reset") if callable(given.get(name))]
    return []


def clearing_gradients(call: TimerCall) -> tuple[Callable[[], object], ...]:
    """Returns the step that clears the gradients in `grad_to_none`, or no step if it is empty."""
    listed = call.given.get("grad_to_none")
    grad_to_none = tuple(listed) if isinstance(listed, Iterable) else ()

    def clear_gradients() -> None:
        for tensor in grad_to_none:
            tensor.grad = None

    return (clear_gradients,) if grad_to_none else ()


def _flush() -> None:
    if devices.current.is_in_use():
        devices.current.evict_cache()
