"""Offers the loop each call of a timer in a script, while both sides have stopped in it.

The first pass finds the calls. As long as the sides make the same ones, each is measured as it
comes. From the first that differs, the rest are listed and paired, and the script is run again.
"""

from collections.abc import Iterator

from orchestrator.planning.scripts import Script
from orchestrator.planning.selection import Selection
from orchestrator.process.private_copy.spares import SpareCopies
from orchestrator.process.together import OutOfMemoryTogether
from orchestrator.process.worker import Worker, WorkerFailed
from orchestrator.protocol.cases import Case, Skipped, has_same_source
from orchestrator.protocol.replies import Reach
from orchestrator.protocol.requests import ListConfigs
from orchestrator.protocol.scripts import CaughtError, Recording, ScriptCall
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.client import Failed
from orchestrator.runner.context import RunContext
from orchestrator.runner.side import Side
from orchestrator.runner.sources.in_place.program import Program
from orchestrator.runner.sources.scripts import pairing, vanished
from orchestrator.runner.sources.scripts.cases import CaseMaker, ScriptRow
from orchestrator.runner.sources.scripts.driver import Driver
from orchestrator.runner.sources.scripts.listing import THE_END, advice_on_children
from orchestrator.runner.sources.source import CaseSource, Stage, Visit
from orchestrator.runner.workers.factory import WorkerKey

_NOT_MADE_AGAIN = "the script did not make this call again, so its calls differ from run to run"


class _Purpose:
    """Tells the driver where the processes of a stage must stop, and what the other calls took."""

    def __init__(self, rows: dict[tuple[Side, str], ScriptRow], stage: Stage | None) -> None:
        """Makes the purpose of a stage. With none, a process only shows what the script catches."""
        self._rows, self._stage = rows, stage
        self.is_traced = bool(stage and stage.is_traced)
        self.is_profiled = bool(stage and stage.is_profiled)
        self.tests: frozenset[str] | None = None
        self.records: Recording = "caught errors"
        if stage:
            self.records = "random draws" if stage.records_draws else None

    def must_stop_in(self, side: Side, row_id: str) -> bool:
        row = self._rows.get((side, row_id))
        return bool(row and self._stage and side in _due_sides(row, self._stage))

    def samples(self, side: Side, row_id: str) -> list[float] | None:
        """Returns the row's latest samples, which are its fastest config's if each is a row."""
        if not (row := self._rows.get((side, row_id))):
            return None
        measured = (m for each in row.case_runs for m in each.measurements(side))
        return min((m.timings[-1].samples for m in measured if m.timings), key=min, default=None)


class ScriptSource(CaseSource):
    has_standalone_cases = False

    def __init__(
        self,
        context: RunContext,
        script: Script,
        sides: list[Side],
        selection: Selection,
        spares: SpareCopies,
    ) -> None:
        self.script, self.group, self._context = script, script.group, context
        self.sides = [each for each in sides if script.exists_in(each.project.root)]
        self._new = sides[-1]
        if len(sides) > 1 and self.sides == [self._new]:
            context.say(
                f"warning: {sides[0].name} has no {script.words[0]}, so its rows are compared "
                "with nothing. --same-suite would lend it NEW's."
            )
        self._driver = Driver(context, script, self.sides, selection, spares)
        self._cases = CaseMaker(script, self.sides)
        self._rows: list[ScriptRow] = []
        self._by_call: dict[tuple[Side, str], ScriptRow] = {}
        self._program: Program | None = None  # if it calls no timer
        self._is_listed = not self.sides
        self._reported_breaks: set[Side] = set()

    @property
    def case_runs(self) -> list[CaseRun]:
        if self._program:
            return self._program.case_runs
        return [each for row in self._rows for each in row.case_runs]

    @property
    def is_broken(self) -> bool:
        return bool(self._reported_breaks)

    @property
    def passed_over(self) -> list[str]:
        """The ids of the calls that were not selected."""
        if self._program:
            return list(dict.fromkeys(self._program.passed_over))
        ends = filter(None, (each.end for each in self._driver.listings.values()))
        return list(dict.fromkeys(name for end in ends for name in end.passed_over))

    def reach_between_rows(self, side: Side) -> Reach | None:
        """Returns what the script ran outside its rows, if it came to its end and recorded that."""
        listing = self._driver.listings.get(side)
        return listing.reach if listing and listing.end and not listing.failure else None

    def visits(self, stage: Stage) -> Iterator[Visit]:
        while True:
            try:
                if not self._is_listed:
                    self._context.pool.retire_all()  # they would only hold memory
                    yield from self._discover(stage)
                if self._program and not stage.is_profiled:  # it has no call to make again
                    yield from self._program.visits(stage)
                    self._report_breaks()
                while any(_due_sides(row, stage) for row in self._rows):
                    for sides in self._driver.in_batches(self.sides):
                        for row in self._rows:
                            yield from self._offer(row, sides, stage)
                break
            except OutOfMemoryTogether as error:
                self._separate(error.memory)
        self.stop_workers()

    def worker(self, key: WorkerKey, case: Case) -> Worker:
        return self._driver.worker(key.side)

    def stop_workers(self) -> None:
        self._driver.stop(*self.sides)

    def recover_from(self, failed: Failed) -> None:
        """Stops the processes in which a gate failed.

        A call that merely raised has left its script able to go on to the next.
        """
        self._driver.discard_answers()
        if failed.failure.faults:
            self._driver.stop(*(each.side for each in failed.measurements))

    def separate_sides(self, case_run: CaseRun, memory: str) -> None:
        self._separate(memory)

    def close(self) -> None:
        self._driver.close()

    def _separate(self, memory: str) -> None:
        if not self._driver.scarce_memory:
            self._context.say(
                f"{self.script.text}: the sides do not fit in {memory} memory together, so they "
                "run one after the other"
            )
        self._driver.separate_sides(memory)
        for case_run in self.case_runs:
            case_run.separate_sides(self._driver.scarce_memory)

    def _discover(self, stage: Stage) -> Iterator[Visit]:
        """Lists every call, and yields visits as it goes while the sides make the same ones."""
        driver, purpose = self._driver, _Purpose(self._by_call, stage)
        while not driver.scarce_memory:
            calls = driver.advance_to(dict.fromkeys(self.sides, len(self._rows)), purpose)
            first, last = calls.get(self.sides[0]), calls.get(self.sides[-1])
            if not (first and last and pairing.is_same_call(first, last)):
                break
            row = self._add_row(calls)
            driver.listings.keep_first(len(self._rows))
            self._list_configs(row, self.sides)
            yield from self._offer(row, self.sides, stage)
        self._list_the_rest(purpose)
        if len(self.sides) == 2:
            base, new = driver.listings.values()
            if base.memory_answers != new.memory_answers and [*base.calls] != [*new.calls]:
                driver.list_with_bases_memory()
                self._list_the_rest(purpose)
        driver.listings.keep_first(THE_END)
        self._is_listed = True
        driver.listings.refuse_sides_without_timers()
        self._report_breaks()
        if driver.listings.is_in_place:
            self._program = Program(self._context, self.script, self, driver, self._new)
        self._pair_the_rest()
        self._note_ends()

    def _list_the_rest(self, purpose: _Purpose) -> None:
        """Runs each side to its end, only to see which calls it makes."""
        driver = self._driver
        while open_sides := [s for s in self.sides if not driver.listings[s].is_complete]:
            sides = driver.in_batches(open_sides)[0]
            driver.advance_to(dict.fromkeys(sides, THE_END), purpose)

    def _pair_the_rest(self) -> None:
        """Adds rows for the listed calls that have none yet."""
        rest = {
            side: [*each.calls.values()][len(self._rows) :]
            for side, each in self._driver.listings.items()
        }
        if len(self.sides) == 1:
            for call in rest[self.sides[0]]:
                self._add_row({self.sides[0]: call})
            return
        base, new = self.sides
        is_same = self.script.is_same_in(each.project.root for each in self.sides)
        pairs = pairing.pair(rest[base], rest[new], is_same)
        gone = {call.row_id: call for call in rest[base]}
        for call in rest[new]:
            partner = {base: gone.pop(pairs[call.row_id])} if call.row_id in pairs else {}
            self._add_row(partner | {new: call})
        self._add_gone([*gone.values()])

    def _add_gone(self, calls: list[ScriptCall]) -> None:
        """Adds a row for each call that only BASE makes, and fails those that NEW has lost."""
        base, new = self.sides
        if not calls:
            return
        caught = self._errors_caught_by_new()
        for call in calls:
            if (new, call.row_id) in self._by_call:  # NEW has given its number to another call
                call = call._replace(id=call.id.removesuffix("steady") + "only=base/steady")
            row = self._add_row({base: call})
            row.give_up()
            if caught is None:
                continue
            cases = {base: row.case_runs[0].cases[base], new: self._cases.case(new, call, base)}
            if failure := vanished.failure_of(call, caught, has_same_source(*cases.values())):
                row.replace_case_runs([self._cases.case_run(cases, row.calls)])
                failed = Failed(row.case_runs[0].measurements(new), failure, against=base)
                self._context.diagnostics.fail(failed, [])

    def _errors_caught_by_new(self) -> tuple[CaughtError, ...] | None:
        """Runs NEW's script again, and returns the exceptions that it catches.

        Returns None if a missing call proves nothing, because the script broke, or because a filter
        may have passed over the same call under another name.
        """
        base, new = (self._driver.listings[side] for side in self.sides)
        if not new.end or (base.end and not {*new.end.passed_over} <= {*base.end.passed_over}):
            return None
        self._driver.stop(*self.sides)
        self._driver.advance_to({self.sides[1]: THE_END}, _Purpose(self._by_call, None))
        return new.end.caught if new.end else None

    def _add_row(self, calls: dict[Side, ScriptCall]) -> ScriptRow:
        """Adds the row of one call. It fails on each side whose script broke before the call."""
        breaks = {s: each for s, each in self._driver.listings.failures.items() if s not in calls}
        case_run = self._cases.case_run(self._cases.cases(calls, breaks), calls)
        case_run.separate_sides(self._driver.scarce_memory)
        for side, failure in breaks.items():  # which is reported once, for the whole script
            for measurement in case_run.measurements(side):
                measurement.fail(failure)
        is_baseline = bool([*calls.values()][-1].tag)
        awaits_configs = self._context.conditions.autotune == "each" and not is_baseline
        row = ScriptRow(calls, [case_run], awaits_configs, is_measurable=self._new in calls)
        self._rows.append(row)
        self._by_call |= {(side, each.row_id): row for side, each in calls.items()}
        return row

    def _offer(self, row: ScriptRow, sides: list[Side], stage: Stage) -> Iterator[Visit]:
        """Takes these sides to a row's call, and yields visits until it is due no more.

        If the sides run apart, NEW leaves a row for later while BASE is due in it.
        """
        while (all_due := _due_sides(row, stage)) and all_due[0] in sides:
            due = [each for each in all_due if each in sides]
            targets = {side: row.calls[side].row_id for side in due}
            if len(self._driver.advance_to(targets, _Purpose(self._by_call, stage))) < len(due):
                return self._give_up(row)
            self._list_configs(row, due)
            for case_run in row.case_runs:
                if ready := [each for each in stage.due_sides(case_run) if each in due]:
                    yield Visit(case_run, ready)
                    break  # a failure may have ended a process
        return None

    def _give_up(self, row: ScriptRow) -> None:
        """Stops measuring a row whose call a later run of the script did not come to."""
        row.give_up()
        self._report_breaks()
        for measurement in (each for case_run in row.case_runs for each in case_run.due()):
            if not measurement.processes:
                measurement.skip_because(_NOT_MADE_AGAIN)

    def _list_configs(self, row: ScriptRow, sides: list[Side]) -> None:
        """Under --autotune each, replaces a row's case run with one for each config."""
        if not row.awaits_configs:
            return
        row.stop_awaiting_configs()
        listed = {}
        for side in sides:
            try:
                found = self._driver.worker(side).ask(ListConfigs(row.case_runs[0].cases[side]))
            except WorkerFailed:  # measuring it meets that again
                return
            listed[side] = [] if isinstance(found, Skipped) else found
        row.replace_case_runs(self._cases.by_config(row, listed))
        for case_run in row.case_runs:
            case_run.separate_sides(self._driver.scarce_memory)

    def _report_breaks(self) -> None:
        for side, failure in self._driver.listings.failures.items():
            if side not in self._reported_breaks:
                self._reported_breaks.add(side)
                self._context.diagnostics.report(side, self.script.text, failure)

    def _note_ends(self) -> None:
        """Adds perf_report's figures to the rows, and warns of timers in child processes."""
        ends = {side: each.end for side, each in self._driver.listings.items() if each.end}
        for side, end in ends.items():
            for name, value, label in end.reported:
                if row := self._by_call.get((side, name)):
                    for measurement in row.case_runs[0].measurements(side):
                        measurement.add_script_fields(reported={"value": value, "label": label})
        if with_children := [each for each in ends.values() if each.timed_in_children]:
            advice = advice_on_children(with_children[-1])
            self._context.say(f"warning: {self.script.text}: {advice}")


def _due_sides(row: ScriptRow, stage: Stage) -> list[Side]:
    due = {side for each in row.case_runs for side in stage.due_sides(each)}
    return [side for side in row.calls if side in due and row.is_measurable]
