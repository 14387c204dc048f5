"""One call of a timer by the script, as its stand-in sees it."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from orchestrator.worker.script_timers.recipient import Recipient, Timed


class TimerCall:
    """Holds a call's arguments, and lets a stand-in make a row of it or run the real timer."""

    def __init__(
        self, recipient: Recipient, timer: Callable[..., Any], bound: inspect.BoundArguments
    ) -> None:
        self.timer, self.bound, self._recipient = timer, bound, recipient
        self.gave_a_row = False
        self.parameters = bound.signature.parameters
        # Every argument by name, with the defaults and with what `**kwargs` took.
        self.given: dict[str, Any] = {}
        for name, parameter in self.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                self.given |= bound.arguments.get(name, {})
            elif parameter.kind is not parameter.VAR_POSITIONAL:
                self.given[name] = bound.arguments.get(name, parameter.default)

    def seconds(self, timed: Timed) -> list[float]:
        """Makes a row, and returns its samples. A row that is not measured has a single NaN."""
        self.gave_a_row = True
        return self._recipient.samples_of(timed)

    def milliseconds(self, timed: Timed) -> list[float]:
        return [1e3 * each for each in self.seconds(timed)]

    def run_real_timer(self) -> Any:
        return self.timer(*self.bound.args, **self.bound.kwargs)

    def run_as_wrapper(self) -> Any:
        """Runs a timer that only wraps another one, whose call then makes the row."""
        self.gave_a_row = True
        return self.run_real_timer()

    def real_answer(self, timed: Timed, run: Callable[[], Any] | None = None) -> Any:
        """Makes a row, and then returns the answer of the real timer, or of `run` if given."""
        answers = []
        real_timer = run or self.run_real_timer
        self.seconds(timed._replace(real_timer=lambda: answers.append(real_timer())))
        return answers[0]


def with_arguments(
    function: Callable[..., Any], arguments: Sequence[Any] | None, named: Mapping[str, Any] | None
) -> Callable[[], Any]:
    if not (arguments or named):
        return function
    return functools.partial(function, *arguments or (), **named or {})
