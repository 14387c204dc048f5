"""Measures a stored row again, the way that it was measured then."""

import os
from pathlib import Path

from orchestrator.errors import UsageError
from orchestrator.planning import project
from orchestrator.planning.selection import Selection
from orchestrator.protocol.cases import CACHES, TIMERS, Case
from orchestrator.protocol.row import Row
from orchestrator.runner import discovery, loop
from orchestrator.runner.lab import Lab
from orchestrator.runner.rows import RowMaker
from orchestrator.runner.sampling.effort import Effort
from orchestrator.runner.trial import Measurement, Side


def suite_of(row: Row) -> Path | None:
    """Where the row's benchmark is from here. None leaves it to the usual search."""
    if "source" not in row:
        return None
    here = Path.cwd()
    if (suite := row["source"]["suite"]) is None:
        is_usual = project.find(None, here).suite == project.SHIPPED_SUITE
        return None if is_usual else project.SHIPPED_SUITE
    for folder in (here, *here.parents):  # it is relative to the project's root
        if (folder / suite).is_dir():
            return Path(os.path.relpath(folder / suite))
    raise UsageError(
        f"{row['id']} came from the suite {suite}, which is not here. Run this in its project, "
        "or name the folder with --suite."
    )


def replay(
    lab: Lab, side: Side, stored: Row, effort: Effort
) -> tuple[Row | None, list[Measurement]]:
    """The fresh row if there is one, and the readings, which say why if there is not."""
    maker = RowMaker(lab, side)
    selection = Selection(groups=(stored["group"],), filters=(stored["id"],))
    found = discovery.discover(lab, [side], selection, exactly=True).trials
    trials = [trial for trial in found if trial.case.id == stored["id"].partition("@")[0]]
    for trial in trials:
        trial.case = trial.cases[side] = _as_stored(trial.case, stored, has_gpu=bool(lab.gpu))
        for reading in trial.readings():
            reading.case = trial.case
    loop.measure(lab, trials, effort)
    readings = [reading for trial in trials for reading in trial.readings()]
    fresh = next((row for row in maker.rows(readings) if row["id"] == stored["id"]), None)
    return fresh, readings


def _as_stored(case: Case, stored: Row, has_gpu: bool) -> Case:
    """A GPU's timer is not forced on a machine with none. The fresh row then names its own."""
    if case.measure != "steady":
        return case
    options = case.spec.options
    if stored["timer"] in (TIMERS if has_gpu else ["wall"]):
        options = options._replace(timer=stored["timer"])
    if has_gpu and (cache := stored["environment"].get("cache")) in CACHES:
        options = options._replace(cache=cache)
    return case._replace(spec=case.spec._replace(options=options))
