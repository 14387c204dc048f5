"""Shows a run's events on standard error: one live line on a terminal, and plain lines in a log."""

import os
import sys
import time
from typing import TYPE_CHECKING

from orchestrator.report import failures
from orchestrator.report.verdicts import wording
from orchestrator.runner import events

if TYPE_CHECKING:
    from orchestrator.report.live_line import LiveLine


class Progress:
    """The listener that prints a run's events. Warnings and failures are always shown."""

    def __init__(self, shows_activity: bool = True) -> None:
        self._shows_activity = shows_activity
        self._is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._line: LiveLine | None = None
        self._start = self._planned_at = time.monotonic()
        self._begun = self._total = 0
        self._numbers: dict[str, int] = {}  # of the cases, in the order of their first visits
        self._errors: dict[tuple[str, ...], events.FailureSeen] = {}

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.wipe()

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Message(text):
                self._say(text)
            case events.FailureSeen():
                self._say(self._failure_message(event))
            case events.Activity(text):
                self._show(text)
            case events.VerdictReached(verdict):
                parts = wording.label(verdict), wording.what_moved(verdict), verdict.id
                text = wording.one_line("  ".join(filter(None, parts)))
                if self._is_live and self._shows_activity and wording.is_notable(verdict):
                    self._say(text)
                else:
                    self._show(text)
            case events.VisitsPlanned(visits):
                self._begun, self._total, self._planned_at = 0, visits, time.monotonic()
                self._numbers.clear()
            case events.VisitBegun(case_id, process):
                left = self._time_left()
                self._begun += 1
                self._show(f"{self._place(case_id, process)} {case_id} (process {process})", left)

    def _place(self, case_id: str, process: int) -> str:
        """Words how far the run has come, as "3/40".

        Beyond the plan it counts rows instead, since a script shows their number only by running.
        """
        number = self._numbers.setdefault(case_id, len(self._numbers) + 1)
        if self._begun <= self._total:
            return f"{self._begun}/{self._total}"
        return f"row {number}:" if process == 1 else f"row {number} of {len(self._numbers)}:"

    def forget_failures(self) -> None:
        """Forgets the failures that were shown, so that the next ones are shown in full again."""
        self._errors.clear()

    def _failure_message(self, seen: events.FailureSeen) -> str:
        """Gives a long error in full only once, since one mistake can break every row."""
        cause, traceback = seen.failure.cause, seen.failure.traceback
        # A cause of several lines quotes its source. A short one may come from anywhere, so it is
        # left out only for another size of the same measure, at the same place.
        error = (cause,) if "\n" in cause else (cause, traceback, seen.name.rpartition("/")[2])
        if cause and traceback and (first := self._errors.setdefault(error, seen)) is not seen:
            return failures.repetition(seen, first)
        return failures.message(seen)

    def _time_left(self) -> str:
        if not 0 < self._begun < self._total:
            return ""
        pace = (time.monotonic() - self._planned_at) / self._begun
        return f"{_minutes(pace * (self._total - self._begun))} left"

    def _show(self, activity: str, left: str = "") -> None:
        text = f"[{_minutes(time.monotonic() - self._start)}] {activity}"
        if self._shows_activity and self._is_live:
            from orchestrator.report.live_line import LiveLine

            self._line = self._line or LiveLine()
            self._line.show(text, left)
        elif self._shows_activity:
            print(text, file=sys.stderr)

    def _say(self, text: str) -> None:
        self.wipe()
        print(text, file=sys.stderr)

    def wipe(self) -> None:
        if self._line:
            self._line.wipe()


def _minutes(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))
