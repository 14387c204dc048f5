"""Records what a run set out to measure, so that `compare` can tell why it lacks a row."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from orchestrator.hardware import machine
from orchestrator.planning import project
from orchestrator.planning.scripts import digest_of
from orchestrator.planning.selection import Selection
from orchestrator.protocol.row import RunScope
from orchestrator.runner.context import RunContext
from orchestrator.runner.measurement import Measurement


def describe(
    context: RunContext,
    suite: Path,
    selection: Selection,
    measurements: Sequence[Measurement],
    row_count: int,
) -> RunScope:
    """Returns the `run_scope` that goes on a run's first row."""
    skipped: dict[str, str] = {}
    unavailable: dict[str, str] = {}
    for each in measurements:
        if each.skip and not each.failure:
            (unavailable if _is_beyond_machine(context, each) else skipped)[each.id] = each.skip
    return RunScope(
        selection=_digest(_choices(context, selection)),
        shards=selection.shard[1] if selection.shard else 1,
        rows=row_count,
        sources=_sources(suite, measurements),
        skipped=skipped,
        unavailable=unavailable,
    )


def _is_beyond_machine(context: RunContext, measurement: Measurement) -> bool:
    """Whether the row was skipped for what this machine lacks, and not by its own code."""
    case = measurement.case
    lacks = case.spec.unmet_need or measurement.promises.unmet_need or context.resources.lacks(case)
    return bool(lacks) or measurement.is_untimed


def _choices(context: RunContext, selection: Selection) -> list[object]:
    """Returns all but the code that decides which rows a run has.

    The number of cores is among them, since it sets the counts of threads.
    """
    named = (selection.groups, selection.filters, selection.measures, selection.baselines)
    return [
        *(sorted(each) for each in (*named, selection.scripts)),
        sorted(selection.params.items()),
        context.conditions.autotune,
        machine.usable_cores(),
    ]


def _sources(suite: Path, measurements: Sequence[Measurement]) -> dict[str, str]:
    """Returns a digest of each script and each file of the suite, together with its helpers."""
    has_suite = any(not each.script_fields for each in measurements)
    helpers = [digest_of(suite / each) for each in project.helpers(suite)] if has_suite else []
    digests: dict[str, set[str]] = defaultdict(set)
    for each in measurements:
        spec, script = each.case.spec, each.script_fields.get("script")
        own_helpers = [spec.helpers_digest] if script else helpers
        digests[script or spec.file] |= {spec.digest, *own_helpers}
    return {name: _digest(sorted(found)) for name, found in digests.items()}


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
