"""Has workers import the selected groups, and turns what they find into cases to measure."""

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from orchestrator.errors import UsageError
from orchestrator.hardware import machine
from orchestrator.planning import project
from orchestrator.planning import selection as plan
from orchestrator.planning.needed_files import narrowed
from orchestrator.planning.scripts import digest_of
from orchestrator.planning.selection import Selection
from orchestrator.process.worker import WorkerFailed
from orchestrator.protocol.cases import Case, Skipped, Spec, Tag
from orchestrator.protocol.catalog import REPEATED
from orchestrator.protocol.globs import names_case
from orchestrator.protocol.requests import DescribeFile, ListConfigs
from orchestrator.runner.case_run import CaseRun
from orchestrator.runner.context import RunContext
from orchestrator.runner.events import Activity, Failure
from orchestrator.runner.side import Side
from orchestrator.runner.sources.configs import cases_for, without_config
from orchestrator.runner.sources.groups.renamed_cases import pair_renamed
from orchestrator.runner.workers.factory import WorkerKey
from orchestrator.runner.workers.preload import Preloader

# The group of the workers that import other groups only to list them. No real group has a dot in
# its name.
_SHARED = "discovery.shared"


class Discovered(NamedTuple):
    case_runs: list[CaseRun]
    broken: list[str]  # files, whose failures have been reported


class Discovery:
    """Finds the cases that a selection names in the suite of each side."""

    def __init__(self, context: RunContext, selection: Selection, exactly: bool = False) -> None:
        """Prepares to find the selection's cases.

        With `exactly`, filters are the ids of rows that were measured before. A baseline is then
        taken only if it is named, and an id need not be among those declared.
        """
        self._selection, self._exactly, self._conditions = selection, exactly, context.conditions
        self._config_filters = selection.filters
        if context.conditions.autotune == "each":
            self._selection = selection._replace(
                filters=tuple(map(without_config, selection.filters))
            )
        self._pool, self._resources = context.pool, context.resources
        self._emit, self._say, self._diagnostics = context.emit, context.say, context.diagnostics
        self._preloader = Preloader(
            context.pool, context.resources.cpus, context.factory.max_memory
        )
        self._broken: list[str] = []

    def find(
        self, sides: list[Side], will_measure: bool = True, may_match_nothing: bool = False
    ) -> Discovered:
        """Imports the selected groups, and returns their selected cases.

        A filter that matches nothing is an error, unless it `may_match_nothing` because it could be
        meant for a script.
        """
        cases, selection = self._cases(sides, will_measure), self._selection
        if len(sides) == 2:
            selection = pair_renamed(cases, sides[0], sides[1], selection)
        every = [list(by_side.values())[-1] for by_side in cases.values()]
        # What seems mistyped may be in a file that did not import.
        if not (self._broken or may_match_nothing):
            plan.refuse_mistyped(every, selection)
        wants = _wants_exactly if self._exactly else plan.wants
        case_runs = [
            CaseRun(cases[case.id], functools.partial(wants, selection=selection))
            for case in plan.select(every, selection)
        ]
        for each in (each for case_run in case_runs for each in case_run.measurements()):
            each.skip_because(each.case.spec.unmet_need or self._resources.lacks(each.case))
        if self._conditions.autotune == "each":
            case_runs = [each for case_run in case_runs for each in self._by_config(case_run)]
        return Discovered(case_runs, self._broken)

    def _by_config(self, case_run: CaseRun) -> list[CaseRun]:
        """Returns a case run for each autotune config of this one, or itself if it has none."""
        by_id: dict[str, dict[Side, Case]] = {}
        for side, case in case_run.cases.items():
            if case.measure in REPEATED and case_run.due(side) and case.spec.options.ranks == 1:
                with contextlib.suppress(WorkerFailed):  # measuring it meets that again
                    worker = self._pool.with_file(self._key(side, case.group), case.spec.file)
                    worker.allow(self._conditions.timeout_for(case))
                    configs = worker.ask(ListConfigs(case))
                    for each in cases_for(case, [] if isinstance(configs, Skipped) else configs):
                        by_id.setdefault(each.id, {})[side] = each
        filters = [each for each in self._config_filters if "config=" in each]
        wanted = (
            name for name in by_id if not filters or any(names_case(f, name, "") for f in filters)
        )
        runs = [CaseRun(by_id[name], lambda _, tag: tag is None) for name in wanted]
        return runs if by_id else [case_run]

    def _cases(self, sides: list[Side], will_measure: bool) -> dict[str, dict[Side, Case]]:
        """Returns the chosen groups' cases, by id and side.

        It first imports only the files that seem to hold what the filters name, and all of them if
        that misses something.
        """
        suites = {side: side.project.suite for side in sides}
        files = {
            side: project.groups(path) if path.is_dir() else {} for side, path in suites.items()
        }
        known = sorted({group for side in sides for group in files[side]})
        if not known:
            raise UsageError(f"the suite {sides[-1].project.suite} has no Python files")
        if not sides[-1].project.has_own_suite:
            self._say("using the shipped suite, since this project has no benchgroups folder")
        groups = plan.choose_groups(known, self._selection)
        chosen = {side: {g: files[side][g] for g in groups if g in files[side]} for side in sides}
        filters = self._selection.filters
        needed = {side: narrowed(suites[side], chosen[side], filters) for side in sides}
        cases = self._cases_in(groups, needed, will_measure)
        every = [case for by_side in cases.values() for case in by_side.values()]
        is_found = all(any(names_case(glob, c.id, c.spec.name) for c in every) for glob in filters)
        if needed == chosen or is_found or self._broken:
            return cases
        return self._cases_in(groups, chosen, will_measure)

    def _cases_in(
        self, groups: list[str], files: dict[Side, dict[str, list[str]]], will_measure: bool
    ) -> dict[str, dict[Side, Case]]:
        """Imports these files of these groups, and returns their cases by id and side.

        The first group's workers stay to measure it. The others share one import of torch.
        """
        groups = [group for group in groups if any(group in each for each in files.values())]
        by_group = {}
        in_order = [*groups[1:], groups[0]] if will_measure else groups
        for group in in_order:
            self._emit(Activity(f"importing {group}"))
            is_own = will_measure and group == groups[0]
            having = (side for side in files if group in files[side])
            keys = {
                self._key(side, group if is_own else _SHARED): files[side][group] for side in having
            }
            if is_own:
                for side in files:
                    self._pool.retire(WorkerKey(side, _SHARED, 1, "plain"))
            by_group[group] = self._cases_of_group(group, keys)
            if not is_own:
                for key in keys:
                    self._pool.forget_suite(key)
        return {name: cases for group in groups for name, cases in by_group[group].items()}

    def _key(self, side: Side, group: str) -> WorkerKey:
        plain = WorkerKey(side, group, 1, "plain")
        traced = plain._replace(kind="traced")
        return traced if traced in self._pool and plain not in self._pool else plain

    def _cases_of_group(
        self, group: str, files: dict[WorkerKey, list[str]]
    ) -> dict[str, dict[Side, Case]]:
        found: dict[str, dict[Side, Case]] = {}
        broken_before = len(self._broken)
        self._preloader.load({key: files[key][0] for key in files})
        for key in files:
            for spec in self._specs(key, group, files[key]):
                declared = list(plan.expand(group, spec, machine.usable_cores()))
                spelled = self._spelled_out(key, group, spec, declared) if self._exactly else ()
                for case in (*declared, *spelled):
                    found.setdefault(case.id, {})[key.side] = case
        if not found and len(self._broken) == broken_before and not self._selection.filters:
            self._say(f"warning: the group {group} has no function under @benchmark")
        return found

    def _specs(self, key: WorkerKey, group: str, files: list[str]) -> list[Spec]:
        """Returns the benchmarks of a group's files, and reports each file that is broken."""
        specs: dict[str, Spec] = {}
        suite = key.side.project.suite
        for file in files:
            try:
                described = self._describe(key, group, file)
            except WorkerFailed as error:
                self._report(key, file, Failure(f"on import: {error}", error.traceback, error.log))
                continue
            digest = digest_of(suite / file)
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

    def _describe(self, key: WorkerKey, group: str, file: str) -> list[Spec]:
        """Returns the benchmarks of one file, with the values of --param put in.

        Those values need suit only the benchmarks that were selected.
        """
        overrides = dict(self._selection.params)
        try:
            return self._pool.with_file(key, file).ask(DescribeFile(file, overrides))
        except UsageError:
            specs = self._pool.with_file(key, file).ask(DescribeFile(file, {}))
            cores = machine.usable_cores()
            cases = [case for spec in specs for case in plan.expand(group, spec, cores)]
            chosen = plan.select(cases, self._selection._replace(shard=None))
            if any(case.point.texts.keys() & overrides.keys() for case in chosen):
                raise
            return specs

    def _spelled_out(
        self, key: WorkerKey, group: str, spec: Spec, declared: list[Case]
    ) -> Iterator[Case]:
        """Yields the cases that a filter spells out in full, but that are not declared.

        Such an id holds values from an earlier --param, or another machine's count of threads.
        """
        plain = (each for each in self._selection.filters if not set("*?[") & {*each})
        ids = {pattern.partition("@")[0] for pattern in plain}
        for case_id in sorted(ids - {case.id for case in declared}):
            *stem, measure = map(unquote, case_id.split("/"))
            if stem[:2] != [group, spec.name] or measure not in spec.options.measures:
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
            yield from (case for case in plan.expand(group, wanted, 1) if case.id == case_id)


def _wants_exactly(case: Case, tag: Tag, selection: Selection) -> bool:
    if tag is None:
        return plan.wants(case, tag, selection)
    naming = tuple(pattern for pattern in selection.filters if "@" in pattern)
    return bool(naming) and plan.wants(case, tag, selection._replace(filters=naming))
