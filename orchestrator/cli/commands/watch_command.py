"""`watch [BASE]`: a verdict each time that a source file is saved."""

import argparse
import contextlib
import sys
from typing import TYPE_CHECKING

from orchestrator.cli.commands import live_options, selecting, verdict_options
from orchestrator.errors import FAILED, OK

if TYPE_CHECKING:
    from orchestrator.workflows.watch.session import Round


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", nargs="?", default="HEAD", metavar="BASE", help="(default: HEAD)")
    verdict_options.add_verdict_arguments(parser)
    live_options.add_affected_argument(parser)
    live_options.add_live_arguments(parser, "the working tree")
    selecting.add_selection_arguments(parser)
    selecting.add_condition_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator.report.progress import Progress
    from orchestrator.workflows import options
    from orchestrator.workflows.watch.session import watch

    scope, live = options.scope(vars(arguments)), options.live(vars(arguments))
    with (
        Progress() as progress,
        contextlib.closing(watch(arguments.base, scope, live, progress)) as rounds,
    ):
        for each in rounds:
            progress.wipe()
            progress.forget_failures()
            sys.stdout.write(
                _as_json(each) if arguments.format == "json" else _as_text(each, arguments.format)
            )
            sys.stdout.flush()
    return OK


def _as_json(done: "Round") -> str:
    import orjson

    from orchestrator.report.verdicts.renderers import as_document

    line = {
        "saved": done.saved,
        "seconds": round(done.seconds, 3),
        **as_document(done.judged.judgement),
        "error": done.error or None,
    }
    if done.error:
        line["exit_code"] = FAILED
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE).decode()


def _as_text(done: "Round", form: str) -> str:
    from orchestrator.report.verdicts.renderers import RENDERERS
    from orchestrator.report.verdicts.wording import one_line

    cause = f"saved {one_line(', '.join(done.saved[:5]))}" if done.saved else "the working tree"
    body = f"error: {done.error}\n" if done.error else RENDERERS[form](done.judged.judgement)
    return f"\n{cause} ({done.seconds:.1f} s)\n{body}"
