"""Puts each finding before its gate."""

from collections.abc import Collection
from typing import NamedTuple

from orchestrator.gates.base import Expected, Fault
from orchestrator.protocol.catalog import GATES, implementation
from orchestrator.protocol.replies import Evidence, Finding


class Ruling(NamedTuple):
    """The faults that fail a row, and the notes that only limit what it proves."""

    faults: list[Fault]
    notes: list[str]


def judge(evidence: Evidence, expected: Expected, required: Collection[str] = ()) -> Ruling:
    """Applies every gate that has evidence. A gate that is `required` fails if it has none."""
    ruling = Ruling([], [])
    for gate in GATES:
        for finding in (each for each in evidence.findings if each.gate == gate):
            faults, notes = _judge_finding(finding, expected)
            ruling.faults.extend(faults)
            ruling.notes.extend(notes)
            if faults:  # other ranks would only repeat them
                break
    missing = sorted(gate for gate in required if not evidence.of(gate))
    if missing and not ruling.faults:  # a worker rightly stops gathering once a result is wrong
        ruling.faults.append(Fault("missing evidence", f"evidence of {', '.join(missing)}", "none"))
    return ruling


def _judge_finding(finding: Finding, expected: Expected) -> Ruling:
    if finding.value is None:  # its probe does not apply
        return Ruling([], [])
    said = list(implementation("gates", finding.gate).judge(finding.value, expected))
    rank = "" if finding.rank is None else f", on rank {finding.rank}"
    faults = [each._replace(found=each.found + rank) for each in said if isinstance(each, Fault)]
    return Ruling(faults, [each for each in said if isinstance(each, str)])
