"""Everything that the page shows, as plain data. Its scripts filter and draw, and judge nothing."""

import math
from collections.abc import Mapping, Sequence

from orchestrator.analysis.history.steps import find_steps
from orchestrator.analysis.roofline import placement
from orchestrator.analysis.roofline.profile import Profile
from orchestrator.analysis.stats.noise import noise_bands
from orchestrator.analysis.stats.stalls import call_cost
from orchestrator.analysis.verdicts.commands import repro_command
from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.formats.profile import shipped_for
from orchestrator.protocol.row import Row
from orchestrator.report.page import facts, groupings, optional_fields
from orchestrator.report.page.changes import changes
from orchestrator.report.page.timeline import Series, Timeline
from orchestrator.report.standing import LEVEL_WITHIN
from orchestrator.report.verdicts import wording

# These bound the size of the page, which holds the samples of every row.
_MOST_PROCESSES = 12  # that are drawn of one row
_MOST_SAMPLES = 100  # that are drawn of one process


def content(timeline: Timeline, profiles: Sequence[Profile]) -> dict[str, object]:
    """Gives the data that the page embeds, with the rows of the worst verdicts first."""
    verdicts = wording.worst_first([each.verdict for each in timeline.series if each.verdict])
    verdicts.sort(key=lambda verdict: verdict.verdict == "removed")
    ranks = {id(verdict): rank for rank, verdict in enumerate(verdicts)}
    series = sorted(timeline.series, key=lambda each: ranks.get(id(each.verdict), len(ranks)))
    rows = [each.latest for each in series]
    return {
        "runs": list(map(_run, timeline.runs)),
        "rows": [
            _reading(each.latest, profiles) | _history(each, timeline.runs) | {"distinction": text}
            for each, text in zip(series, groupings.distinctions(rows), strict=True)
        ],
        "sweeps": groupings.sweeps(rows),
        "contests": groupings.contests(rows),
        "tieWithin": LEVEL_WITHIN,
    }


def _run(row: Row) -> dict[str, object]:
    return {
        "started": row["started"],
        "commit": row["commit"],
        "subject": row.get("subject"),
        "dirty": row["dirty"],
    }


def _history(series: Series, runs: Sequence[Row]) -> dict[str, object]:
    seconds, steps = series.seconds, find_steps(series.seconds)
    bands = noise_bands(seconds)
    return {
        "runs": series.runs,
        "seconds": _rounded(seconds),
        "low": _rounded([band[0] for band in bands if band]),
        "high": _rounded([band[1] for band in bands if band]),
        "errors": _by_run(series.errors, series.runs),
        "hostHistory": _by_run(series.host_seconds, series.runs),
        "steps": steps,
        "changes": changes(series, steps, runs),
        "commands": _commands(series),
        "verdict": series.verdict and _verdict(series.verdict),
    }


def _by_run(figures: Mapping[int, float], runs: Sequence[int]) -> list[float | None]:
    """Gives a figure or None for each run, or an empty list if no run has one."""
    rounded = dict(zip(figures, _rounded(list(figures.values())), strict=True))
    return [rounded.get(run) for run in runs] if rounded else []


def _commands(series: Series) -> list[str]:
    """Gives the commands that measure a row again: its verdict's, and then its `repro`."""
    if series.latest["timer"] == "imported":
        return []
    repro = repro_command(series.latest, series.path)
    of_verdict = series.verdict.command if series.verdict else None
    return [of_verdict, repro] if of_verdict and of_verdict != repro else [repro]


def _verdict(verdict: Verdict) -> dict[str, object]:
    return {
        "outcome": verdict.verdict,
        "label": wording.label(verdict),
        "ratio": verdict.ratio,
        "detectable": verdict.detectable,
        "rulesOut": verdict.rules_out,
        "story": list(map(facts.with_micro_sign, wording.story(verdict))),
    }


def _reading(row: Row, profiles: Sequence[Profile]) -> dict[str, object]:
    return {
        "id": row["id"],
        "group": row["group"],
        "benchmark": row["benchmark"],
        "params": groupings.label(groupings.axes(row)),
        "measure": row["measure"],
        "baseline": row["baseline"],
        "machine": groupings.machine(row),
        "threads": row["environment"].get("threads"),
        "stats": row["stats"],
        "cost": call_cost(row),
        "error": optional_fields.error(row),
        "peakBytes": row["counts"].get("peak_bytes"),
        "kernels": optional_fields.kernels(row),
        "kernelNames": optional_fields.kernel_names(row),
        "kernelSummary": facts.kernel_summary(row),
        "inPlace": row["timer"] == facts.IN_PLACE,
        "hostSeconds": optional_fields.host_seconds(row),
        "samples": _thinned([each for each in row["samples"][:_MOST_PROCESSES] if each]),
        "phases": list(row["phases"].items()),
        "overlaps": list(facts.overlaps(row)),
        "throughput": row["throughput"],
        "onRoofline": placement.has_device_rates(row),
        "placement": _placement(row, profiles),
        "notes": list(map(facts.with_micro_sign, row.get("notes") or [])),
        "facts": facts.facts(row),
        "environment": [
            (name, groupings.label(value) if isinstance(value, dict) else str(value))
            for name, value in row["environment"].items()
        ],
    }


def _placement(row: Row, profiles: Sequence[Profile]) -> dict[str, object] | None:
    for profile in filter(None, [*profiles, shipped_for(row) if row["throughput"] else None]):
        if placed := placement.place(row, profile):
            return {
                "text": placement.cell(placed),
                "share": placed.share,
                "bound": placed.bound,
                "warning": placed.warning,
                "memory": placed.memory and placed.memory._asdict(),
                "arithmetic": placed.arithmetic and placed.arithmetic._asdict(),
            }
    return None


def _thinned(processes: list[list[float]]) -> list[list[float]]:
    """Reduces each process's samples to evenly spaced ranks, which keep the shape and extremes.

    All processes get one stride, so that each keeps its weight.
    """
    stride = math.ceil(max(map(len, processes), default=1) / _MOST_SAMPLES)
    ordered = map(sorted, processes)
    return [_rounded([*samples[:-1:stride], samples[-1]]) for samples in ordered]


def _rounded(values: Sequence[float]) -> list[float]:
    return [float(f"{value:.5g}") for value in values]
