"""The Python API. Its keywords mirror the flags, and it calls the same workflows as they do."""

import contextlib
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

from orchestrator import store
from orchestrator.analysis.verdicts.verdict import unmatched_globs
from orchestrator.api import keywords as parsing
from orchestrator.api.keywords import AbKeywords, CompareKeywords, FilePath, RunKeywords
from orchestrator.api.results import Failure, Results, Verdicts, as_failure
from orchestrator.errors import Error, Interrupted
from orchestrator.process import signals
from orchestrator.report import failures, summary
from orchestrator.report.progress import Progress
from orchestrator.workflows import options
from orchestrator.workflows.judged import Judged

__all__ = ["Error", "Failure", "Results", "Verdicts", "ab", "compare", "load", "run"]


def run(
    *,
    output: FilePath | None = "results.jsonl",
    progress: bool = True,
    **keywords: Unpack[RunKeywords],
) -> Results:
    """Measures benchmarks. Rows are appended to `output`, unless it is None or some failed."""
    from orchestrator.runner.sampling import effort
    from orchestrator.workflows import run as workflow

    given = parsing.read(keywords, RunKeywords)
    how_much = effort.QUICK if given.get("quick") else effort.DEFAULT
    with _running(progress) as emit:
        path, keeps_passing = _output_path(output), bool(given.get("keep_passing"))
        outcome = workflow.run(options.scope(given), how_much, emit, path, keeps_passing)
    return Results(
        outcome.rows,
        [as_failure(failures.record(each)) for each in outcome.failures],
        outcome.skips,
    )


def load(path: FilePath) -> Results:
    """Reads the rows of every whole run in a results file, or in a folder of them."""
    return Results([row for each in store.read_runs(parsing.path(path)) for row in each])


def ab(
    base: str | None = None,
    new: str | None = None,
    *,
    output: FilePath | None = None,
    progress: bool = True,
    **keywords: Unpack[AbKeywords],
) -> Verdicts:
    """Measures two git revisions side by side. `new` is the working tree by default."""
    from orchestrator.workflows import ab as workflow

    given = parsing.read(keywords, AbKeywords)
    revisions = _revision("base", base), _revision("new", new)
    with _running(progress) as emit:
        scope, live = options.scope(given), options.live(given)
        judged = workflow.ab(revisions, scope, live, emit, _output_path(output))
    return _verdicts(judged, given, summary.note_lines(judged.new_rows))


def compare(
    base: FilePath, new: FilePath, *, progress: bool = True, **keywords: Unpack[CompareKeywords]
) -> Verdicts:
    """Judges the latest run in `new` against the run or the history in `base`."""
    from orchestrator.workflows import compare as workflow

    given = parsing.read(keywords, CompareKeywords)
    paths = parsing.named("base", parsing.path, base), parsing.named("new", parsing.path, new)
    with _running(progress) as emit:
        return _verdicts(workflow.compare(*paths, given, emit), given)


@contextlib.contextmanager
def _running(shows_progress: bool) -> Iterator[Progress]:
    """Shows a workflow's progress.

    A signal stops the workers, and then goes to the caller's handler.
    """
    shows_progress = parsing.named("progress", parsing.flag, shows_progress)
    try:
        with signals.as_exceptions(for_caller=True), Progress(shows_progress) as progress:
            yield progress
        return
    except Interrupted as interruption:
        number = interruption.signal_number
    signal.raise_signal(number)
    raise Error(f"stopped by {signal.Signals(number).name}")


def _output_path(output: FilePath | None) -> Path | None:
    return None if output is None else parsing.named("output", parsing.path, output)


def _revision(name: str, value: str | None) -> str | None:
    return None if value is None else parsing.named(name, parsing.text, value)


def _verdicts(judged: Judged, given: options.Options, notes: Sequence[str] = ()) -> Verdicts:
    found = judged.judgement
    for glob, nearest in unmatched_globs(given.get("accept", ()), found):
        store.warn(f"accept={glob!r} matches no row. {nearest}")
    return Verdicts(found.verdicts, found.failures, notes, found.skips, found.coverage)
