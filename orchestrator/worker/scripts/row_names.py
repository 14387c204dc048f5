"""Gives each point and call of a script its row's id, and says whether that row was selected."""

import re
import sys
import zlib
from collections import Counter
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from orchestrator.protocol import ids, secrets
from orchestrator.protocol.cases import Point, Tag
from orchestrator.protocol.globs import names_case, names_implementation
from orchestrator.protocol.scripts import RunScript
from orchestrator.worker.loading.params import text_of
from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.scripts import naming

_WHICH_CALL = re.compile(r"/(call|repeat)=[^/]*")


class Name(NamedTuple):
    """The parts of a row's id."""

    benchmark: str
    labels: dict[str, Any]
    tag: Tag = None  # of a baseline
    line_param: str | None = None  # the parameter that perf_report draws a line for each value of
    competes_with: dict[str, Any] | None = None  # the line whose id a baseline shares

    @property
    def point(self) -> Point:
        return Point(self.labels, {key: text_of(label) for key, label in self.labels.items()})

    def with_label(self, key: str, label: Any) -> "Name":
        return self._replace(labels=self.labels | {key: label})

    def numbered(self, number: int) -> "Name":
        """Returns the name of the Nth row that has this name. The first keeps it as it is."""
        if number == 1:
            return self
        return self.with_label("repeat" if "call" in self.labels else "call", number)


class NamedCall(NamedTuple):
    name: Name
    label: str  # of what the call times
    family: str  # its id before numbering, shared by calls that only their order tells apart


class RowNames:
    """Names the rows of one run of a script, and numbers those that would share an id."""

    def __init__(self, request: RunScript) -> None:
        self._request = request
        self._families: Counter[str] = Counter()

    def of_point(self, function: Any, benchmark: Any, given: dict[str, Any]) -> Name:
        """Names the point of a sweep at which `function` is called with the keywords `given`.

        `benchmark` is a `triton.testing.Benchmark`, or like one.
        """
        line_arg = benchmark.line_arg
        fixed = naming.labels({name: given[name] for name in benchmark.args})
        axes = naming.labels({name: given[name] for name in benchmark.x_names})
        titles = map(str, benchmark.line_names)
        lines = [
            (naming.labels({line_arg: value}).get(line_arg, title), title)
            for value, title in zip(benchmark.line_vals, titles, strict=False)
        ]
        number = next(n for n, value in enumerate(benchmark.line_vals) if value is given[line_arg])
        own, _ = lines[number]
        name = Name(
            naming.slug(getattr(function, "__name__", "report")),
            fixed | axes | {line_arg: own},
            line_param=line_arg,
        )
        baselines = [label for label, title in lines if self._is_baseline(text_of(label), title)]
        if own not in baselines:
            return name
        tested = next((label for label, _ in lines if label not in baselines), own)
        return name._replace(tag=text_of(own), competes_with={line_arg: tested})

    def _is_baseline(self, *texts: str) -> bool:
        return any(fnmatchcase(text, glob) for text in texts for glob in self._request.baselines)

    def of_call(self, timed: Timed, point: Name | None) -> NamedCall:
        """Names a call of a timer.

        Inside a `point` the call takes that name. Elsewhere the loops around it name it.
        """
        if timed.name:
            short, long = naming.slug(secrets.redact(timed.name)), None
        else:
            short, long = naming.timed_function(timed.call)
        if not (name := point):
            named = naming.loop_values(sys._getframe()) | naming.labels(timed.named or {})
            name = Name(short, ({"call": long} if long else {}) | named)
        family = self.row_id(name)
        self._families[family] += 1
        return NamedCall(name.numbered(self._families[family]), long or short, family)

    def stem(self, name: Name) -> str:
        """Returns a row's id without its measure and its baseline."""
        labels = name.labels | (name.competes_with or {})
        texts = {key: text_of(label) for key, label in labels.items()}
        return ids.stem(self._request.group, name.benchmark, texts)

    def row_id(self, name: Name) -> str:
        return f"{self.stem(name)}/steady" + ("" if name.tag is None else f"@{ids.safe(name.tag)}")

    def has_selected_call(self, point: Name) -> bool:
        """Whether any call in this point may be selected. Its calls show only once it runs."""
        filters = tuple(_WHICH_CALL.sub("", glob) for glob in self._request.filters)
        return self.is_selected(point) or self._matches(point, None, filters)

    def is_selected(self, name: Name, point: Name | None = None) -> bool:
        """Whether a row passes the filters. All calls of one `point` fall in the same shard."""
        return self._matches(name, point, self._request.filters)

    def _matches(self, name: Name, point: Name | None, filters: tuple[str, ...]) -> bool:
        request, row_id = self._request, self.row_id(name)
        if row_id in request.unaffected:
            return False
        texts = name.point.texts
        if any(key in texts and texts[key] not in listed for key, listed in request.params.items()):
            return False
        stem = self.stem(point or name)
        if request.shard:
            number, shards = request.shard
            if zlib.crc32(stem.encode()) % shards != number - 1:
                return False
        case_ids = [f"{self.stem(name)}/{measure}" for measure in ("steady", "compile")]
        return not filters or any(
            names_case(glob, case_id, name.benchmark) and names_implementation(glob, row_id)
            for glob in filters
            for case_id in case_ids
        )
