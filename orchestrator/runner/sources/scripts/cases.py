"""Turns a script's calls of a timer into the loop's cases."""

import functools
import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.planning.scripts import Script, digest_of
from orchestrator.protocol.cases import Case, Options, Spec
from orchestrator.protocol.scripts import ScriptCall
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.side import Side
from orchestrator.runner.sources import configs


@dataclass(eq=False)
class ScriptRow:
    """One call of a timer, with the case runs that measure it."""

    calls: dict[Side, ScriptCall]  # on each side that makes it
    case_runs: list[CaseRun]  # one, or under --autotune each one for each config
    awaits_configs: bool = False
    is_measurable: bool = True

    def give_up(self) -> None:
        self.is_measurable = False

    def stop_awaiting_configs(self) -> None:
        self.awaits_configs = False

    def replace_case_runs(self, case_runs: list[CaseRun]) -> None:
        self.case_runs = case_runs


class CaseMaker:
    """Makes the cases and the case runs of one script."""

    def __init__(self, script: Script, sides: list[Side]) -> None:
        self._script, self._sides = script, sides
        self._digest_of = functools.cache(digest_of)

    def case(self, side: Side, call: ScriptCall, seen_on: Side | None = None) -> Case:
        """Returns a side's case for a call.

        `seen_on` is the side that made the call, if this one has failed to.
        """
        script, root = self._script, side.project.root
        options = Options(
            measures=("steady",),
            threads=(1,),
            ranks=1,
            timeout=None,
            warmup=None,
            samples=None,
            processes=None,
            timer=call.timer,
            cache=call.cache,
            needs_gpu=False,
        )
        own_root = (seen_on or side).project.root
        files = (
            root / Path(each).relative_to(own_root)
            for each in call.sources
            if Path(each).is_relative_to(own_root)
        )
        helpers = hashlib.sha256(" ".join(map(self._digest_of, files)).encode()).hexdigest()[:16]
        file = script.words[1] if script.words[0] == "-m" else script.words[0]
        spec = Spec(
            file, call.benchmark, call.line, options, (), None, script.digest_in(root), helpers
        )
        return Case(call.id, script.group, spec, call.point, "steady", 1)

    def cases(self, calls: dict[Side, ScriptCall], broken: Iterable[Side]) -> dict[Side, Case]:
        """Returns a case for each side that made the call, and each that broke before it could."""
        seen_on, call = [*calls.items()][-1]
        cases = {side: self.case(side, each) for side, each in calls.items()}
        return cases | {side: self.case(side, call, seen_on) for side in broken}

    def case_run(self, cases: dict[Side, Case], calls: dict[Side, ScriptCall]) -> CaseRun:
        """Returns the run of these cases, whose rows will say which script they came from."""
        call = [*calls.values()][-1]
        ordered = {side: cases[side] for side in self._sides if side in cases}
        case_run = CaseRun(ordered, lambda _, tag: tag == call.tag, call.tag)
        for measurement in case_run.measurements():
            own_call = calls.get(measurement.side, call)
            root = measurement.side.project.root
            files = frozenset(os.path.relpath(each, root) for each in own_call.sources)
            measurement.describe_script(own_call.notes, files)
            measurement.add_script_fields(script=self._script.text)
            if self._script.folder != Path():
                measurement.add_script_fields(script_folder=str(self._script.folder))
            if call.line_param:
                measurement.add_script_fields(line_param=call.line_param)
        return case_run

    def by_config(self, row: ScriptRow, listed: dict[Side, list[tuple[str, str]]]) -> list[CaseRun]:
        """Returns a case run for each autotune config of a row.

        A side whose configs were not listed is taken to have the other's.
        """
        by_id: dict[str, dict[Side, Case]] = {}
        cases = row.case_runs[0].cases
        for side in row.calls:
            found = listed.get(side, next(iter(listed.values())))
            own_cases = configs.cases_for(cases[side], found)
            shared_cases = configs.cases_for(row.case_runs[0].case, found)  # under NEW's id
            for own, shared in zip(own_cases, shared_cases, strict=True):
                by_id.setdefault(shared.id, {})[side] = own
        return [self.case_run(each, row.calls) for each in by_id.values()] or row.case_runs
