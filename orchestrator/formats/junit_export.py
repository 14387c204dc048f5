"""JUnit XML: a suite for each group and a test case for each row."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import orjson

from orchestrator.formats.cells import positional
from orchestrator.protocol.row import Row
from orchestrator.store.spool import Spool

# XML 1.0 cannot hold these, not even as character references.
_ILLEGAL = r"\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff"
_SPECIAL_IN_TEXT = re.compile(rf"[&<>\r{_ILLEGAL}]")
_SPECIAL_IN_ATTRIBUTE = re.compile(rf'[&<>\r"\n\t{_ILLEGAL}]')
_REFERENCES = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    '"': "&quot;",
    "\r": "&#13;",
    "\n": "&#10;",
    "\t": "&#09;",
}
# A case's output has every field but these: what its attributes or its last lines hold, the
# store's own bookkeeping, and the bulky ones that would double the size of the report.
_LEFT_OUT = {
    *("id", "group", "benchmark", "measure", "baseline", "seconds", "notes"),
    *("format", "run", "run_rows", "shard", "started", "run_failures", "run_scope"),
    *("samples", "stats", "process_means", "phases", "environment", "source", "output_errors"),
}


@dataclass
class _Suite:
    cases: list[int] = field(default_factory=list)  # their places in the spool
    seconds: float = 0.0


def render(rows: Iterable[Row]) -> Iterator[str]:
    """Yields the XML in pieces of text, since a tree of elements would hold every row in memory."""
    cases = Spool()
    suites: dict[str, _Suite] = {}
    failed_cases = 0
    for row in rows:
        suite = suites.setdefault(row["group"], _Suite())
        suite.cases.append(len(cases))
        suite.seconds += row["seconds"]
        cases.add(_case(row).encode())
        failed_cases = row.get("run_failures", 0)
    failures = int(failed_cases > 0)
    seconds = sum(suite.seconds for suite in suites.values())
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f"<testsuites {_totals('benchmarks', len(cases) + failures, failures, seconds)}>\n"
    for name, suite in suites.items():
        yield f"  <testsuite {_totals(name, len(suite.cases), 0, suite.seconds)}>\n"
        yield from (cases[place].decode() for place in suite.cases)
        yield "  </testsuite>\n"
    if failures:
        # Failed cases leave no row, and a report of the others alone would look green.
        yield (
            f"  <testsuite {_totals('run', 1, 1, 0)}>\n"
            '    <testcase classname="run" name="every case passes" time="0">\n'
            f'      <failure message="{failed_cases} case(s) failed and have no row" />\n'
            "    </testcase>\n"
            "  </testsuite>\n"
        )
    yield "</testsuites>\n"


def _case(row: Row) -> str:
    lines = []
    for name, value in row.items():
        if name in _LEFT_OUT or value is None:
            continue
        if isinstance(value, dict):
            lines += [f"{name}.{key}={each}" for key, each in value.items() if each is not None]
        else:
            lines.append(f"{name}={orjson.dumps(value).decode() if type(value) is list else value}")
    output = _SPECIAL_IN_TEXT.sub(_escape, "\n".join([*lines, *row.get("notes", [])]))
    classname, name = _attribute(f"{row['group']}.{row['benchmark']}"), _attribute(row["id"])
    return (
        f'    <testcase classname={classname} name={name} time="{positional(row["seconds"])}">\n'
        f"      <system-out>{output}</system-out>\n"
        "    </testcase>\n"
    )


def _totals(name: str, tests: int, failures: int, seconds: float) -> str:
    counts = f'tests="{tests}" failures="{failures}" errors="0"'
    return f'name={_attribute(name)} {counts} time="{seconds:.3f}"'


def _attribute(text: str) -> str:
    return f'"{_SPECIAL_IN_ATTRIBUTE.sub(_escape, text)}"'


def _escape(special: re.Match[str]) -> str:
    return _REFERENCES.get(special[0]) or ascii(special[0])[1:-1]
