"""Offers the loop the rows of a script that calls no timer.

One run gives every row a process, and the run that showed there is no timer is the first. Later
runs leave out the tests whose rows are settled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from orchestrator.gates.base import Fault
from orchestrator.planning.scripts import Script
from orchestrator.protocol.cases import has_same_source
from orchestrator.protocol.programs import Kind, Part, Report
from orchestrator.protocol.replies import Broken
from orchestrator.protocol.row import Basis
from orchestrator.protocol.scripts import Recording
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.client import Failed
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Failure
from orchestrator.runner.side import Side
from orchestrator.runner.sources.in_place import choice, host_time, reach
from orchestrator.runner.sources.in_place.measure import InPlaceMeasure, Reading
from orchestrator.runner.sources.scripts.cases import CaseMaker
from orchestrator.runner.sources.scripts.driver import Driver
from orchestrator.runner.sources.scripts.listing import THE_END
from orchestrator.runner.sources.source import CaseSource, Stage, Visit

# Each pass is a whole run of the program, so a row that noise leaves unclear stops here.
_MOST_PASSES = 8
_TRACE_ATTEMPTS = 3  # runs whose traces lost a row's records, before that row fails
_FEWEST_UNTRACED = 2  # samples, for a row on the host to rest on those alone
_WHAT_IS_TIMED: dict[Kind, str] = {
    "stretch": "the stretches that it times by hand",
    "test": "its tests",
    "range": "the ranges that it marks",
    "step": "its repeating step",
    "program": "the whole program",
}
_NO_WORK = "it does no tensor work there"
_NOT_REPEATED = "CUPTI is denied or held by another tool, and the test does not pass a second time"
_EDITED_TEST = "the test was edited, and gives the project other inputs. --same-suite compares them"


@dataclass
class _Purpose:
    """Tells the driver that a run goes straight to its end. See `driver.Purpose`."""

    is_traced: bool
    tests: frozenset[str] | None
    records: Recording = None
    is_profiled: bool = False

    def must_stop_in(self, side: Side, row_id: str) -> bool:
        return False

    def samples(self, side: Side, row_id: str) -> None:
        return None


@dataclass(eq=False)
class _Row:
    case_run: CaseRun
    parts: dict[Side, Part]  # as the first run found them
    is_measurable: bool = True
    lost_traces: int = 0

    def note_lost_trace(self) -> None:
        self.lost_traces += 1

    def give_up(self) -> None:
        self.is_measurable = False


class Program:
    """The rows of a script that is timed in place, and the runs that measure them."""

    def __init__(
        self, context: RunContext, script: Script, source: CaseSource, driver: Driver, new: Side
    ) -> None:
        """Makes the rows from the first run.

        The driver must have taken every side to its end, or to where it broke.
        """
        self._context, self._script, self._driver, self._new = context, script, driver, new
        self._sides = source.sides
        self._cases, self._measure = CaseMaker(script, self._sides), InPlaceMeasure(context, source)
        self._rows: list[_Row] = []
        self.passed_over: list[str] = []
        self._unused: dict[Side, dict[tuple[Kind, str], Part]] = {}  # of the latest run
        self._reports: dict[Side, Report] = {}
        for side, listing in driver.listings.items():
            if listing.end and listing.end.program and not listing.failure:
                self._keep(side, listing.end.program)
        self._lacks_cupti = any(each.lacks_cupti for each in self._reports.values())
        self._make_rows()
        for side in self._reports:
            self._note_reach(side)

    @property
    def case_runs(self) -> list[CaseRun]:
        return [each.case_run for each in self._rows]

    def visits(self, stage: Stage) -> Iterator[Visit]:
        """Runs the program as often as its rows need, and yields a visit for each row."""
        if not stage.is_traced:
            self._unused = {}
        while due := [e for e in self._rows if e.is_measurable and stage.due_sides(e.case_run)]:
            if not self._unused:
                self._run(due, stage)
            for row in due:
                sides = stage.due_sides(row.case_run)
                if sides and self._load_readings(row, sides, stage):
                    yield Visit(row.case_run, sides, self._measure)
            self._unused = {}

    def _keep(self, side: Side, report: Report) -> None:
        self._reports[side] = report
        self._unused[side] = {(each.kind, each.call.id): each for each in report.parts}

    def _run(self, due: list[_Row], stage: Stage) -> None:
        """Runs the program once on each side that these rows need, with only their tests."""
        driver = self._driver
        wanted = {side for row in due for side in stage.due_sides(row.case_run)}
        sides = [side for side in due[0].case_run.sides_in_order() if side in wanted]
        sides += wanted - set(sides)
        tests = frozenset(part.test for row in due for part in row.parts.values() if part.test)
        purpose = _Purpose(stage.is_traced, tests or None)
        driver.stop(*self._sides)
        for together in driver.in_batches(sides):
            driver.advance_to(dict.fromkeys(together, THE_END), purpose)
            for side in together:
                if report := driver.report(side):
                    self._keep(side, report)

    def _load_readings(self, row: _Row, sides: list[Side], stage: Stage) -> bool:
        """Hands the measure the latest run's readings of this row. Returns whether to visit it."""
        parts = self._latest_parts(row, sides)
        readings = self._readings(row, parts, stage.is_traced)
        has_all = len(readings) == len(sides)
        if not stage.is_traced:
            self._measure.load(readings if has_all else {}, is_of_host=True)
            return True
        self._measure.load(readings, is_of_host=False)
        if has_all and _has_its_basis(row, readings):
            return True
        self._note_missing(row, [side for side in sides if side not in readings], parts)
        # In the first pass, a side that has a reading keeps it if the others have dropped out.
        is_first_reading = bool(readings) and not row.case_run.passes
        return is_first_reading and all(each.side in readings for each in row.case_run.due())

    def _latest_parts(self, row: _Row, sides: list[Side]) -> dict[Side, Part]:
        """Returns the row's part on each side where the latest run came to it, and it passed."""
        parts = {}
        for side in sides:
            first = row.parts[side]
            part = self._unused.get(side, {}).get((first.kind, first.call.id))
            if part and not part.test_failure:
                parts[side] = part
        return parts

    def _readings(self, row: _Row, parts: dict[Side, Part], is_traced: bool) -> dict[Side, Reading]:
        """Returns a reading for each part that has samples, or whose kernels were only compiled."""
        by_side = _samples(parts, self._lacks_cupti) if is_traced else _host_samples(parts)
        needs_host_time = host_time.is_needed([*row.parts.values()], self._lacks_cupti)
        return {
            side: Reading(
                parts[side],
                samples,
                basis,
                self._reports[side].software,
                self._driver.worker(side),
                self._lacks_cupti,
                needs_host_time,
            )
            for side, (samples, basis) in by_side.items()
            if samples or (is_traced and parts[side].is_only_compiled)
        }

    def _note_missing(self, row: _Row, sides: list[Side], parts: dict[Side, Part]) -> None:
        """Deals with a row that has no reading on these sides: it waits, stops, skips or fails."""
        lost = [side for side in sides if side in parts and parts[side].lost_repeats]
        if lost:
            row.note_lost_trace()
            if row.lost_traces < _TRACE_ATTEMPTS:
                return
        if row.case_run.passes:  # it keeps the pairs that it has
            row.give_up()
            return
        for side in sides:
            if side in lost:
                found = f"launches with no record, in each of {_TRACE_ATTEMPTS} runs"
                fault = Fault("lost records", "a complete CUPTI trace", found)
                self._fail(row.case_run, side, Failure(faults=(fault,)))
            else:
                row.case_run.measurements(side)[0].skip_because(
                    _NOT_REPEATED if self._lacks_cupti and row.parts[side].is_row else _NO_WORK
                )

    def _make_rows(self) -> None:
        sides = [*self._reports]
        is_same = self._script.is_same_in(each.project.root for each in sides)
        chosen = choice.rows([self._reports[side].parts for side in sides], is_same)
        new_ids = {row[-1].call.id for row in chosen if row[-1]}
        for row in chosen:
            parts = {side: part for side, part in zip(sides, row, strict=True) if part}
            named = [*parts.values()][-1]
            if not named.is_selected:
                self.passed_over.append(named.call.id)
            elif row[-1] or named.call.id not in new_ids:
                self._add_row(parts)
        last = self._reports[sides[-1]].parts
        self.passed_over += [each.call.id for each in last if each.test and not each.is_selected]
        self._say_what_is_timed(chosen, last)

    def _note_reach(self, side: Side) -> None:
        """Gives each row what it ran, and leaves the rest with the side's listing.

        A test with no row can still fail, so a change that reaches it must start the program.
        """
        listing = self._driver.listings[side]
        if not (whole := listing.reach):
            return
        without_row = {each.test for each in whole.of_tests}
        for row in (each for each in self._rows if side in each.parts):
            test = row.parts[side].test
            row.case_run.measurements(side)[0].note_reach(reach.with_tests(whole, {test}))
            without_row.discard(test)
        listing.note_reach(reach.with_tests(whole, without_row))

    def _say_what_is_timed(self, chosen: list[choice.Row], parts: list[Part]) -> None:
        kinds = dict.fromkeys(part.kind for row in chosen for part in row if part)
        if kinds:
            what = " and ".join(map(_WHAT_IS_TIMED.__getitem__, kinds))
            self._context.say(
                f"{self._script.text} calls no timer, so it is timed in place: {what}"
            )
        with_rows = {part.test for row in chosen for part in row if part}
        idle = [e for e in parts if e.kind == "test" and e.is_selected and e.test not in with_rows]
        if idle:
            skipped = sum(bool(each.test_skip) for each in idle)
            self._context.say(
                f"{len(idle)} test(s) have no row: {skipped} skipped, and "
                f"{len(idle) - skipped} passed with no tensor work in the project's code"
            )

    def _add_row(self, parts: dict[Side, Part]) -> None:
        """Adds the row of these parts.

        It fails on a side whose program broke, which has been reported once already, and on NEW if
        its part has vanished.
        """
        calls = {side: part.call for side, part in parts.items()}
        seen_on, call = [*calls.items()][-1]
        breaks = self._driver.listings.failures
        cases = self._cases.cases(calls, breaks)
        has_vanished = False
        if self._new in self._reports and self._new not in cases:
            absent = self._cases.case(self._new, call, seen_on)
            is_in_source = parts[seen_on].kind in ("test", "stretch")
            has_vanished = is_in_source and has_same_source(cases[seen_on], absent)
            if has_vanished:
                cases[self._new] = absent
        case_run = self._cases.case_run(cases, calls)
        case_run.separate_sides(self._driver.scarce_memory)
        case_run.limit_passes(_MOST_PASSES)
        self._rows.append(_Row(case_run, parts, is_measurable=self._new in parts))
        for side, failure in breaks.items():
            case_run.measurements(side)[0].fail(failure)
        if has_vanished:
            cause = "the program no longer runs this, though its own source is the same"
            self._fail(case_run, self._new, Failure(cause), against=seen_on)
        for side, part in parts.items():
            self._note_outcome(case_run, side, part, parts)

    def _note_outcome(
        self, case_run: CaseRun, side: Side, part: Part, parts: dict[Side, Part]
    ) -> None:
        """Fails or skips one side of a row, according to how its test or part ended."""
        (measurement,), base = case_run.measurements(side), case_run.sides[0]
        is_new = side != base and base in parts
        is_unedited = is_new and has_same_source(case_run.cases[base], case_run.cases[side])
        has_run_on_base = is_new and not (parts[base].test_skip or parts[base].test_failure)
        if part.test_failure:
            self._fail(case_run, side, _failure_of_test(part.test_failure))
        elif part.test_skip and is_unedited and has_run_on_base:
            cause = f"the test now skips, though its own source is the same: {part.test_skip}"
            self._fail(case_run, side, Failure(cause), against=base)
        elif part.test_skip or (part.why_untimed and not part.is_only_compiled):
            measurement.skip_because(part.test_skip or part.why_untimed)
        elif has_run_on_base and not is_unedited and part.test_inputs != parts[base].test_inputs:
            case_run.measurements(base)[0].skip_because(_EDITED_TEST)

    def _fail(
        self, case_run: CaseRun, side: Side, failure: Failure, against: Side | None = None
    ) -> None:
        log = self._driver.worker(side).launch.log
        failed = Failed(case_run.measurements(side), failure._replace(log=log), against=against)
        self._context.diagnostics.fail(failed, [])


def _failure_of_test(broken: Broken) -> Failure:
    """Returns the failure of a test.

    It always begins with the same sentence, so that a test which fails on both sides counts as
    failing alike.
    """
    first, _, rest = broken.message.partition("\n")
    return Failure(f"the test failed. {first}", "\n".join(filter(None, [rest, broken.traceback])))


def _samples(parts: dict[Side, Part], lacks_cupti: bool) -> dict[Side, tuple[list[float], Basis]]:
    """Returns each side's samples, and what they are a time of.

    Sides that work on the host are timed alike, by the best clock that both have enough of.
    """
    is_untraced = all(len(each.untraced_seconds) >= _FEWEST_UNTRACED for each in parts.values())
    found: dict[Side, tuple[list[float], Basis]] = {}
    for side, part in parts.items():
        if part.on_device:
            found[side] = part.work_seconds, "device"
        elif lacks_cupti and part.kind == "test":
            found[side] = [median(part.untraced_seconds)] if part.untraced_seconds else [], "wall"
        elif part.kind in ("test", "program") and not lacks_cupti:
            # Their wall time holds references and loading.
            found[side] = part.work_seconds, "operators"
        elif is_untraced or not part.traced_seconds:
            found[side] = part.untraced_seconds, "wall"
        else:
            found[side] = part.traced_seconds, "wall"
    return found


def _host_samples(parts: dict[Side, Part]) -> dict[Side, tuple[list[float], Basis]]:
    return {side: (part.untraced_seconds, "wall") for side, part in parts.items()}


def _has_its_basis(row: _Row, found: dict[Side, Reading]) -> bool:
    """Whether this run has timed the row by the same clock as the earlier ones did."""
    earlier = ((m.side, m.script_fields.get("in_place")) for m in row.case_run.due())
    return all(not known or known["basis"] == found[side].basis for side, known in earlier)
