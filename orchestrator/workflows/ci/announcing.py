"""Shows an outcome where people look: the log, a step summary or an annotation, and a comment."""

import os
import subprocess
import sys
from pathlib import Path

from orchestrator.errors import Error
from orchestrator.report.verdicts.table import as_table
from orchestrator.workflows.ci import github_api
from orchestrator.workflows.ci.build import Build
from orchestrator.workflows.ci.github_api import GitHub, NoToken
from orchestrator.workflows.ci.outcome import Outcome, footer, markdown

_COMMENT_BYTES = 65_536  # the limit is in characters, each of which takes at least a byte
_SUMMARY_BYTES = 1_000_000  # a step summary and an annotation each hold 1 MiB
_AGENT_SECONDS = 300  # generous, since it only has to keep a hung agent from hanging the job


def announce(build: Build, name: str, outcome: Outcome) -> None:
    """Shows the outcome in the log, on the build's page and in the pull request's comment.

    A service that refuses gets a warning. The exit code stays the benchmarks' own.
    """
    if outcome.failure is None:
        print(as_table(outcome.judgement), end="", flush=True)
    closing = footer(name, build.commit, build.url)
    summary = markdown(outcome, closing, _SUMMARY_BYTES)
    if build.service == "github":
        append_to("GITHUB_STEP_SUMMARY", summary)
    else:
        style = "error" if outcome.exit_code else "success"
        try:
            _annotate(name, style, summary)
        except Error as error:
            print(f"warning: no annotation: {error}", file=sys.stderr)
    if build.pull_request is None:
        return
    if build.is_fork:
        print("no comment from here: a fork's token is read-only", file=sys.stderr)
        return
    try:
        github = github_api.from_environment()
        comment(github, build.pull_request, build.commit, name, outcome, closing)
    except NoToken as error:
        print(f"no comment: {error}", file=sys.stderr)
    except Error as error:
        print(f"warning: no comment: {error}", file=sys.stderr)


def comment(
    github: GitHub, number: int, commit: str, name: str, outcome: Outcome, closing: str
) -> None:
    """Replaces the comment that this account last made under this name, or makes the first."""
    marker = f"<!-- orchestrator: {name} -->"
    body = f"{marker}\n{markdown(outcome, closing, _COMMENT_BYTES - len(marker) - 1)}"
    if github.get(f"pulls/{number}")["head"]["sha"] != commit:
        print(f"no comment: the pull request has moved on from {commit[:10]}", file=sys.stderr)
        return
    comments = f"issues/{number}/comments"
    marked = [each for each in github.get_all(comments) if each["body"].startswith(marker)]
    # Anyone can type the marker. A deleted account's comment has no user.
    login = github.login() if marked else None
    if own := [each for each in marked if each["user"] and each["user"]["login"] == login]:
        github.send("PATCH", f"issues/comments/{own[-1]['id']}", body=body)
    else:
        github.add_comment(comments, body)


def append_to(variable: str, text: str) -> None:
    """Appends text to the file that GitHub names in this variable, if it is set."""
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


def _annotate(context: str, style: str, text: str) -> None:
    command = ["buildkite-agent", "annotate", "--context", context, "--style", style]
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", timeout=_AGENT_SECONDS
        )
    except FileNotFoundError:
        raise Error("buildkite-agent is not on the PATH") from None
    except subprocess.TimeoutExpired:
        raise Error(f"buildkite-agent gave no answer in {_AGENT_SECONDS} s") from None
    if done.returncode:
        raise Error(f"buildkite-agent annotate failed: {done.stderr.strip()}")
