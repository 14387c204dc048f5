"""pytest-benchmark's fixture, which returns the function's result and keeps times as `stats`."""

import functools
import math
from collections.abc import Callable
from typing import Any

from orchestrator.worker import clock
from orchestrator.worker.script_timers import timer_internals
from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.script_timers.stand_ins import summaries
from orchestrator.worker.script_timers.timer_call import TimerCall, with_arguments


def call(asked: TimerCall) -> Any:
    """Stands in for `benchmark(function, ...)`."""
    _, target, *arguments = asked.bound.args
    return _measure(asked, Timed(with_arguments(target, arguments, asked.bound.kwargs)), None, 1)


def pedantic(asked: TimerCall) -> Any:
    """Stands in for `benchmark.pedantic(...)`."""
    given = asked.given
    rounds, iterations = given["rounds"], given["iterations"]
    with_least = ((rounds, 1), (iterations, 1), (given["warmup_rounds"], 0))
    are_valid = all(isinstance(count, int) and count >= least for count, least in with_least)
    if not are_valid or (iterations > 1 and given["setup"]):
        return asked.run_real_timer()  # which says what is wrong
    if not (given["setup"] or given.get("teardown")):
        function = with_arguments(given["target"], given["args"], given["kwargs"])
        return _measure(asked, Timed(function), rounds, iterations)
    each_round = _Rounds(given)
    each_round.begin()
    result = _measure(asked, Timed(each_round.call, (each_round.begin,)), rounds, iterations)
    each_round.end()
    return result


class _Rounds:
    """Runs `setup` before each call and `teardown` after it, both off the clock."""

    def __init__(self, given: dict[str, Any]) -> None:
        self._target, self._setup = given["target"], given["setup"]
        self._teardown: Callable[..., Any] | None = given.get("teardown")
        self._arguments = tuple(given["args"]), given["kwargs"] or {}
        self._has_begun = False
        self.call: Any = functools.partial(self._target)

    def begin(self) -> None:
        self.end()
        made = self._setup and self._setup()
        if made and any(self._arguments):
            raise TypeError("Can't use `args` or `kwargs` if `setup` returns the arguments.")
        arguments, named = made or self._arguments
        # In place, since the row holds this object, and is named and checked through it.
        self.call.__setstate__((self._target, tuple(arguments), dict(named), None))
        self._has_begun = True

    def end(self) -> None:
        if self._has_begun and self._teardown:
            self._teardown(*self.call.args, **self.call.keywords)
        self._has_begun = False


def _measure(asked: TimerCall, timed: Timed, rounds: int | None, iterations: int) -> Any:
    """Makes a row, gives its samples to the fixture, and returns the result of one more call."""
    fixture = asked.bound.args[0]
    samples = asked.seconds(timed._replace(timer="wall", named=fixture.params))
    for step in timed.before_each:
        step()
    start = clock.perf_counter()
    result = timed.call()
    if math.isnan(samples[0]):  # the row was passed over, and the plugin's tables need a number
        samples = [clock.perf_counter() - start]
    if not fixture.disabled:
        stats = timer_internals.new_stats(fixture, iterations)
        for each in summaries.exactly(rounds, samples):
            stats.update(each * iterations)
    return result
