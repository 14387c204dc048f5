"""Comments for a pull request whose own job could not, from a job that never runs its code.

That code wrote the artifact. So the pull request is found from GitHub's own event, and the
artifact gives only typed values, which are rendered here.
"""

import dataclasses
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.errors import UsageError
from orchestrator.workflows.ci import announcing
from orchestrator.workflows.ci.build import github_event
from orchestrator.workflows.ci.outcome import FILE_NAME, Outcome, footer

_MOST_ARTIFACT_BYTES, _MOST_OUTCOME_BYTES = 256 * 2**20, 8 * 2**20
_REPOSITORY = "repos/{owner}/{repo}"  # gh fills these in


def comment(name: str) -> None:
    event_name, event = github_event()
    if event_name != "workflow_run":
        raise UsageError(f"the comment step belongs in a workflow_run job, not in {event_name}")
    run = event["workflow_run"]
    numbers = _pull_requests(run) if run["event"] == "pull_request" else []
    if not numbers:
        print("no comment: the run is not the latest of an open pull request", file=sys.stderr)
        return
    if (outcome := _download(run["id"], name)) is None:
        print(f"no comment: the run left no outcome of {name}", file=sys.stderr)
        return
    commit = run["head_sha"]
    verdicts = [_with_own_command(each, outcome.base, commit) for each in outcome.verdicts]
    outcome = msgspec.structs.replace(outcome, verdicts=verdicts)
    closing = f"{footer(name, commit, run['html_url'])} As reported by this pull request's own job."
    for number in numbers:
        announcing.comment(number, commit, name, outcome, closing)


def _pull_requests(run: Any) -> list[int]:
    """The event's own list is empty for a fork."""
    if not (source := run["head_repository"]):
        return []
    found = _get("pulls", f"head={source['owner']['login']}:{run['head_branch']}")
    return [
        each["number"]
        for each in found
        if each["head"]["sha"] == run["head_sha"]
        and (each["head"]["repo"] or {}).get("id") == source["id"]
    ]


def _download(run_id: int, name: str) -> Outcome | None:
    if not (artifacts := _get(f"actions/runs/{run_id}/artifacts", f"name={name}")["artifacts"]):
        return None
    if any(each["size_in_bytes"] > _MOST_ARTIFACT_BYTES for each in artifacts):
        raise UsageError(f"the artifact {name} is over {_MOST_ARTIFACT_BYTES >> 20} MiB")
    with tempfile.TemporaryDirectory() as folder:
        announcing.client("gh", "run", "download", str(run_id), "--name", name, "--dir", folder)
        path = Path(folder, FILE_NAME)
        if path.is_symlink() or not path.is_file():
            return None
        if path.stat().st_size > _MOST_OUTCOME_BYTES:
            raise UsageError(f"the artifact's {FILE_NAME} is over {_MOST_OUTCOME_BYTES >> 20} MiB")
        try:
            return msgspec.json.decode(path.read_bytes(), type=Outcome)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            # The error would quote the file, and GitHub obeys commands that it finds in a log.
            raise UsageError(f"the artifact's {FILE_NAME} is not an outcome") from None


def _with_own_command(verdict: Verdict, base: str, commit: str) -> Verdict:
    """A maintainer will paste it into a shell."""
    words = ["python", "-m", "orchestrator", "ab", base[:10], commit[:10], f"--filter={verdict.id}"]
    return dataclasses.replace(verdict, command=shlex.join(words) if verdict.command else None)


def _get(path: str, query: str) -> Any:
    return announcing.gh_json(
        "api", f"{_REPOSITORY}/{path}", "--method", "GET", "--raw-field", query
    )
