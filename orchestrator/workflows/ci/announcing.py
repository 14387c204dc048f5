"""Shows an outcome where people look: the log, a step summary or an annotation, and a comment."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from orchestrator.errors import Error
from orchestrator.report.verdicts_table import as_table
from orchestrator.workflows.ci.build import Build
from orchestrator.workflows.ci.outcome import Outcome, footer, markdown

_COMMENT_BYTES = 65_536  # the limit is in characters, each of which takes at least a byte
_SUMMARY_BYTES = 1_000_000  # a step summary and an annotation each hold 1 MiB
_CLIENT_SECONDS = 300


def announce(build: Build, name: str, outcome: Outcome) -> None:
    """A service that refuses gets a warning. The exit code stays the benchmarks' own."""
    if outcome.failure is None:
        print(as_table(outcome.verdicts), end="", flush=True)
    closing = footer(name, build.commit, build.url)
    summary = markdown(outcome, closing, _SUMMARY_BYTES)
    if build.service == "github":
        append_to("GITHUB_STEP_SUMMARY", summary)
    else:
        style = "error" if outcome.exit_code else "success"
        try:
            client("buildkite-agent", "annotate", "--context", name, "--style", style, text=summary)
        except Error as error:
            print(f"warning: no annotation: {error}", file=sys.stderr)
    if build.pull_request is None:
        return
    if build.is_fork:
        print("no comment from here: a fork's token is read-only", file=sys.stderr)
    elif not (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN")):
        print("no comment: GH_TOKEN is not set", file=sys.stderr)
    else:
        try:
            comment(build.pull_request, build.commit, name, outcome, closing)
        except Error as error:
            print(f"warning: no comment: {error}", file=sys.stderr)


def comment(number: int, commit: str, name: str, outcome: Outcome, closing: str) -> None:
    """Replaces the comment that this account last made under this name, or makes the first."""
    marker = f"<!-- orchestrator: {name} -->"
    body = f"{marker}\n{markdown(outcome, closing, _COMMENT_BYTES - len(marker) - 1)}"
    request = gh_json("pr", "view", str(number), "--json", "comments,headRefOid")
    if request["headRefOid"] != commit:
        print(f"no comment: the pull request has moved on from {commit[:10]}", file=sys.stderr)
        return
    # Anyone can type the marker.
    own = [c for c in request["comments"] if c["viewerDidAuthor"] and c["body"].startswith(marker)]
    if own:
        _, _, comment_id = own[-1]["url"].rpartition("#issuecomment-")
        address = f"repos/{{owner}}/{{repo}}/issues/comments/{comment_id}"
        edit = json.dumps({"body": body})
        client("gh", "api", address, "--method", "PATCH", "--input", "-", text=edit)
    else:
        client("gh", "pr", "comment", str(number), "--body-file", "-", text=body)


def append_to(variable: str, text: str) -> None:
    """To the file that GitHub names in this variable."""
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


def gh_json(*arguments: str) -> Any:
    return json.loads(client("gh", *arguments))


def client(*command: str, text: str = "") -> str:
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", timeout=_CLIENT_SECONDS
        )
    except FileNotFoundError:
        raise Error(f"{command[0]} is not on the PATH") from None
    except subprocess.TimeoutExpired:
        raise Error(f"{command[0]} gave no answer in {_CLIENT_SECONDS} s") from None
    if done.returncode:
        raise Error(f"{' '.join(command[:3])} failed: {done.stderr.strip()}")
    return done.stdout
