"""Gives each point and call of a script its row's id, and says whether that row was selected."""

import re
import sys
import zlib
from collections import Counter
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from orchestrator.protocol import ids, secrets
from orchestrator.protocol.cases import Tag
from orchestrator.protocol.globs import names_case, names_implementation
from orchestrator.protocol.scripts import RunScript
from orchestrator.worker.loading.params import text_of
from orchestrator.worker.script_timers.recipient import Timed
from orchestrator.worker.scripts import naming

_WHICH_CALL = re.compile(r"/(call|repeat)=[^/]*")


class Name(NamedTuple):
    benchmark: str
    labels: dict[str, Any]
    tag: Tag = None
    line_param: str | None = None
    stand_for: dict[str, Any] | None = None  # a baseline's id has the line that it competes with


class RowNames:
    def __init__(self, request: RunScript) -> None:
        self._request = request
        self._families: Counter[str] = Counter()

    def of_point(self, function: Any, benchmark: Any, given: dict[str, Any]) -> Name:
        line = benchmark.line_arg
        fixed = naming.labels({name: given[name] for name in benchmark.args})
        axes = naming.labels({name: given[name] for name in benchmark.x_names})
        names = map(str, benchmark.line_names)
        lines = [
            (naming.labels({line: value}).get(line, name), name)
            for value, name in zip(benchmark.line_vals, names, strict=False)
        ]
        own = lines[next(n for n, value in enumerate(benchmark.line_vals) if value is given[line])][
            0
        ]
        rivals = [
            label
            for label, name in lines
            if any(
                fnmatchcase(text, glob)
                for text in (text_of(label), name)
                for glob in self._request.baselines
            )
        ]
        name = Name(
            naming.slug(getattr(function, "__name__", "report")),
            fixed | axes | {line: own},
            None,
            line,
        )
        tested = [label for label, _ in lines if label not in rivals]
        if own not in rivals:
            return name
        return name._replace(tag=text_of(own), stand_for={line: (tested or [own])[0]})

    def of_call(self, timed: Timed, point: Name | None) -> tuple[Name, str, str]:
        """With its label and its family."""
        short, long = (
            (naming.slug(secrets.redact(timed.name)), None)
            if timed.name
            else naming.timed_function(timed.call)
        )
        label = long or short
        if not (name := point):
            named = naming.loop_values(sys._getframe()) | naming.labels(timed.named or {})
            name = Name(short, ({"call": long} if long else {}) | named)
        family = self.row_id(name)
        self._families[family] += 1
        if (count := self._families[family]) > 1:
            name = name._replace(
                labels=name.labels | {"repeat" if "call" in name.labels else "call": count}
            )
        return name, label, family

    def stem(self, name: Name) -> str:
        texts = {
            key: text_of(label) for key, label in (name.labels | (name.stand_for or {})).items()
        }
        return ids.stem(self._request.group, name.benchmark, texts)

    def row_id(self, name: Name) -> str:
        return f"{self.stem(name)}/steady" + ("" if name.tag is None else f"@{ids.safe(name.tag)}")

    def has_selected_call(self, point: Name) -> bool:
        """Which calls a point makes shows only once it runs."""
        filters = tuple(_WHICH_CALL.sub("", glob) for glob in self._request.filters)
        return self.is_selected(point) or self._matches(point, None, filters)

    def is_selected(self, name: Name, point: Name | None = None) -> bool:
        return self._matches(name, point, self._request.filters)

    def _matches(self, name: Name, point: Name | None, filters: tuple[str, ...]) -> bool:
        request, row_id = self._request, self.row_id(name)
        if row_id in request.unaffected:
            return False
        texts = {key: text_of(label) for key, label in name.labels.items()}
        if any(key in texts and texts[key] not in listed for key, listed in request.params.items()):
            return False
        stem = self.stem(point or name)
        if request.shard and zlib.crc32(stem.encode()) % request.shard[1] != request.shard[0] - 1:
            return False
        case_ids = [f"{self.stem(name)}/{measure}" for measure in ("steady", "compile")]
        return not filters or any(
            names_case(glob, case_id, name.benchmark) and names_implementation(glob, row_id)
            for glob in filters
            for case_id in case_ids
        )
