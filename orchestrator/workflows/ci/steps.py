"""Measures a build, then publishes it if it is main's, or else judges it."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from orchestrator import store
from orchestrator.analysis.history.judging import judge_run
from orchestrator.analysis.history.runs import History
from orchestrator.analysis.verdicts import confirmation
from orchestrator.analysis.verdicts.verdict import Verdict, with_prefix, with_unpaired_explained
from orchestrator.errors import BAD_USAGE, Error, UsageError
from orchestrator.formats.files import write_text
from orchestrator.planning import search_paths
from orchestrator.protocol.catalog import REPEATED
from orchestrator.protocol.row import NO_REFERENCE, Row
from orchestrator.report import page
from orchestrator.report.failures import UNTIMED_HINT
from orchestrator.report.page import content, sources, timeline
from orchestrator.vcs import repository
from orchestrator.workflows.ci import measuring, shards
from orchestrator.workflows.ci.build import Build
from orchestrator.workflows.ci.history import Branch, Folder
from orchestrator.workflows.ci.measuring import Flags, MeasuringFailed, NothingToMeasure
from orchestrator.workflows.ci.outcome import Basis, Outcome


class Job(NamedTuple):
    build: Build
    name: str
    flags: Flags
    folder: Path  # for what the build keeps as artifacts
    history: Branch | Folder

    @property
    def results(self) -> Path:
        return self.folder / "results.jsonl"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"


def run(job: Job) -> Outcome:
    return _conclude(job, lambda: measuring.run(job.flags, job.results))


def shard(job: Job, index: int, count: int) -> int:
    return shards.measure(job.flags, job.folder, job.build.commit, index, count)


def finish(job: Job) -> Outcome:
    return _conclude(
        job, lambda: store.append(job.results, shards.join(job.folder, job.build.commit))
    )


def _conclude(job: Job, produce_results: Callable[[], None]) -> Outcome:
    build = job.build
    head = repository.resolve(build.top, "HEAD").hash
    base = build.merge_base(head)
    if build.is_main and base != head:
        raise UsageError(f"will not publish {head[:10]}: it is not on {build.base_branch}")
    job.results.unlink(missing_ok=True)
    job.report.unlink(missing_ok=True)
    past = job.history.runs_up_to(base)
    basis: Basis = "main" if build.is_main else "history" if past else "ab"
    try:
        if basis == "ab":
            measuring.check(job.flags)
            return Outcome(basis=basis, base=base, verdicts=measuring.ab(job.flags, base))
        try:
            produce_results()
        except NothingToMeasure as nothing:
            if UNTIMED_HINT not in str(nothing):
                raise
            # Every row is a kernel that needs a GPU to be timed, so there is nothing to publish.
            verdicts = [] if build.is_main else measuring.ab(job.flags, base)
            return Outcome(basis=basis if build.is_main else "ab", base=base, verdicts=verdicts)
        rows = store.latest_run(job.results)
        if rows[0]["commit"] != head:
            raise Error(f"the results are of {rows[0]['commit']}, and this build of {head}")
        verdicts = _judged(job, past, rows)
        if build.is_main:
            job.history.publish(job.results, rows[0])
        else:
            verdicts = _confirmed(job, base, verdicts, rows)
    except Error as error:
        if not isinstance(error, MeasuringFailed):  # whose log has been shown
            print(f"error: {error}", file=sys.stderr)
        # By now git has worked, so when it fails, origin is out of reach: no fault of the flags.
        is_bad_usage = error.exit_code == BAD_USAGE and not isinstance(error, repository.GitFailed)
        return Outcome(basis=basis, base=base, failure=str(error), is_bad_usage=is_bad_usage)
    _write_report(job, past, verdicts)
    return Outcome(basis=basis, base=base, verdicts=verdicts)


def _judged(job: Job, past: list[Path], rows: list[Row]) -> list[Verdict]:
    history = History()
    for stored in sources.runs_as_listed(past):
        history.add(stored.rows)
    verdicts = judge_run(history, rows, job.flags.policy, job.results)
    return with_prefix(verdicts, search_paths.shell_prefix())


def _confirmed(job: Job, base: str, verdicts: list[Verdict], rows: list[Row]) -> list[Verdict]:
    """The question is what the pull request did, so the live comparison has no blind spot.

    An untimed row has no history, and gets the verdict of its machine code. One with no reference
    can be checked only against the base's output.
    """
    untimed = [name for row in rows for name in row.get("run_untimed", ())]
    unchecked = [row["id"] for row in rows if _needs_output_of_base(row)]
    doubtful = [each.id for each in verdicts if confirmation.needs_confirming(each)]
    if not (doubtful or untimed or unchecked):
        return verdicts
    wanted = list(dict.fromkeys([*doubtful, *untimed, *unchecked]))
    live = {each.id: each for each in measuring.ab(job.flags, base, wanted)}
    doubtful += [name for name in unchecked if name in live and live[name].fails]
    settled = [confirmation.settle(v, live.get(v.id)) if v.id in doubtful else v for v in verdicts]
    return with_unpaired_explained(settled + [live[each] for each in untimed if each in live])


def _needs_output_of_base(row: Row) -> bool:
    has_tensors = row["environment"].get("versions", {}).keys() & {"torch", "numpy"}
    is_own = row["measure"] in REPEATED and row["baseline"] is None
    return bool(has_tensors) and is_own and row.get("unchecked_reason") == NO_REFERENCE


def _write_report(job: Job, past: list[Path], verdicts: list[Verdict]) -> None:
    followed = timeline.follow(sources.runs_as_listed([*past, job.results]), job.flags.policy)
    final = {each.id: each for each in verdicts}
    for series in followed.series:
        if series.runs[-1] == len(followed.runs) - 1:
            series.verdict = final[series.latest["id"]]
    write_text(job.report, page.render(content.content(followed, []), job.name))
