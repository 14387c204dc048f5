"""Measures a stored row again, the way that it was measured then."""

import os
from pathlib import Path

from orchestrator.errors import Error, UsageError
from orchestrator.planning import project
from orchestrator.planning.selection import Selection
from orchestrator.protocol.cases import CACHES, Case
from orchestrator.protocol.catalog import SELECTABLE_TIMERS
from orchestrator.protocol.row import Row
from orchestrator.runner import loop
from orchestrator.runner.conditions import Conditions
from orchestrator.runner.context import open_run
from orchestrator.runner.events import Listener
from orchestrator.runner.rows.assembly import RowMaker
from orchestrator.runner.sampling.effort import SCRIPT, Effort
from orchestrator.runner.sources.groups.discovery import Discovery
from orchestrator.runner.sources.groups.source import by_group
from orchestrator.workflows.run import measure, only_side


def suite_of(row: Row) -> Path | None:
    """Finds the folder of the row's suite from here. None leaves it to the usual search."""
    if "source" not in row or "script" in row:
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
    stored: Row, suite: Path | None, conditions: Conditions, effort: Effort, emit: Listener
) -> Row:
    """Measures a stored row again, and returns the fresh row."""
    if stored["timer"] == "imported":
        raise UsageError(f"{stored['id']} was imported, so there is no benchmark here to run")
    if "script" in stored:
        return _replay_script(stored, conditions, emit)
    if (
        "config" in stored["params"]
        and stored["id"].split("/")[-2].startswith("config=")
        and stored.get("autotune")
    ):
        conditions = conditions._replace(autotune="each")
    side = only_side(suite or suite_of(stored))
    selection = Selection(groups=(stored["group"],), filters=(stored["id"],))
    with open_run(conditions, emit) as context:
        maker = RowMaker(context.resources, conditions, side)
        found = Discovery(context, selection, exactly=True).find([side]).case_runs
        case_runs = [each for each in found if each.case.id == stored["id"].partition("@")[0]]
        for each in case_runs:
            each.replace_case(side, _as_stored(each.case, stored, bool(context.resources.gpu)))
        loop.measure(context, by_group(context, case_runs), effort)
    measurements = [each for case_run in case_runs for each in case_run.measurements()]
    for row in maker.rows(measurements):
        if row["id"] == stored["id"]:
            return row
    causes = (each.skip or "it failed" for each in measurements)
    raise Error(f"{stored['id']} could not be measured: {next(causes, 'it is gone')}")


def _replay_script(stored: Row, conditions: Conditions, emit: Listener) -> Row:
    side = only_side(None)
    selection = Selection(
        filters=(stored["id"],),
        scripts=(stored["script"],),
        baselines=(stored["baseline"],) if stored["baseline"] else (),
        script_folder=stored.get("script_folder", ""),
    )
    with open_run(conditions, emit) as context:
        outcome = measure(context, side, selection, SCRIPT)
    for row in outcome.rows:
        if row["id"] == stored["id"]:
            return row
    cause = "it failed" if outcome.failed else next(iter(outcome.skips.values()), "it is gone")
    raise Error(f"{stored['id']} could not be measured: {cause}")


def _as_stored(case: Case, stored: Row, has_gpu: bool) -> Case:
    """Gives a case the stored row's timer and cache state, as far as this machine has them."""
    if case.measure != "steady":
        return case
    options = case.spec.options
    if stored["timer"] in (SELECTABLE_TIMERS if has_gpu else ["wall"]):
        options = options._replace(timer=stored["timer"])
    if has_gpu and (cache := stored["environment"].get("cache")) in CACHES:
        options = options._replace(cache=cache)
    return case._replace(spec=case.spec._replace(options=options))
