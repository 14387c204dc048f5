"""What the CI service says of this build, and what its commit message asks for."""

import json
import os
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from orchestrator.errors import UsageError
from orchestrator.vcs import repository
from orchestrator.workflows.ci import remote

# Other events run on main's ref too, but often to check out a stranger's code.
_PUBLISHING_EVENTS = ("push", "schedule", "workflow_dispatch")


class Build(NamedTuple):
    service: Literal["github", "buildkite"]
    top: Path  # of the checkout
    commit: str  # as it was pushed; a pull request's checkout may be its merge with the base
    base_branch: str  # the pull request's, or else main
    is_main: bool
    pull_request: int | None = None
    is_draft: bool = False
    is_fork: bool = False
    url: str | None = None


class Wishes(NamedTuple):
    skip_benchmarks: bool
    only_benchmarks: bool
    accept: list[str]


def current(main_branch: str | None) -> Build:
    if os.environ.get("GITHUB_ACTIONS") == "true":
        return _on_github(main_branch)
    if os.environ.get("BUILDKITE") == "true":
        return _on_buildkite(main_branch)
    raise UsageError("ci runs inside GitHub Actions or Buildkite. Elsewhere, use `ab main`.")


def wishes(build: Build) -> Wishes:
    remote.ensure_commit(build.top, build.commit)
    message = repository.git(
        build.top, "log", "-1", "--no-show-signature", "--format=%B", build.commit, "--"
    )
    return Wishes(
        "[skip benchmarks]" in message.lower(),
        "[only benchmarks]" in message.lower(),
        re.findall(r"\[accept benchmark ([^\s\]]+)\]", message, re.IGNORECASE),
    )


def reason_to_skip(build: Build, asked: Wishes) -> str | None:
    if asked.skip_benchmarks:
        return "the commit message says [skip benchmarks]"
    return "the pull request is a draft" if build.is_draft else None


def github_event() -> tuple[str, Any]:
    """Its name and its payload."""
    try:
        payload = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        return os.environ["GITHUB_EVENT_NAME"], payload
    except (KeyError, OSError, ValueError) as error:
        raise UsageError(f"cannot read GitHub's event: {error!r}") from None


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
        is_main = name in _PUBLISHING_EVENTS and os.environ["GITHUB_REF"] == f"refs/heads/{main}"
        return Build("github", top, repository.resolve(top, "HEAD").hash, main, is_main, url=url)
    request = event["pull_request"]
    return Build(
        "github",
        top,
        commit=request["head"]["sha"],
        base_branch=request["base"]["ref"],
        is_main=False,
        pull_request=request["number"],
        is_draft=request["draft"],
        is_fork=(request["head"]["repo"] or {}).get("full_name") != project,
        url=url,
    )


def _on_buildkite(main_branch: str | None) -> Build:
    def setting(name: str) -> str:
        return os.environ.get(f"BUILDKITE_{name}", "")

    top = repository.top_of(Path.cwd())
    main = main_branch or setting("PIPELINE_DEFAULT_BRANCH") or "main"
    number = int(setting("PULL_REQUEST")) if setting("PULL_REQUEST").isdecimal() else None
    return Build(
        "buildkite",
        top,
        commit=repository.resolve(top, "HEAD").hash,
        base_branch=setting("PULL_REQUEST_BASE_BRANCH") or main,
        # A fork's branch may be called main too.
        is_main=number is None and setting("BRANCH") == main,
        pull_request=number,
        is_draft=setting("PULL_REQUEST_DRAFT") == "true",
        url=setting("BUILD_URL") or None,
    )
