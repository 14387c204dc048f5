"""Builds the sides at once. A build that this may have spoilt is made again, clean and alone."""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from orchestrator.process import building
from orchestrator.process.building import Build, BuildFailed
from orchestrator.workflows.live.builds.kept_tree import KeptTree


class Job(NamedTuple):
    build: Build
    kept: KeptTree | None


def build_all(
    jobs: Sequence[Job], say: Callable[[str], None], doubts_failures: bool = True
) -> None:
    """Runs the builds together, and raises BuildFailed if one fails for good.

    With `doubts_failures`, an incremental build that fails is tried again from clean.
    """
    again = []
    with contextlib.closing(building.run_together([each.build for each in jobs])) as ended:
        for index, failure in ended:
            job = jobs[index]
            if why := _why_again(job, failure, len(jobs) > 1, doubts_failures):
                say(f"the build of {job.build.name} {why}, so it is made again")
                again.append(job)
                continue
            if job.kept:
                job.kept.seal(is_built=not failure)
            if failure:
                raise failure
    for job in again:
        if job.kept:
            job.kept.clean()
        build_all([job], say)


def _why_again(job: Job, failure: BuildFailed | None, is_shared: bool, doubts: bool) -> str | None:
    """Says why a build must be made again, or returns None if its result can be believed."""
    if failure and failure.may_lack_memory and is_shared:
        return "ran out of memory beside the other side's"
    if failure and doubts and job.kept and job.kept.is_incremental:
        return "failed on top of an earlier one"
    if not failure and job.kept and job.kept.has_ignored_an_edit():
        return "wrote nothing, though a compiled source has changed"
    return None
