"""A timer of which we know only that it takes a callable, such as one in the `timers` setting.

Only the timer knows what it passes to the callable, and what form its answer has. So it runs twice.
The first run is cut short where it would first call the callable, which shows the row's arguments.
The second comes after the row is measured, and answers the script.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.worker import reachable, values
from orchestrator.worker.script_timers.dry_run import DryRun
from orchestrator.worker.script_timers.grad_modes import GradModes
from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.script_timers.stand_ins import options
from orchestrator.worker.script_timers.timer_call import TimerCall

_MOST_BYTES_KEPT = 2**31  # so that the copies leave a script that fills the card room to go on


def timer(call: TimerCall) -> Any:
    """Makes a row of the first callable among the arguments, and returns the real answer."""
    candidates = [*call.bound.args, *call.bound.kwargs.values()]
    if next(iter(call.parameters), "") in ("self", "cls"):
        del candidates[0]
    if (function := next(filter(callable, candidates), None)) is None:
        return call.run_real_timer()

    dry_run, modes = DryRun(call, function), GradModes.now()
    answer = dry_run.run()
    if dry_run.reached_another_timer:
        return call.run_as_wrapper()
    if not (first := dry_run.first_call):
        return answer

    def run_real_timer() -> Any:
        with modes.restored(), _tensors_kept(first.function):
            return call.run_real_timer()

    with first.modes.restored():
        # Its other options may mean anything, even if a known timer has one of the same name.
        timed = Timed(first.function, options.clearing_gradients(call))
        return call.real_answer(timed, run_real_timer)


@contextlib.contextmanager
def _tensors_kept(function: Callable[[], Any]) -> Iterator[None]:
    """Undoes what the real timer's calls write, since it may make more of them on one side."""
    kept, room = {}, _MOST_BYTES_KEPT
    for value in reachable.numeric(function).values():
        is_writable = all(value.stride()) if values.is_tensor(value) else value.flags.writeable
        if is_writable and value.nbytes <= room and id(value) not in kept:
            kept[id(value)], room = (value, values.snapshot(value)), room - value.nbytes
    yield
    for value, saved in kept.values():
        if value.shape == saved.shape:
            values.assign(value, saved)
