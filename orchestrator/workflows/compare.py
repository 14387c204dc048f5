"""Judges a stored run against an earlier run or a history."""

import contextlib
import gc
import os
from collections.abc import Iterator
from pathlib import Path

from orchestrator.analysis.history.judging import judge_run
from orchestrator.analysis.history.runs import History
from orchestrator.analysis.verdicts.confirmation import needing_confirmation, vanished
from orchestrator.analysis.verdicts.verdict import Failure, Judgement, with_prefix
from orchestrator.errors import UsageError
from orchestrator.planning import search_paths
from orchestrator.protocol.row import Row
from orchestrator.runner.events import Listener
from orchestrator.store import latest_run, read_runs
from orchestrator.store.reading import runs_to_the_latest
from orchestrator.workflows import options
from orchestrator.workflows.judged import Judged

_ONLY_TO_CONFIRM = ("suite", "build", "budget", "quick", "same_suite", "device", "target", "seed")


def compare(base: Path, new: Path, given: options.Options, emit: Listener) -> Judged:
    """Judges the latest run in `new` against `base`, and confirms it live if that is asked."""
    for name in _ONLY_TO_CONFIRM:
        if given.get(name) and not given.get("confirm"):
            raise UsageError(f"--{name.replace('_', '-')} applies only with --confirm")
    with _collector_paused():
        history, run = _read(base, new)
        verdicts = judge_run(history, run, options.policy(given), new, explains_gone=True)
    verdicts = with_prefix(verdicts, search_paths.shell_prefix(given.get("suite")))
    failures = list(_failures(run, bool(given.get("require_check"))))
    judged = Judged(Judgement(verdicts, failures), run)
    if given.get("confirm") and (needing_confirmation(verdicts) or vanished(verdicts)):
        from orchestrator.workflows.confirm import confirm

        return confirm(judged, history, given, emit)
    return judged


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Turns the garbage collector off, since rows hold no cycles and it slows their reading."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _failures(run: list[Row], requires_check: bool) -> Iterator[Failure]:
    """Yields what would have failed the run itself, whatever its times are."""
    if failures := max(row.get("run_failures", 0) for row in run):
        text = f"{failures} failed in the judged run, which --keep-passing wrote without them"
        yield Failure(id="", side="new", summary=text, message=text)
    for row in run:
        if requires_check and row["checked"] == "none":
            text = f"not checked: {row.get('unchecked_reason', 'no reference')}"
            gate = "--require-check"
            message = f"FAILED {row['id']}: {text}"
            yield Failure(
                id=row["id"], side="new", gate=gate, gates=(gate,), summary=text, message=message
            )


def _read(base: Path, new: Path) -> tuple[History, list[Row]]:
    """Reads the runs of BASE that came before NEW's latest run, and that run."""
    if os.path.realpath(base) == os.path.realpath(new):
        return _split_off_latest(base)
    history, new_run = History(), latest_run(new)
    for run in read_runs(base, lazy_samples=True):
        if run[0]["run"] == new_run[0]["run"] and run == new_run:  # the ids spare a full parse
            return history, new_run
        history.add(run)
    if not history.run_count:
        raise UsageError(f"{base} holds no whole run")
    return history, new_run


def _split_off_latest(path: Path) -> tuple[History, list[Row]]:
    """Reads a file's earlier runs and its latest in one pass, since reading is most of the cost."""
    history = History()
    latest: list[Row] = []
    for run in runs_to_the_latest(path, lazy_samples=True):
        if latest:
            history.add(latest)
        latest = run
    return history, latest
