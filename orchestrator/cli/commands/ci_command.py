"""`ci [STEP]`: what a GitHub Actions or Buildkite job runs."""

import argparse
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cli.commands import live_options, selecting, verdict_options
from orchestrator.errors import OK, UsageError
from orchestrator.workflows.ci import ownership

if TYPE_CHECKING:
    from orchestrator.workflows.ci.build import Build
    from orchestrator.workflows.ci.measuring import Flags

_STEPS = {
    "run": "measure, then publish on main or else judge (the default)",
    "shard": "measure one part, beside the merge base on a pull request",
    "finish": "join what the shards found, then publish or comment",
    "plan": "say whether the benchmarks and the tests should run",
    "comment": "comment for a fork's pull request, in a workflow_run job",
}
_ARTIFACTS = Path("benchmark-results")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    steps = "; ".join(f"{name}: {summary}" for name, summary in _STEPS.items())
    add("step", nargs="?", choices=_STEPS, default="run", help=steps)
    add(
        "--flags",
        default="",
        metavar="WORDS",
        help="for run and ab, as one quoted word: --flags='--group latency --threshold 3%%'",
    )
    add(
        "--name",
        type=_name,
        default="benchmarks",
        help="of this set-up's history, comment and artifacts (default: benchmarks)",
    )
    where = parser.add_mutually_exclusive_group().add_argument
    where(
        "--history-branch",
        default="benchmark-history",
        metavar="BRANCH",
        help="on origin (default: benchmark-history)",
    )
    where("--history-folder", type=Path, metavar="DIR", help="keep the history here instead")
    add("--thorough", action="store_true", help="also run check --thorough")
    add(
        "--explain",
        type=Path,
        metavar="DIR",
        help="for diffs and traces (default: among the artifacts)",
    )
    add("--main-branch", metavar="BRANCH", help="the one that publishes (default: the service's)")
    add("--shard", metavar="I/N", help="for the shard step (default: Buildkite's parallel job)")


@ownership.checkout_trusted()
def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.workflows.ci import announcing, build, forks

    if arguments.shard and arguments.step != "shard":
        raise UsageError("--shard belongs to the shard step")
    if arguments.step == "comment":
        forks.comment(arguments.name)
        return OK
    this = build.current(arguments.main_branch)
    directives = build.directives(this)
    reason = build.reason_to_skip(this, directives)
    if arguments.step == "plan" and not reason and _can_reach_no_row(arguments, this):
        reason = "only documents or comments changed"
    if reason:
        print(f"benchmarks skipped: {reason}", file=sys.stderr)
        announcing.append_to("GITHUB_STEP_SUMMARY", f"Benchmarks skipped: {reason}.\n")
    if arguments.step == "plan":
        plan = f"benchmarks={not reason}\ntests={not directives.only_benchmarks}\n".lower()
        print(plan, end="")
        announcing.append_to("GITHUB_OUTPUT", plan)
        return OK
    return OK if reason else _measure(arguments, this, _flags(arguments, directives.accept))


def _can_reach_no_row(arguments: argparse.Namespace, build: "Build") -> bool:
    from orchestrator.workflows.ci import documents

    if build.is_main or "--affected" not in _words(arguments.flags):
        return False
    return documents.are_all_that_changed(build.top, build.merge_base(build.head))


def _measure(arguments: argparse.Namespace, build: "Build", flags: "Flags") -> int:
    import msgspec

    from orchestrator.formats.files import write_text
    from orchestrator.workflows.affected.records import SUFFIX
    from orchestrator.workflows.ci import announcing, history, outcome, steps
    from orchestrator.workflows.ci.kept_records import KeptRecords

    name = arguments.name
    folder = _ARTIFACTS / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make {folder}: {error.strerror}") from None
    (folder / outcome.FILE_NAME).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:

        def kept(place: str, suffix: str) -> history.Folder | history.Branch:
            if arguments.history_folder:
                return history.Folder(build.top, arguments.history_folder / place, suffix)
            return history.Branch(build.top, arguments.history_branch, place, Path(scratch), suffix)

        records = KeptRecords(kept(f".reach/{name}", SUFFIX), Path(scratch, ".records"))
        if build.is_main or flags.is_affected:
            flags = flags._replace(given={**flags.given, "records": records.folder})
        job = steps.Job(build, name, flags, folder, kept(name, ".jsonl"), records)
        if arguments.step == "shard":
            return steps.shard(job, *_shard(arguments.shard))
        found = steps.finish(job) if arguments.step == "finish" else steps.run(job)
    write_text(folder / outcome.FILE_NAME, msgspec.json.encode(found).decode())
    announcing.announce(build, name, found)
    return found.exit_code


def _flags(arguments: argparse.Namespace, accepted: list[str]) -> "Flags":
    """Parses --flags, so that a mistake is refused now, and not when `ab` is first needed."""
    from orchestrator.workflows import options
    from orchestrator.workflows.ci.measuring import Flags

    parser = _parser()
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)
    verdict_options.add_policy_arguments(parser)
    live_options.add_affected_argument(parser)
    live_options.add_live_arguments(parser, "NEW")
    parser.add_argument("--accept", action="append", default=[])
    parser.add_argument("--thorough", action="store_true")
    given = vars(parser.parse_args(selecting.joined_modules(_words(arguments.flags))))
    if given["shard"]:
        raise UsageError("--shard goes to the shard step, not into --flags")
    # A commit's message adds to the flags and the settings alike.
    given["accept"] = [*options.policy(given).accept, *accepted]
    given["explain"] = arguments.explain or _ARTIFACTS / arguments.name / "explanations"
    return Flags(given, given.pop("thorough") or arguments.thorough)


def _words(flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError as error:
        raise UsageError(f"cannot read --flags: {error}") from None


def _parser() -> argparse.ArgumentParser:
    return argparse.ArgumentParser(prog="ci --flags", add_help=False, allow_abbrev=False)


def _shard(text: str | None) -> tuple[int, int]:
    """Gives this job's shard, counted from 1, and the number of shards."""
    if text:
        selecting.add_selection_arguments(parser := _parser())
        index, count = parser.parse_args([f"--shard={text}"]).shard
        return index, count
    if "BUILDKITE_PARALLEL_JOB" not in os.environ:
        raise UsageError("the shard step needs --shard I/N, or Buildkite's `parallelism`")
    job, count = (int(os.environ[f"BUILDKITE_PARALLEL_JOB{end}"]) for end in ("", "_COUNT"))
    return job + 1, count


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not up to 64 letters, digits, _ . and -")
    return text
