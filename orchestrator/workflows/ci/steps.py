"""Measures a build, then publishes it if it is main's, or else judges it."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from orchestrator import store
from orchestrator.analysis.history.judging import judge_run
from orchestrator.analysis.history.runs import History
from orchestrator.analysis.verdicts.verdict import Judgement, Verdict, with_prefix
from orchestrator.errors import BAD_USAGE, Error, UsageError
from orchestrator.formats.files import write_text
from orchestrator.planning import search_paths
from orchestrator.report import page
from orchestrator.report.page import content, sources, timeline
from orchestrator.vcs import repository
from orchestrator.workflows.ci import confirming, measuring, shards
from orchestrator.workflows.ci.build import Build
from orchestrator.workflows.ci.history import Branch, Folder
from orchestrator.workflows.ci.measuring import Flags, Measured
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
    return shards.measure(job.flags, job.folder, job.build, index, count)


def finish(job: Job) -> Outcome:
    return _conclude(job, lambda: shards.join(job.folder, job.build.commit, job.results))


def _conclude(job: Job, measure: Callable[[], Measured]) -> Outcome:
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
        measured = measuring.check(job.flags) if basis == "ab" else measure()
        if measured.failures and (build.is_main or not measured.needs_base):
            return Outcome(basis=basis, base=base, failures=list(measured.failures))
        if not (basis == "ab" or measured.failures or measured.has_rows or measured.has_untimed):
            raise Error("nothing that was selected could run")
        if measured.has_rows:
            judgement = _against_history(job, head, base, past)
        elif build.is_main:  # every row is a kernel that needs a GPU, so nothing is published
            judgement = Judgement([])
        else:
            basis, judgement = "ab", measuring.ab(job.flags, base)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        # By now git has worked, so when it fails, origin is out of reach: no fault of the flags.
        is_bad_usage = error.exit_code == BAD_USAGE and not isinstance(error, repository.GitFailed)
        return Outcome(basis=basis, base=base, failure=str(error), is_bad_usage=is_bad_usage)
    verdicts, failures = list(judgement.verdicts), list(judgement.failures)
    if measured.has_rows:
        _write_report(job, past, verdicts)
    judged = {each.id for each in verdicts}
    skips = {n: why for n, why in {**measured.skips, **judgement.skips}.items() if n not in judged}
    return Outcome(basis=basis, base=base, verdicts=verdicts, failures=failures, skips=skips)


def _against_history(job: Job, head: str, base: str, past: list[Path]) -> Judgement:
    rows = store.latest_run(job.results)
    if rows[0]["commit"] != head:
        raise Error(f"the results are of {rows[0]['commit']}, and this build of {head}")
    history = History()
    for stored in sources.runs_as_listed(past):
        history.add(stored.rows)
    # What has been merged can no longer be refused, and must be published all the same.
    policy = replace(job.flags.policy, advisory=("all",)) if job.build.is_main else job.flags.policy
    verdicts = judge_run(history, rows, policy, job.results)
    verdicts = with_prefix(verdicts, search_paths.shell_prefix())
    if job.build.is_main:
        job.history.publish(job.results, rows[0])
        return Judgement(verdicts)
    return confirming.confirmed(job.flags, base, verdicts, rows)


def _write_report(job: Job, past: list[Path], verdicts: list[Verdict]) -> None:
    followed = timeline.follow(sources.runs_as_listed([*past, job.results]), job.flags.policy)
    final = {each.id: each for each in verdicts}
    for series in followed.series:
        if series.runs[-1] == len(followed.runs) - 1:
            series.verdict = final[series.latest["id"]]
    write_text(job.report, page.render(content.content(followed, []), job.name))
