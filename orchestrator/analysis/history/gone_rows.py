"""Says why a stored run lacks a row that the run before it had, from what each set out to do."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from orchestrator.analysis.verdicts.comparability import PLATFORM, hardware
from orchestrator.analysis.verdicts.finding import Finding, Gap, of_lone_row
from orchestrator.protocol.row import Row

_SAME_SOURCE = "though its benchmark's source is the same"


class _Scope(NamedTuple):
    """The `run_scope` of a run, or those of all the shards that it was merged from."""

    selections: set[str]
    sources: dict[str, str]
    skipped: dict[str, str]
    unavailable: dict[str, str]
    is_whole: bool  # no shard is missing, and no row was taken out of the file


def findings(gone: Sequence[Row], last_run: Sequence[Row], run: Sequence[Row]) -> list[Finding]:
    """A row has vanished only where nothing but the code under test can have dropped it."""
    if not gone:
        return []
    before, after = _scope(last_run), _scope(run)
    if not (before.selections and after.selections):  # as an imported run, or one of `ab`
        return [of_lone_row(row, "removed") for row in gone]
    excuse = _excuse_of_run(last_run, run, before, after)
    earlier_ids = {row["id"] for row in last_run}
    # A script's sizes may follow the memory that is free, and are then others in every run.
    renewed = {row["script"] for row in run if row["id"] not in earlier_ids and "script" in row}
    return [of_lone_row(row, *_why(row, before, after, excuse, renewed)) for row in gone]


def _why(
    row: Row, before: _Scope, after: _Scope, excuse: str | None, renewed: Container[str]
) -> tuple[Gap, str]:
    spellings = (row["id"], row["id"].partition("@")[0])  # a case that skips names no baselines
    if need := next(filter(None, map(after.unavailable.get, spellings)), None):
        return "removed", f"skipped: {need}"
    skip = next(filter(None, map(after.skipped.get, spellings)), None)
    source = row.get("script") or (row["source"]["file"] if "source" in row else "")
    if not excuse and source not in after.sources:
        excuse = "the new run has no row from its file"
    if not excuse and before.sources.get(source) != after.sources[source]:
        excuse = "its benchmark's source was edited"
    if not excuse and (_comes_and_goes(row) or row.get("script") in renewed):
        excuse = "its source is the same, but such rows can differ from run to run"
    if excuse:
        return "removed", f"skipped: {skip}; {excuse}" if skip else excuse
    return "vanished", f"{f'skipped: {skip}' if skip else 'only BASE has it'}, {_SAME_SOURCE}"


def _comes_and_goes(row: Row) -> bool:
    """An autotuner's config, a part of a program, or a script's compile that a cache can serve."""
    is_compile_of_script = "script" in row and row["measure"] == "compile"
    return "/config=" in row["id"] or "in_place" in row or is_compile_of_script


def _excuse_of_run(
    last_run: Sequence[Row], run: Sequence[Row], before: _Scope, after: _Scope
) -> str | None:
    if before.selections != after.selections:
        return "the runs selected other rows, or had other numbers of cores"
    if not after.is_whole:
        return "only a part of the new run is here"
    if run[0].get("run_failures"):
        return "it may be among those that failed in the new run"
    earlier, later = last_run[0], run[0]
    if hardware(earlier) != hardware(later):
        return "the runs were on other hardware"
    is_committed = later["commit"] and not (earlier["dirty"] or later["dirty"])
    if is_committed and earlier["commit"] == later["commit"]:
        return "the runs are of the same code"
    old, new = _versions(last_run), _versions(run)
    upgraded = (name for name in PLATFORM if name in old.keys() & new and old[name] != new[name])
    return next((f"the runs had other versions of {name}" for name in upgraded), None)


def _versions(run: Sequence[Row]) -> dict[str, str]:
    return {n: v for row in run for n, v in row["environment"].get("versions", {}).items()}


def _scope(run: Sequence[Row]) -> _Scope:
    parts = [row["run_scope"] for row in run if "run_scope" in row]
    has_every_shard = all(each["shards"] == len(parts) for each in parts)
    return _Scope(
        {each["selection"] for each in parts},
        {name: digest for each in parts for name, digest in each["sources"].items()},
        {name: why for each in parts for name, why in each["skipped"].items()},
        {name: why for each in parts for name, why in each["unavailable"].items()},
        has_every_shard and sum(each["rows"] for each in parts) == len(run),
    )
