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
from orchestrator.errors import BAD_USAGE, FAILED, Error, UsageError
from orchestrator.formats.files import write_text
from orchestrator.planning import search_paths
from orchestrator.report import page
from orchestrator.report.page import content, sources, timeline
from orchestrator.vcs import repository
from orchestrator.workflows.ci import confirming, measuring, shards
from orchestrator.workflows.ci.build import Build
from orchestrator.workflows.ci.history import Branch, Folder, Stamp
from orchestrator.workflows.ci.kept_records import KeptRecords
from orchestrator.workflows.ci.measuring import Flags, Measured
from orchestrator.workflows.ci.outcome import Basis, Outcome


class Job(NamedTuple):
    build: Build
    name: str
    flags: Flags
    folder: Path  # for what the build keeps as artifacts
    history: Branch | Folder
    records: KeptRecords

    @property
    def results(self) -> Path:
        return self.folder / "results.jsonl"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"


def run(job: Job) -> Outcome:
    """Does the whole job: publishes a build of main, or judges a pull request."""
    head, base = _begin(job)
    is_main = job.build.is_main
    past = job.history.runs_up_to(base) if is_main or not job.flags.needs_both_sides else []
    if not (is_main or past):
        _fetch_records(job, base)
        return _outcome("ab", base, lambda: _side_by_side(job, base))
    return _conclude(job, head, base, past, lambda: measuring.run(job.flags, job.results))


def shard(job: Job, index: int, count: int) -> int:
    """Does one shard's part of the job, and returns its exit code."""
    build = job.build
    if build.is_main:
        return shards.measure(job.flags, job.folder, build.commit, (index, count), job.records)
    base = build.merge_base(build.head)
    _fetch_records(job, base)
    return shards.compare(job.flags, job.folder, build.commit, (index, count), base)


def finish(job: Job) -> Outcome:
    """Joins the shards, and publishes or judges. It runs no project code, so it needs no GPU."""
    (head, base), commit = _begin(job), job.build.commit
    if not job.build.is_main:
        return _outcome("ab", base, lambda: ("ab", shards.join_verdicts(job.folder, commit)))
    past = job.history.runs_up_to(base)
    return _conclude(
        job, head, base, past, lambda: shards.join(job.folder, commit, job.results, job.records)
    )


def _begin(job: Job) -> tuple[str, str]:
    """Gives the hashes of HEAD and of its merge base."""
    build = job.build
    head = build.head
    base = build.merge_base(head)
    if build.is_main and base != head:
        raise UsageError(f"will not publish {head[:10]}: it is not on {build.base_branch}")
    job.results.unlink(missing_ok=True)
    job.report.unlink(missing_ok=True)
    return head, base


def _fetch_records(job: Job, base: str) -> None:
    if job.flags.is_affected:
        job.records.fetch(base)


def _side_by_side(job: Job, base: str) -> tuple[Basis, Judgement]:
    judgement, rows = measuring.compare(job.flags, base)
    if rows and judgement.exit_code != FAILED and (past := job.history.runs_up_to(base)):
        store.append(job.results, rows)
        _write_report(job, past, list(judgement.verdicts))
    return "ab", judgement


def _conclude(
    job: Job, head: str, base: str, past: list[Path], measure: Callable[[], Measured]
) -> Outcome:
    """Calls `measure` for the build's own rows, and judges those against the `past` runs."""
    is_main = job.build.is_main
    basis: Basis = "main" if is_main else "history"

    def judge() -> tuple[Basis, Judgement]:
        measured = measure()
        if measured.failures and (is_main or not measured.needs_base):
            return basis, Judgement([], measured.failures)
        if not (measured.failures or measured.has_rows or measured.has_untimed):
            raise Error("nothing that was selected could run")
        if is_main:
            job.records.publish(head)
        elif not measured.has_rows:
            return "ab", _with_skips(measuring.ab(job.flags, base), measured)
        if not measured.has_rows:  # every row is a kernel that needs a GPU, so none is published
            return basis, Judgement([], skips=measured.skips)
        judgement = _against_history(job, head, base, past)
        _write_report(job, past, list(judgement.verdicts))
        return basis, _with_skips(judgement, measured)

    return _outcome(basis, base, judge)


def _with_skips(judgement: Judgement, measured: Measured) -> Judgement:
    return judgement._replace(skips={**measured.skips, **judgement.skips})


def _outcome(basis: Basis, base: str, judge: Callable[[], tuple[Basis, Judgement]]) -> Outcome:
    """Calls `judge`, and makes an outcome of its result or of its error.

    `basis` is used only for an error.
    """
    try:
        basis, found = judge()
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        # By now git has worked, so when it fails, origin is out of reach: no fault of the flags.
        is_bad_usage = error.exit_code == BAD_USAGE and not isinstance(error, repository.GitFailed)
        return Outcome(basis=basis, base=base, failure=str(error), is_bad_usage=is_bad_usage)
    judged = {each.id for each in found.verdicts}
    return Outcome(
        basis=basis,
        base=base,
        verdicts=list(found.verdicts),
        failures=list(found.failures),
        skips={name: why for name, why in found.skips.items() if name not in judged},
        coverage=found.coverage,
    )


def _against_history(job: Job, head: str, base: str, past: list[Path]) -> Judgement:
    """Judges the build's rows. Main's are then published, and a pull request's confirmed."""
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
        job.history.publish(job.results, Stamp(rows[0]["started"], head, rows[0]["run"]))
        return Judgement(verdicts)
    return confirming.confirmed(job.flags, base, verdicts, rows)


def _write_report(job: Job, past: list[Path], verdicts: list[Verdict]) -> None:
    followed = timeline.follow(sources.runs_as_listed([*past, job.results]), job.flags.policy)
    followed.replace_latest_verdicts(verdicts)
    write_text(job.report, page.render(content.content(followed, []), job.name))
