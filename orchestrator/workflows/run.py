"""Measures one side from start to finish, as `run`, `check` and `repro` do."""

from typing import NamedTuple

from orchestrator.errors import UsageError, suggestion
from orchestrator.planning.selection import Selection
from orchestrator.protocol.row import Row
from orchestrator.runner import discovery, loop
from orchestrator.runner.lab import Lab
from orchestrator.runner.rows import RowMaker
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.trial import CaseRun, Measurement, Side

_MOST_NAMES = 5


class Outcome(NamedTuple):
    readings: list[Measurement]
    rows: list[Row]  # of the readings that passed
    skips: dict[str, str]
    failed: list[str]  # ids, and files that did not import


def run(lab: Lab, side: Side, selection: Selection, effort: Effort) -> Outcome:
    maker = RowMaker(lab, side, selection.shard)
    trials, broken = discovery.discover(lab, [side], selection)
    loop.measure(lab, trials, effort)
    readings = [reading for trial in trials for reading in trial.readings()]
    if not readings and not broken:
        _refuse_empty_selection(trials, selection)
    return Outcome(
        readings,
        maker.rows(readings),
        {each.id: each.skip for each in readings if each.skip and not each.failure},
        broken + [each.id for each in readings if each.failure],
    )


def _refuse_empty_selection(trials: list[CaseRun], selection: Selection) -> None:
    """Baselines are known only once the bodies have run."""
    if trials:
        tag = next(each.partition("@")[2] for each in selection.filters if "@" in each)
        known = {name for trial in trials for name in trial.declared_baselines}
        raise UsageError(f"no selected benchmark has a baseline {tag}. {suggestion(tag, known)}")
    if selection.shard:
        raise UsageError("this shard is empty: there are more shards than selected cases")


def failure_count(outcome: Outcome) -> str:
    names = ", ".join(outcome.failed[:_MOST_NAMES])
    return f"{len(outcome.failed)} failed: {names}{', ...' * (len(outcome.failed) > _MOST_NAMES)}"
