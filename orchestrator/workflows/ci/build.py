"""What the CI service says of this build, and what its commit message asks for."""

import os
import re
import sys
from pathlib import Path
from typing import Any, Literal, NamedTuple

import orjson

from orchestrator.errors import UsageError
from orchestrator.vcs import repository
from orchestrator.workflows.ci import merge_queue, remote
from orchestrator.workflows.ci.merge_queue import QueueEntry

# Other events run on main's ref too, but often to check out a stranger's code.
_PUBLISHING_EVENTS = ("push", "schedule", "workflow_dispatch")
_HASH = r"[0-9a-f]{40,64}"
_TEST_MERGE_SUBJECT = re.compile(f"Merge (?P<own>{_HASH}) into {_HASH}")  # as GitHub words it


class Build(NamedTuple):
    """The commit that a CI job runs on, and how it came to be built."""

    service: Literal["github", "buildkite"]
    top: Path  # of the checkout
    commit: str  # as it was pushed; a pull request's checkout may be its merge with the base
    base_branch: str  # the pull request's, or else main
    is_main: bool
    pull_request: int | None = None
    skips_as_draft: bool = False
    is_fork: bool = False
    url: str | None = None
    queue_entry: QueueEntry | None = None

    @property
    def head(self) -> str:
        return repository.resolve(self.top, "HEAD").hash

    def merge_base(self, head: str) -> str:
        """Gives the commit to compare with.

        In a merge queue it is the entry ahead, so that none is blamed for another's change.
        """
        ahead = self.queue_entry.base_commit if self.queue_entry else None
        return remote.merge_base(self.top, head, self.base_branch, ahead)


class Directives(NamedTuple):
    """What a commit's message asks for, with tags such as [skip benchmarks]."""

    skip_benchmarks: bool
    only_benchmarks: bool
    accept: list[str]


def current(main_branch: str | None) -> Build:
    """Describes this build from the variables that GitHub Actions or Buildkite has set."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        return _on_github(main_branch)
    if os.environ.get("BUILDKITE") == "true":
        return _on_buildkite(main_branch)
    raise UsageError("ci runs inside GitHub Actions or Buildkite. Elsewhere, use `ab main`.")


def directives(build: Build) -> Directives:
    """Reads the tags in the message of the commit that was pushed."""
    commit = _queued_commit(build.top, build.queue_entry) if build.queue_entry else build.commit
    if commit is None:
        print("warning: cannot find the queued pull request's own commit message", file=sys.stderr)
        return Directives(skip_benchmarks=False, only_benchmarks=False, accept=[])
    remote.ensure_commit(build.top, commit)
    message = repository.git(
        build.top, "log", "-1", "--no-show-signature", "--format=%B", commit, "--"
    )
    return Directives(
        "[skip benchmarks]" in message.lower(),
        # The queue is the last place where the tests can stop a merge.
        "[only benchmarks]" in message.lower() and not build.queue_entry,
        re.findall(r"\[accept benchmark ([^\s\]]+)\]", message, re.IGNORECASE),
    )


def reason_to_skip(build: Build, asked: Directives) -> str | None:
    if asked.skip_benchmarks:
        return "the commit message says [skip benchmarks]"
    return "the pull request is a draft" if build.skips_as_draft else None


def github_event() -> tuple[str, Any]:
    """Gives the name and the payload of the event that started the workflow."""
    try:
        payload = orjson.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        return os.environ["GITHUB_EVENT_NAME"], payload
    except (KeyError, OSError, ValueError) as error:
        raise UsageError(f"cannot read GitHub's event: {error!r}") from None


def _queued_commit(top: Path, entry: QueueEntry) -> str | None:
    """Fetches the queued pull request's own commit.

    The message of the queue's commit will not do, since it may quote any of its commits.
    """
    number = entry.pull_request
    return remote.fetch_ref(top, f"refs/pull/{number}/head") if number else None


def _on_github(main_branch: str | None) -> Build:
    name, event = github_event()
    if name in ("pull_request_target", "workflow_run"):
        raise UsageError(
            f"{name} would give the benchmarks' code a write token. Use pull_request, and only "
            "the comment step in a workflow_run job."
        )
    top = repository.top_of(Path.cwd())
    main = main_branch or event.get("repository", {}).get("default_branch") or "main"
    server, project, run = (
        os.environ.get(f"GITHUB_{part}") for part in ("SERVER_URL", "REPOSITORY", "RUN_ID")
    )
    url = f"{server}/{project}/actions/runs/{run}"
    if name != "pull_request":
        ref, group = os.environ["GITHUB_REF"], event.get("merge_group", {})
        queued = merge_queue.entry(ref, group.get("base_ref", ""), group.get("base_sha", ""))
        return Build(
            "github",
            top,
            commit=repository.resolve(top, "HEAD").hash,
            base_branch=queued.base_branch if queued else main,
            is_main=name in _PUBLISHING_EVENTS and ref == f"refs/heads/{main}",
            url=url,
            queue_entry=queued,
        )
    request = event["pull_request"]
    return Build(
        "github",
        top,
        commit=request["head"]["sha"],
        base_branch=request["base"]["ref"],
        is_main=False,
        pull_request=request["number"],
        skips_as_draft=request["draft"] and not _workflow_misses_ready_for_review(top),
        is_fork=(request["head"]["repo"] or {}).get("full_name") != project,
        url=url,
    )


def _workflow_misses_ready_for_review(top: Path) -> bool:
    """Whether the workflow would not run again when a draft becomes ready.

    That is so with GitHub's default triggers, and a skipped draft's pass would let it be merged.
    """
    named = re.search(r"\.github/workflows/[^@]+", os.environ.get("GITHUB_WORKFLOW_REF", ""))
    if not named:
        return False
    workflow = top / named[0]  # not in the checkout if it is an organisation's
    text = workflow.read_bytes() if workflow.is_file() else b""
    if re.search(rb"^[^#\n]*ready_for_review", text, re.MULTILINE):
        return False
    print(f"this draft is measured: found no ready_for_review in {named[0]}", file=sys.stderr)
    return True


def _on_buildkite(main_branch: str | None) -> Build:
    """Describes a Buildkite build.

    A draft is measured too: by default Buildkite starts no build when it becomes ready.
    """
    top = repository.top_of(Path.cwd())
    head = repository.resolve(top, "HEAD")
    main = main_branch or _buildkite("PIPELINE_DEFAULT_BRANCH") or "main"
    number = int(_buildkite("PULL_REQUEST")) if _buildkite("PULL_REQUEST").isdecimal() else None
    names = ("BRANCH", "MERGE_QUEUE_BASE_BRANCH", "MERGE_QUEUE_BASE_COMMIT")
    queued = merge_queue.entry(*map(_buildkite, names)) if number is None else None
    base_branch = queued.base_branch if queued else _buildkite("PULL_REQUEST_BASE_BRANCH")
    return Build(
        "buildkite",
        top,
        commit=head.hash if number is None else _pushed_commit(head),
        base_branch=base_branch or main,
        # A fork's branch may be called main too.
        is_main=number is None and _buildkite("BRANCH") == main,
        pull_request=number,
        url=_buildkite("BUILD_URL") or None,
        queue_entry=queued,
    )


def _pushed_commit(head: repository.Commit) -> str:
    """Gives the pull request's own commit, even if Buildkite checked out GitHub's test merge."""
    if _buildkite("PULL_REQUEST_USING_MERGE_REFSPEC") == "true":
        named = _buildkite("PULL_REQUEST_HEAD_COMMIT") or _buildkite("COMMIT")
        if re.fullmatch(_HASH, named) and named != head.hash:
            return named
    # Not by its parents: a shallow clone hides them, and a pushed commit may be a merge too.
    test_merge = _TEST_MERGE_SUBJECT.fullmatch(head.subject)
    return test_merge["own"] if test_merge else head.hash


def _buildkite(name: str) -> str:
    return os.environ.get(f"BUILDKITE_{name}", "")
