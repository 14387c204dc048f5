"""Has workers import the selected groups, and turns what they find into trials."""

import functools
import hashlib
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from orchestrator.analysis.verdicts.renames import match_renamed
from orchestrator.errors import UsageError
from orchestrator.hardware import machine
from orchestrator.planning import project
from orchestrator.planning import selection as plan
from orchestrator.planning.selection import Selection
from orchestrator.process.worker import WorkerFailed
from orchestrator.protocol.cases import Case, Spec, Tag
from orchestrator.protocol.globs import names_case
from orchestrator.runner.lab import Lab
from orchestrator.runner.trial import CaseRun, Failure, Side
from orchestrator.runner.workers import preload
from orchestrator.runner.workers.factory import WorkerKey


class Discovery(NamedTuple):
    trials: list[CaseRun]
    broken: list[str]  # files, whose failures have been announced


def discover(lab: Lab, sides: list[Side], selection: Selection, exactly: bool = False) -> Discovery:
    """`exactly` takes filters as the ids of rows that were measured before.

    A baseline is then taken only if it is named, and a whole id need not be among those declared.
    """
    suites = {side: side.project.suite for side in sides}
    files = {side: project.groups(path) if path.is_dir() else {} for side, path in suites.items()}
    known = sorted({group for side in sides for group in files[side]})
    if not known:
        raise UsageError(f"the suite {sides[-1].project.suite} has no Python files")
    if not sides[-1].project.has_own_suite:
        lab.progress.say("using the shipped suite, since this project has no benchgroups folder")
    groups = plan.choose_groups(known, selection)

    broken: list[str] = []
    cases: dict[str, dict[Side, Case]] = {}
    for group in reversed(groups):  # the last worker stays, to measure the first group
        lab.residents.retire_all()
        lab.progress.doing(f"importing {group}")
        found: dict[str, dict[Side, Case]] = {}
        lanes = {side: WorkerKey(side, group, 1, "plain") for side in sides if group in files[side]}
        preload.give(lab, {lane: files[side][group][0] for side, lane in lanes.items()})
        for side, lane in lanes.items():
            for spec in _specs(lab, lane, files[side][group], selection, broken):
                declared = list(plan.expand(group, spec, machine.usable_cores()))
                spelled = _spelled_out(lab, lane, spec, declared, selection) if exactly else ()
                for case in (*declared, *spelled):
                    found.setdefault(case.id, {})[side] = case
        if not found and not any(file in broken for each in lanes for file in files[each][group]):
            lab.progress.say(f"warning: the group {group} has no function under @benchmark")
        cases = found | cases

    if len(sides) == 2:
        selection = _pair_renamed(cases, sides[0], sides[1], selection)
    every = [list(by_side.values())[-1] for by_side in cases.values()]
    if not broken:  # what seems mistyped may be in a file that did not import
        plan.refuse_mistyped(every, selection)
    wants = functools.partial(_wants_exactly if exactly else plan.wants, selection=selection)
    trials = [CaseRun(cases[case.id], wants) for case in plan.select(every, selection)]
    for reading in (reading for trial in trials for reading in trial.readings()):
        reading.skip = reading.case.spec.unmet_need or lab.lacks(reading.case)
    return Discovery(trials, broken)


def _pair_renamed(
    cases: dict[str, dict[Side, Case]], base: Side, new: Side, selection: Selection
) -> Selection:
    """Moves BASE's case under NEW's id. Returns a selection in which either id names the pair."""
    gone, added = ([key for key in cases if [*cases[key]] == [side]] for side in (base, new))
    filters, superseded = list(selection.filters), set()
    for new_id, former_id in match_renamed(gone, added).items():
        former = cases.pop(former_id)[base]
        cases[new_id] = {base: former, new: cases[new_id][new]}
        for pattern in selection.filters:
            names_former = names_case(pattern, former_id, former.spec.name)
            if names_former and not names_case(pattern, new_id, former.spec.name):
                filters.append(new_id + "".join(pattern.partition("@")[1:]))
                superseded.add(pattern)
    every = [case for by_side in cases.values() for case in [*by_side.values()][-1:]]
    unused = {p for p in superseded if not any(names_case(p, c.id, c.spec.name) for c in every)}
    return selection._replace(filters=tuple(each for each in filters if each not in unused))


def _wants_exactly(case: Case, tag: Tag, selection: Selection) -> bool:
    if tag is None:
        return plan.wants(case, tag, selection)
    naming = tuple(pattern for pattern in selection.filters if "@" in pattern)
    return bool(naming) and plan.wants(case, tag, selection._replace(filters=naming))


def _spelled_out(
    lab: Lab, lane: WorkerKey, spec: Spec, declared: list[Case], selection: Selection
) -> Iterator[Case]:
    """The cases whose ids hold values from an earlier --param, or another machine's threads."""
    ids = {
        pattern.partition("@")[0] for pattern in selection.filters if not set("*?[") & {*pattern}
    }
    for case_id in sorted(ids - {case.id for case in declared}):
        *stem, measure = map(unquote, case_id.split("/"))
        if stem[:2] != [lane.group, spec.name] or measure not in spec.options.measures:
            continue
        texts = {name: text for name, _, text in (part.partition("=") for part in stem[2:])}
        axes = {name for point in spec.points for name in point.texts}
        threads = "1" if "threads" in axes else texts.get("threads", "1")
        if not threads.isdecimal() or not int(threads):
            continue
        overrides = {name: [texts[name]] for name in axes & texts.keys()}
        described = lab.residents.with_file(lane, spec.file).ask("describe", spec.file, overrides)
        points = next(each.points for each in described if each.name == spec.name)
        wanted = spec._replace(points=points, options=spec.options._replace(threads=(threads,)))
        yield from (case for case in plan.expand(lane.group, wanted, 1) if case.id == case_id)


def _describe(lab: Lab, lane: WorkerKey, file: str, selection: Selection) -> list[Spec]:
    """A value given with --param need suit only the benchmarks that were selected."""
    overrides = dict(selection.params)
    try:
        specs: list[Spec] = lab.residents.with_file(lane, file).ask("describe", file, overrides)
    except UsageError:
        specs = lab.residents.with_file(lane, file).ask("describe", file, {})
        cores = machine.usable_cores()
        cases = [case for spec in specs for case in plan.expand(lane.group, spec, cores)]
        chosen = plan.select(cases, selection._replace(shard=None))
        if any(case.point.texts.keys() & selection.params.keys() for case in chosen):
            raise
    return specs


def _specs(
    lab: Lab, lane: WorkerKey, files: list[str], selection: Selection, broken: list[str]
) -> list[Spec]:
    specs: dict[str, Spec] = {}
    suite = lane.side.project.suite
    for file in files:
        try:
            described = _describe(lab, lane, file, selection)
        except WorkerFailed as error:
            failure = Failure(f"on import: {error}", error.traceback, error.log)
            lab.announce(lane.side, file, failure)
            broken.append(file)
            continue
        digest = hashlib.sha256((suite / file).read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        for spec in (each._replace(digest=digest[:16]) for each in described):
            if (first := specs.setdefault(spec.name, spec)) is not spec:
                cause = (
                    f"{suite / file}:{spec.line}: duplicate name: {spec.name} is already defined "
                    f"at {suite / first.file}:{first.line}. Rename one of them."
                )
                lab.announce(lane.side, file, Failure(cause))
                broken.append(file)
    return list(specs.values())
