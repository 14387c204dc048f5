"""JUnit XML: a suite for each group and a test case for each row."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orchestrator.formats.cells import positional
from orchestrator.protocol.row import Row

# XML 1.0 cannot hold these, not even as character references.
_ILLEGAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def render(rows: Iterable[Row]) -> str:
    root = Element("testsuites", name="benchmarks")
    suites: dict[str, Element] = {}
    failures = 0
    for row in rows:
        if row["group"] not in suites:
            suites[row["group"]] = SubElement(root, "testsuite", name=row["group"])
        suites[row["group"]].append(_case(row))
        failures = row.get("run_failures", 0)
    if failures:
        # Failed cases leave no row, and a report of the others alone would look green.
        suite = SubElement(root, "testsuite", name="run")
        case = SubElement(suite, "testcase", classname="run", name="every case passes", time="0")
        SubElement(case, "failure", message=f"{failures} case(s) failed and have no row")
    for element in (root, *root):
        _add_totals(element)
    indent(root)
    document = '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, "unicode") + "\n"
    return _ILLEGAL.sub(lambda match: ascii(match[0])[1:-1], document)


def _case(row: Row) -> Element:
    case = Element(
        "testcase",
        classname=f"{row['group']}.{row['benchmark']}",
        name=row["id"],
        time=positional(row["seconds"]),
    )
    details = {
        **{name: row.get(name) for name in ("commit", "subject", "timer", "checked")},
        "unchecked_reason": row.get("unchecked_reason"),
        **{f"params.{name}": value for name, value in row["params"].items()},
        **{f"throughput.{name}": value for name, value in row["throughput"].items()},
        **{f"counts.{name}": value for name, value in row["counts"].items()},
    }
    lines = [f"{name}={value}" for name, value in details.items() if value is not None]
    SubElement(case, "system-out").text = "\n".join([*lines, *row.get("notes", [])])
    return case


def _add_totals(element: Element) -> None:
    cases = list(element.iter("testcase"))
    element.set("tests", str(len(cases)))
    element.set("failures", str(len(list(element.iter("failure")))))
    element.set("errors", "0")
    element.set("time", f"{sum(float(case.attrib['time']) for case in cases):.3f}")
