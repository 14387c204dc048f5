"""Comments for a pull request whose own job could not, from a job that never runs its code.

That code wrote the artifact. So the pull request is found from GitHub's own event, and the
artifact gives only typed values, which are rendered here.
"""

import dataclasses
import io
import shlex
import sys
import zipfile
import zlib
from typing import Any

import msgspec

from orchestrator.analysis.verdicts.commands import PROGRAM, reproducing_filter
from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.errors import UsageError
from orchestrator.workflows.ci import announcing, github_api
from orchestrator.workflows.ci.build import github_event
from orchestrator.workflows.ci.github_api import GitHub
from orchestrator.workflows.ci.outcome import FILE_NAME, Outcome, footer

# A stranger's code made these files, and they are read into memory.
_MOST_ARTIFACT_BYTES = 256 * 2**20
_MOST_OUTCOME_BYTES = 8 * 2**20


def comment(name: str) -> None:
    """Posts the outcome that the finished workflow run left in the artifact of this name."""
    event_name, event = github_event()
    if event_name != "workflow_run":
        raise UsageError(f"the comment step belongs in a workflow_run job, not in {event_name}")
    run = event["workflow_run"]
    github = github_api.from_environment()
    numbers = _pull_requests(github, run) if run["event"] == "pull_request" else []
    if not numbers:
        print("no comment: the run is not the latest of an open pull request", file=sys.stderr)
        return
    if (outcome := _download(github, run["id"], name)) is None:
        print(f"no comment: the run left no outcome of {name}", file=sys.stderr)
        return
    commit = run["head_sha"]
    verdicts = [_with_own_command(each, outcome.base, commit) for each in outcome.verdicts]
    outcome = msgspec.structs.replace(outcome, verdicts=verdicts)
    closing = f"{footer(name, commit, run['html_url'])} As reported by this pull request's own job."
    for number in numbers:
        announcing.comment(github, number, commit, name, outcome, closing)


def _pull_requests(github: GitHub, run: Any) -> list[int]:
    """Finds the open pull requests whose head the run built. The event lists none for a fork."""
    if not (source := run["head_repository"]):
        return []
    found = github.get_all("pulls", head=f"{source['owner']['login']}:{run['head_branch']}")
    return [
        each["number"]
        for each in found
        if each["head"]["sha"] == run["head_sha"]
        and (each["head"]["repo"] or {}).get("id") == source["id"]
    ]


def _download(github: GitHub, run_id: int, name: str) -> Outcome | None:
    listed = github.get(f"actions/runs/{run_id}/artifacts", name=name)["artifacts"]
    if not (kept := [each for each in listed if not each["expired"]]):
        return None
    latest = max(kept, key=lambda each: each["created_at"])  # a run can be tried again
    if latest["size_in_bytes"] > _MOST_ARTIFACT_BYTES:
        raise UsageError(f"the artifact {name} is over {_MOST_ARTIFACT_BYTES >> 20} MiB")
    if (text := _outcome_in(github.download(f"actions/artifacts/{latest['id']}/zip"))) is None:
        return None
    if len(text) > _MOST_OUTCOME_BYTES:
        raise UsageError(f"the artifact's {FILE_NAME} is over {_MOST_OUTCOME_BYTES >> 20} MiB")
    try:
        return msgspec.json.decode(text, type=Outcome)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        # The error would quote the file, and GitHub obeys commands that it finds in a log.
        raise UsageError(f"the artifact's {FILE_NAME} is not an outcome") from None


def _outcome_in(archive: bytes) -> bytes | None:
    """Reads the outcome from a zip file, or returns None if it has none.

    Nothing is unpacked to disk, and no more is inflated than shows a file to be too large.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files, files.open(FILE_NAME) as file:
            return file.read(_MOST_OUTCOME_BYTES + 1)
    except KeyError:
        return None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise UsageError("the artifact is not a readable zip file") from None


def _with_own_command(verdict: Verdict, base: str, commit: str) -> Verdict:
    """Replaces the artifact's command with one made here, since a maintainer will run it."""
    words = [*PROGRAM, "ab", base[:10], commit[:10], f"--filter={reproducing_filter(verdict)}"]
    return dataclasses.replace(verdict, command=shlex.join(words) if verdict.command else None)
