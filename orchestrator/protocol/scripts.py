"""The requests and replies by which the parent steps through an existing benchmark script."""

from typing import Any, NamedTuple

from orchestrator.protocol.cases import Point, Tag
from orchestrator.protocol.requests import Request


class ScriptCall(NamedTuple):
    """The script has stopped in a call of a timer, which `OpenCase` now opens."""

    id: str  # without its baseline
    tag: Tag
    benchmark: str
    point: Point
    line: int
    label: str  # of what is timed
    family: str  # shared by calls that only their order tells apart
    timer: str | None
    cache: str | None
    line_param: str | None  # the parameter that perf_report draws a line for each value of
    notes: tuple[str, ...]


class ScriptPassing(NamedTuple):
    """The script is getting on through calls that are not measured, so it has not hung."""

    passed_over: str  # the id of the latest


class ScriptEnded(NamedTuple):
    place: str  # of its call of sys.exit, if it made one
    passed_over: tuple[str, ...]  # the ids of the calls and points that were not selected
    reported: dict[str, tuple[float, str]]  # by id: what perf_report's function gave, and its label


class RunScript(Request["ScriptCall | ScriptPassing | ScriptEnded"]):
    group: str
    folder: str  # to run in
    filters: tuple[str, ...]
    params: dict[str, list[str]]
    shard: tuple[int, int] | None
    baselines: tuple[str, ...]
    timers: tuple[str, ...]  # the dotted names of the project's own timers
    settled: dict[str, Any]  # by row id: the samples, if any, of calls that need no more measuring
    settled_points: frozenset[str]  # families of perf_report's whose set-up can be skipped too
    labelled: frozenset[str]  # families whose calls are named by their labels, and not numbered
    calls_the_rest: bool  # once each, since the script needs what they write
    pretends_gpu: bool
    seconds_between_signs: float  # the least time from one stop to the next `ScriptPassing`


class ResumeScript(Request["ScriptCall | ScriptPassing | ScriptEnded"]):
    samples: list[float] | None  # for the script to summarise; None if the call was not measured
