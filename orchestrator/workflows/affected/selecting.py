"""Finds the rows that a change cannot reach. A row is skipped only on a record that still holds."""

import functools
import re
from typing import NamedTuple

from orchestrator.analysis.reach.change import Change
from orchestrator.analysis.reach.trace import Trace
from orchestrator.analysis.verdicts.verdict import names_row
from orchestrator.planning.scripts import Script
from orchestrator.planning.selection import Selection
from orchestrator.runner.side import Side
from orchestrator.workflows.affected import surroundings
from orchestrator.workflows.affected.recording import Recording, narrowing_of
from orchestrator.workflows.affected.records import Record
from orchestrator.workflows.affected.states import State

_WHICH_CALL = re.compile(r"/(call|repeat)=[^/]*")
_MOST_RECORDS_TRIED = 4  # of one source, since each may need its files read


class Unaffected(NamedTuple):
    of_suite: dict[str, Trace]  # by row id
    of_scripts: dict[str, Trace]
    unstarted: set[str]  # the groups of the scripts that need not run at all


class Selector:
    """Sets the kept records against one change, to find the rows that can be skipped."""

    def __init__(self, recording: Recording, base: State, change: Change) -> None:
        self._recording, self._base, self._change = recording, base, change
        self._since = functools.cache(lambda state: recording.tree.change(state, base))
        self.has_lacked_a_record = False

    def unaffected(
        self, side: Side, scripts: list[Script], has_suite: bool, selection: Selection
    ) -> Unaffected:
        """Finds the rows that need not be measured, and the scripts that need not be started."""
        found = Unaffected({}, {}, set())
        # Which baselines a benchmark has shows only once it runs.
        if has_suite and not any("@" in each for each in selection.filters):
            found.of_suite.update(self._unaffected_in_suite(side))
        rows = {each.group: self._rows_of_script(side, each, selection) for each in scripts}
        reached = {
            name
            for traces, _ in filter(None, rows.values())
            for name, trace in traces.items()
            if not trace or self._change.reason_to_measure(trace)
        }
        self._try_each_import([each[0] for each in rows.values() if each], reached)
        for group, (traces, listing) in ((g, each) for g, each in rows.items() if each):
            # A point of perf_report's is passed over whole, with every call that it makes.
            points = {_WHICH_CALL.sub("", each) for each in reached & traces.keys()}
            found.of_scripts.update(
                (name, trace)
                for name, trace in traces.items()
                if trace and _WHICH_CALL.sub("", name) not in points
            )
            if traces and not points and not _may_list_otherwise(self._change, listing):
                found.unstarted.add(group)
        return found

    def _unaffected_in_suite(self, side: Side) -> dict[str, Trace]:
        traces = self._traces_at_base(self._records(side, None))
        self.has_lacked_a_record |= not traces
        # The suite's files are imported anyway. What a body imports is tried only by its row.
        return {
            name: trace
            for name, trace in traces.items()
            if not self._change.reason_to_measure(trace)
            and trace.imported_late.isdisjoint(self._change.may_break_import_of(trace))
        }

    def _rows_of_script(
        self, side: Side, script: Script, selection: Selection
    ) -> tuple[dict[str, Trace | None], Trace] | None:
        """Gives the traces of a script's selected rows, and of what it runs between them.

        Returns None if no record that still holds lists its rows.
        """
        records = self._records(side, script)
        for record in records:
            if record.listing is None or not record.narrowing.includes(narrowing_of(selection)):
                continue
            if not _may_list_otherwise(self._since(record.state), record.traces[record.listing]):
                self._recording.records.note_use(record)
                traces = self._traces_at_base([record, *records])
                names = (each for each in record.rows if _is_selected(each, selection))
                return {each: traces.get(each) for each in names}, record.traces[record.listing]
        self.has_lacked_a_record = True
        return None

    def _try_each_import(self, scripts: list[dict[str, Trace | None]], reached: set[str]) -> None:
        """Adds a row for each edited file that may no longer import, if no reached row has it."""
        rows = {name: trace for each in scripts for name, trace in each.items() if trace}
        tried = {file for name in reached & rows.keys() for file in rows[name].files}
        for name, trace in rows.items():
            if self._change.may_break_import_of(trace) - tried:
                reached.add(name)
                tried |= trace.files

    def _records(self, side: Side, script: Script | None) -> list[Record]:
        """Gives the records that were made in these surroundings, the nearest to BASE first."""
        recording = self._recording
        if not (key := recording.source_key(side, script)):
            return []
        usable = [
            each
            for each in recording.records.of(key)
            if each.environment == surroundings.environment_digest(each.variables, each.traces)
            if self._has(each.state)
        ]
        base = recording.tree.version(self._base)
        states = dict.fromkeys(each.state for each in usable)
        distances = {s: len(recording.tree.version(s).differing_from(base)) for s in states}
        usable.sort(key=lambda each: distances[each.state])
        nearest = [*dict.fromkeys(each.state for each in usable)][:_MOST_RECORDS_TRIED]
        whole = [each.state for each in usable if each.listing is not None][:1]
        return [each for each in usable if each.state in (*nearest, *whole)]

    def _has(self, state: State) -> bool:
        return state.commit == self._base.commit or self._recording.tree.has(state.commit)

    def _traces_at_base(self, records: list[Record]) -> dict[str, Trace]:
        """Gives each row's trace by id, from the first record that still holds for it at BASE.

        A record of another version holds for a row that nothing has reached since.
        """
        found: dict[str, Trace] = {}
        for record in records:
            since, known = self._since(record.state), len(found)
            for name, place in record.rows.items():
                if place is None or name in found:
                    continue
                if not since.reason_to_measure(record.traces[place]):
                    found[name] = record.traces[place]
            if len(found) > known:
                self._recording.records.note_use(record)
        return found


def _may_list_otherwise(change: Change, listing: Trace) -> bool:
    """Whether a script may now have other rows, or may break outside them."""
    return bool(change.reason_to_measure(listing)) or change.adds_tests_to(listing)


def _is_selected(row_id: str, selection: Selection) -> bool:
    globs = (each.replace("/compile", "/steady") for each in selection.filters)
    benchmark = row_id.split("/")[1]
    return not selection.filters or any(names_row(each, row_id, benchmark) for each in globs)
