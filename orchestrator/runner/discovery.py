"""Has workers import the selected groups, and turns what they find into cases to measure."""

import functools
import hashlib
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from orchestrator.errors import UsageError
from orchestrator.hardware import machine
from orchestrator.planning import project
from orchestrator.planning import selection as plan
from orchestrator.planning.selection import Selection
from orchestrator.process.worker import WorkerFailed
from orchestrator.protocol.cases import Case, Spec, Tag
from orchestrator.protocol.requests import DescribeFile
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Activity, Failure
from orchestrator.runner.renamed_cases import pair_renamed
from orchestrator.runner.side import Side
from orchestrator.runner.workers.factory import WorkerKey
from orchestrator.runner.workers.preload import Preloader


class Discovered(NamedTuple):
    case_runs: list[CaseRun]
    broken: list[str]  # files, whose failures have been reported


class Discovery:
    def __init__(self, context: RunContext, selection: Selection, exactly: bool = False) -> None:
        """`exactly` takes filters as the ids of rows that were measured before.

        A baseline is then taken only if it is named, and an id need not be among those declared.
        """
        self._selection, self._exactly = selection, exactly
        self._pool, self._resources = context.pool, context.resources
        self._emit, self._say, self._diagnostics = context.emit, context.say, context.diagnostics
        self._preloader = Preloader(
            context.factory, context.pool, context.resources.cpus, context.conditions.timeout
        )
        self._broken: list[str] = []

    def find(self, sides: list[Side]) -> Discovered:
        cases, selection = self._cases(sides), self._selection
        if len(sides) == 2:
            selection = pair_renamed(cases, sides[0], sides[1], selection)
        every = [list(by_side.values())[-1] for by_side in cases.values()]
        if not self._broken:  # what seems mistyped may be in a file that did not import
            plan.refuse_mistyped(every, selection)
        wants = _wants_exactly if self._exactly else plan.wants
        case_runs = [
            CaseRun(cases[case.id], functools.partial(wants, selection=selection))
            for case in plan.select(every, selection)
        ]
        for each in (each for case_run in case_runs for each in case_run.measurements()):
            each.skip_because(each.case.spec.unmet_need or self._resources.lacks(each.case))
        return Discovered(case_runs, self._broken)

    def _cases(self, sides: list[Side]) -> dict[str, dict[Side, Case]]:
        suites = {side: side.project.suite for side in sides}
        files = {
            side: project.groups(path) if path.is_dir() else {} for side, path in suites.items()
        }
        known = sorted({group for side in sides for group in files[side]})
        if not known:
            raise UsageError(f"the suite {sides[-1].project.suite} has no Python files")
        if not sides[-1].project.has_own_suite:
            self._say("using the shipped suite, since this project has no benchgroups folder")
        cases: dict[str, dict[Side, Case]] = {}
        # The last worker stays, to measure the first group.
        for group in reversed(plan.choose_groups(known, self._selection)):
            self._pool.retire_all()
            self._emit(Activity(f"importing {group}"))
            having = (side for side in sides if group in files[side])
            by_key = {WorkerKey(side, group, 1, "plain"): files[side][group] for side in having}
            cases = self._cases_of_group(by_key) | cases
        return cases

    def _cases_of_group(self, files: dict[WorkerKey, list[str]]) -> dict[str, dict[Side, Case]]:
        found: dict[str, dict[Side, Case]] = {}
        broken_before = len(self._broken)
        self._preloader.load({key: files[key][0] for key in files})
        for key in files:
            for spec in self._specs(key, files[key]):
                declared = list(plan.expand(key.group, spec, machine.usable_cores()))
                spelled = self._spelled_out(key, spec, declared) if self._exactly else ()
                for case in (*declared, *spelled):
                    found.setdefault(case.id, {})[key.side] = case
        if not found and len(self._broken) == broken_before:
            self._say(f"warning: the group {key.group} has no function under @benchmark")
        return found

    def _specs(self, key: WorkerKey, files: list[str]) -> list[Spec]:
        specs: dict[str, Spec] = {}
        suite = key.side.project.suite
        for file in files:
            try:
                described = self._describe(key, file)
            except WorkerFailed as error:
                self._report(key, file, Failure(f"on import: {error}", error.traceback, error.log))
                continue
            source = (suite / file).read_bytes().replace(b"\r\n", b"\n")
            digest = hashlib.sha256(source).hexdigest()[:16]
            for spec in (each._replace(digest=digest) for each in described):
                if (first := specs.setdefault(spec.name, spec)) is not spec:
                    cause = (
                        f"{suite / file}:{spec.line}: duplicate name: {spec.name} is already "
                        f"defined at {suite / first.file}:{first.line}. Rename one of them."
                    )
                    self._report(key, file, Failure(cause))
        return list(specs.values())

    def _report(self, key: WorkerKey, file: str, failure: Failure) -> None:
        self._diagnostics.report(key.side, file, failure)
        self._broken.append(file)

    def _describe(self, key: WorkerKey, file: str) -> list[Spec]:
        """A value given with --param need suit only the benchmarks that were selected."""
        overrides = dict(self._selection.params)
        try:
            return self._pool.with_file(key, file).ask(DescribeFile(file, overrides))
        except UsageError:
            specs = self._pool.with_file(key, file).ask(DescribeFile(file, {}))
            cores = machine.usable_cores()
            cases = [case for spec in specs for case in plan.expand(key.group, spec, cores)]
            chosen = plan.select(cases, self._selection._replace(shard=None))
            if any(case.point.texts.keys() & overrides.keys() for case in chosen):
                raise
            return specs

    def _spelled_out(self, key: WorkerKey, spec: Spec, declared: list[Case]) -> Iterator[Case]:
        """The cases whose ids hold values from an earlier --param, or another machine's threads."""
        plain = (each for each in self._selection.filters if not set("*?[") & {*each})
        ids = {pattern.partition("@")[0] for pattern in plain}
        for case_id in sorted(ids - {case.id for case in declared}):
            *stem, measure = map(unquote, case_id.split("/"))
            if stem[:2] != [key.group, spec.name] or measure not in spec.options.measures:
                continue
            texts = {name: text for name, _, text in (part.partition("=") for part in stem[2:])}
            axes = {name for point in spec.points for name in point.texts}
            threads = "1" if "threads" in axes else texts.get("threads", "1")
            if not threads.isdecimal() or not int(threads):
                continue
            request = DescribeFile(spec.file, {name: [texts[name]] for name in axes & texts.keys()})
            described = self._pool.with_file(key, spec.file).ask(request)
            points = next(each.points for each in described if each.name == spec.name)
            wanted = spec._replace(points=points, options=spec.options._replace(threads=(threads,)))
            yield from (case for case in plan.expand(key.group, wanted, 1) if case.id == case_id)


def _wants_exactly(case: Case, tag: Tag, selection: Selection) -> bool:
    if tag is None:
        return plan.wants(case, tag, selection)
    naming = tuple(pattern for pattern in selection.filters if "@" in pattern)
    return bool(naming) and plan.wants(case, tag, selection._replace(filters=naming))
