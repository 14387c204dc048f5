"""`report RESULTS...`: writes one HTML page that opens offline."""

import argparse
import gc
import sys
from pathlib import Path

from orchestrator.cli.commands.verdict_options import add_policy_arguments
from orchestrator.errors import OK, UsageError
from orchestrator.formats.files import write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "results", nargs="+", type=Path, metavar="RESULTS.jsonl", help="a file, or a folder of them"
    )
    add(
        "--output",
        type=Path,
        default=Path("report.html"),
        metavar="FILE",
        help="the page to write or replace (default: report.html)",
    )
    add(
        "--profile",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a machine's ceilings, for the roofline; may be repeated (default: the shipped ones)",
    )
    add("--title", default="Benchmarks", help="(default: Benchmarks)")
    add_policy_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from orchestrator import store
    from orchestrator.analysis.roofline.profile import hardware_of
    from orchestrator.formats import kinds, profile
    from orchestrator.report import page
    from orchestrator.report.page import content, sources, timeline
    from orchestrator.store.reading import refuse_unmerged
    from orchestrator.workflows import options

    output = arguments.output
    inputs = {path.resolve() for path in (*arguments.results, *arguments.profile)}
    if output.resolve() in inputs or store.holds_results(output):
        raise UsageError(f"will not replace {output}: it holds results or a profile")
    kinds.refuse_to_replace_another(output, kinds.PAGE)
    profiles = [profile.read(path) for path in arguments.profile]

    gc.disable()  # rows hold no cycles, and searching them for some slows the reading
    followed = timeline.follow(sources.runs_in(arguments.results), options.policy(vars(arguments)))
    refuse_unmerged("the history", followed.runs[-2:][0], followed.runs[-1])
    measured_on = {hardware_of(series.latest) for series in followed.series}
    for path, each in zip(arguments.profile, profiles, strict=True):
        if each.hardware not in measured_on:
            store.warn(f"{path} describes {each.hardware.name}, and no row was measured on that")
    write_text(output, page.render(content.content(followed, profiles), arguments.title))
    counts = f"{len(followed.series)} row(s) over {len(followed.runs)} run(s)"
    print(f"wrote {output}: {counts}", file=sys.stderr)
    return OK
