"""Starts `run` and `ab`, which execute the project's code, with no token in their environment."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from orchestrator.analysis.verdicts.verdict import Policy, Verdict
from orchestrator.errors import BAD_USAGE, OK, REGRESSION, Error
from orchestrator.report.failures import KEEP_PASSING_HINT

_TOKENS = (
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "BUILDKITE_AGENT_ACCESS_TOKEN",
)
_PROGRESS = re.compile(r"\[[\d:]+\] ")
_EMPTY_ENDINGS = ("error: nothing that was selected could run", "error: this shard is empty")


class Flags(NamedTuple):
    """The user's own words, sorted by the command that understands them."""

    run: list[str]
    ab: list[str]
    ab_unfiltered: list[str]
    policy: Policy
    is_thorough: bool = False


class MeasuringFailed(Error):
    """Its message is the command's log, less the progress."""


class NothingToMeasure(MeasuringFailed):
    """Every selected case skipped, or a shard was given none."""


class _Verdicts(msgspec.Struct):
    rows: list[Verdict]


def run(flags: Flags, results: Path, shard: str | None = None) -> None:
    with suppress(NothingToMeasure):  # `run` then says so, and names the rows that need a GPU
        check(flags, shard)
    _orchestrator("run", *flags.run, f"--output={results}", *([f"--shard={shard}"] * bool(shard)))


def check(flags: Flags, shard: str | None = None) -> None:
    if flags.is_thorough:
        words = [word for word in flags.run if word != "--quick"]
        _orchestrator("check", "--thorough", *words, *([f"--shard={shard}"] * bool(shard)))


def ab(flags: Flags, base: str, ids: Sequence[str] = ()) -> list[Verdict]:
    """Of these rows, or with none named of all that the flags select."""
    selection = [*flags.ab_unfiltered, *(f"--filter={each}" for each in ids)] if ids else flags.ab
    output = _orchestrator("ab", base, "HEAD", *selection, "--format=json")
    return msgspec.json.decode(output, type=_Verdicts).rows


def _orchestrator(command: str, *arguments: str) -> bytes:
    """`run` prints its table to the build's log. What `ab` prints is returned."""
    log = []
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            [sys.executable, "-m", "orchestrator", command, *arguments],
            env={name: value for name, value in os.environ.items() if name not in _TOKENS},
            stdin=subprocess.DEVNULL,
            stdout=output if command == "ab" else None,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as process:
            try:
                for said in process.stderr or ():
                    line = said.replace(KEEP_PASSING_HINT, "")  # --flags refuses that flag
                    sys.stderr.write(line)
                    if not _PROGRESS.match(line):
                        log.append(line)
            except BaseException:
                process.terminate()
                process.communicate()
                raise
        output.seek(0)
        printed = output.read()
    # Python also exits with 1 when it crashes.
    if process.returncode == OK or (process.returncode == REGRESSION and printed):
        return printed
    kind = NothingToMeasure if log and log[-1].startswith(_EMPTY_ENDINGS) else MeasuringFailed
    failure = kind("".join(log) + f"{command} exited with {process.returncode}")
    if process.returncode == BAD_USAGE:
        failure.exit_code = BAD_USAGE
    raise failure
