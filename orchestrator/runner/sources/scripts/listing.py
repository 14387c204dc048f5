"""What each side's script has been seen to do: its calls of a timer, and how it ended."""

import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from orchestrator.protocol.replies import Reach
from orchestrator.protocol.scripts import ScriptCall, ScriptEnded
from orchestrator.runner.events import Failure
from orchestrator.runner.side import Side

THE_END = sys.maxsize  # a position in a listing that lies past every call

_NO_TIMER = "the script timed nothing: it made no call of a known timer, such as Triton's do_bench"
_NO_WORK = (
    "{}, and did no tensor work that could be timed in place. Check that these arguments make it "
    "run torch operations in its own process, or put a clock or do_bench around the call to time. "
    "In a test, only the work of the project's own code counts"
)


@dataclass
class Listing:
    """One side's calls in order, as the first run that reached them made them."""

    calls: dict[str, ScriptCall] = field(default_factory=dict)  # by row id
    end: ScriptEnded | None = None
    reach: Reach | None = None  # all that it ran between its calls, if that is recorded
    failure: Failure | None = None  # that kept it from its end
    # What it was told about the GPU's memory. Later runs are told the same.
    memory_answers: dict[str, Any] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        return bool(self.end or self.failure)

    @property
    def has_rows_in_place(self) -> bool:
        """Whether the script ended, and had work that could be timed in place."""
        return bool(self.end and self.end.program and self.end.program.has_rows)

    def add_call(self, call: ScriptCall) -> None:
        if not self.is_complete:
            self.calls.setdefault(call.row_id, call)

    def add_memory_answers(self, answers: dict[str, Any]) -> None:
        """Records answers about the GPU's memory. The first answer to each question stands."""
        self.memory_answers = answers | self.memory_answers

    def note_end(self, end: ScriptEnded) -> None:
        """Records the script's end. A later run skips points, so it adds only what it caught."""
        self.end = self.end._replace(caught=end.caught) if self.end else end

    def note_reach(self, reach: Reach) -> None:
        self.reach = reach

    def fail(self, failure: Failure) -> None:
        """Records why the script broke. The first failure stands."""
        self.failure = self.failure or failure

    def cut_to(self, count: int) -> None:
        """Forgets all but the first `count` calls, so that the next run lists the rest anew."""
        self.calls, self.end, self.failure = dict([*self.calls.items()][:count]), None, None

    def has_timed_something(self, end: ScriptEnded) -> bool:
        """Whether a run that has come to `end` called a timer, or can be timed in place."""
        if self.calls or end.passed_over:
            return True
        if not end.program or end.timed_in_children:
            return False
        # A later run may trace nothing, so then the first run's finding stands.
        return end.program.has_rows or bool(self.end)

    def settled_points(self, settled: Collection[str]) -> frozenset[str]:
        """Returns the families of perf_report's points whose calls are all among `settled`."""
        calls = [*self.calls.values()]
        unsettled = {self.calls[name].family for name in self.calls.keys() - set(settled)}
        if calls and not self.end:  # the last point may have more calls to come
            unsettled.add(calls[-1].family)
        return frozenset(call.family for call in calls if call.line_param) - unsettled


class Listings(dict[Side, Listing]):
    """Each side's listing, with BASE's first."""

    def __init__(self, sides: list[Side]) -> None:
        super().__init__({side: Listing() for side in sides})
        self._kept_calls = 0

    @property
    def has_timers(self) -> bool:
        """Whether any side has called a timer, even in a call that was not selected."""
        return any(each.calls or (each.end and each.end.passed_over) for each in self.values())

    @property
    def has_rows_in_place(self) -> bool:
        return any(each.has_rows_in_place for each in self.values())

    @property
    def is_in_place(self) -> bool:
        """Whether the script's rows are parts of it that are timed in place."""
        unbroken = (each for each in self.values() if not each.failure)
        return not self.has_timers and any(each.has_rows_in_place for each in unbroken)

    @property
    def failures(self) -> dict[Side, Failure]:
        return {side: each.failure for side, each in self.items() if each.failure}

    def keep_first(self, count: int) -> None:
        """Protects the first `count` calls, which have become rows, from being listed anew."""
        self._kept_calls = count

    def list_anew(self, *sides: Side) -> None:
        """Forgets what these sides did after the calls that are kept."""
        if self._kept_calls < THE_END:
            for side in sides:
                self[side].cut_to(self._kept_calls)

    def forget_memory_answers(self) -> None:
        """Lets the next runs ask about memory afresh, unless a kept call rests on the answers."""
        if not self._kept_calls:
            for listing in self.values():
                listing.memory_answers.clear()

    def refuse_sides_without_timers(self) -> None:
        """Fails a side that calls no timer where another does, since no row could be compared."""
        if not self.has_timers:
            return
        for listing in self.values():
            if (end := listing.end) and not (listing.calls or end.passed_over):
                listing.fail(Failure(why_nothing_was_timed(end._replace(program=None))))


def why_nothing_was_timed(end: ScriptEnded) -> str:
    """Returns the message for a script that came to its end with no row."""
    if end.timed_in_children:
        return f"the script timed nothing itself. {advice_on_children(end)}"
    cause = _NO_WORK.format(_NO_TIMER) if end.program else _NO_TIMER
    return f"{cause}. It exited at {end.place}" if end.place else cause


def advice_on_children(end: ScriptEnded) -> str:
    """Returns the message for a script whose child processes call a timer."""
    places = ", ".join(end.timed_in_children[:3])
    return (
        f"It calls a timer in a child process, at {places}, and such a call cannot be a row. "
        "Give --script the child's own command."
    )
