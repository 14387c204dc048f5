"""`ab BASE [NEW]`: measures two revisions or two environments side by side."""

import argparse
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cli.commands import live_options, selecting, verdict_options
from orchestrator.errors import FAILED, Error, UsageError

if TYPE_CHECKING:
    from orchestrator.runner.lab import Lab
    from orchestrator.runner.trial import Side
    from orchestrator.vcs.repository import Commit
    from orchestrator.workflows.live.sides import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("base", nargs="?", metavar="BASE", help="a git revision; optional if the Pythons are named")
    add("new", nargs="?", metavar="NEW", help="a git revision (default: the working tree)")
    for side in ("base", "new"):
        add(
            f"--{side}-python",
            type=_interpreter,
            metavar="PYTHON",
            help=f"the interpreter or virtual environment for {side.upper()} (default: this one)",
        )
    add("--output", type=Path, metavar="FILE", help="a results file to append NEW's rows to")
    verdict_options.add_verdict_arguments(parser)
    live_options.add_live_arguments(parser, "NEW")
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator import store
    from orchestrator.cli.commands import labs
    from orchestrator.report import summary
    from orchestrator.vcs import repository
    from orchestrator.workflows.live import comparison, sides

    if not (arguments.base or arguments.base_python or arguments.new_python):
        raise UsageError("name a revision to compare with, such as `ab main`, or a --base-python")
    if arguments.output:
        if arguments.shard:
            raise UsageError("--output cannot keep a shard of a comparison; use `run --shard`")
        store.ensure_writable(arguments.output)
    workspace = None
    commits: list[Commit | None] = [None, None]
    if arguments.base or arguments.build:
        workspace = sides.find_workspace(arguments.suite, arguments.build)
        commits = [
            None if revision is None else repository.resolve(workspace.top, revision)
            for revision in (arguments.base, arguments.new)
        ]

    rules = comparison.Rules(
        verdict_options.policy_from(arguments), arguments.budget, arguments.quick
    )
    with labs.opened(arguments) as lab:
        base, new = _sides(lab, arguments, workspace, commits)
        found = comparison.compare(lab, base, new, selecting.selection(arguments), rules, workspace)
        if arguments.output and not found.failed:
            store.append(arguments.output, found.new_rows)

    if not found.verdicts and not found.failed:
        raise Error("nothing that was selected could run")
    for line in summary.note_lines(found.new_rows):
        print(line, file=sys.stderr)
    verdicts = [live_options.with_command(each, commits, arguments) for each in found.verdicts]
    exit_code = verdict_options.report_verdicts(verdicts, arguments)
    if found.failed:
        unwritten = "; nothing was written" if arguments.output else ""
        print(f"{len(found.failed)} failed: {', '.join(found.failed)}{unwritten}", file=sys.stderr)
        return FAILED
    return exit_code


def _sides(
    lab: "Lab",
    arguments: argparse.Namespace,
    workspace: "Workspace | None",
    commits: "list[Commit | None]",
) -> "tuple[Side, Side]":
    from orchestrator.cli.commands import labs
    from orchestrator.workflows.live import sides

    made = []
    for role, commit in zip(("base", "new"), commits, strict=True):
        python = getattr(arguments, f"{role}_python") or sys.executable
        if workspace:
            side = sides.make_side(lab, workspace, commit, python)
        else:
            side = labs.only_side(arguments)._replace(name=python, python=python)
        made.append(side._replace(name=f"{role} ({side.name})"))
    base, new = made
    if not new.project.suite.is_dir():
        raise UsageError(f"{new.name} has no suite {new.project.suite.name}; does git ignore it?")
    if arguments.same_suite:
        return sides.with_suite_of(new, base), new
    if not base.project.suite.is_dir():
        lab.progress.say(f"warning: {base.name} has no suite. --same-suite would lend it NEW's.")
    return base, new


def _interpreter(text: str) -> str:
    """Links are not followed: a virtual environment's interpreter is a link out of it."""
    path = Path(text).expanduser()
    found = shutil.which(path / "bin" / "python" if path.is_dir() else text)
    if not found:
        raise argparse.ArgumentTypeError(f"{text} is neither a program nor a virtual environment")
    return str(Path(found).absolute())
