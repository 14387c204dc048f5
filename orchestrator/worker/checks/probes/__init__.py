"""Runs the probes of the gates that protocol/catalog.py gives a stage.

Each is a module here that defines `probe(checker, instance)`. What it returns goes to the gate of
the same name, unless it is None.
"""

from collections.abc import Sequence

from orchestrator.protocol.catalog import implementation, probed_gates
from orchestrator.protocol.comparisons import Check
from orchestrator.protocol.replies import Finding
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.instance import Instance


def run(
    stages: Sequence[str],
    checker: Checker,
    instance: Instance,
    checks: Sequence[Check],
    is_first_process: bool = True,
) -> list[Finding]:
    """Runs the probes of these stages, unless `checks` have found the implementation wrong."""
    if instance.runtime.on_any_rank(not all(check.agrees() for check in checks)):
        return []
    return [
        Finding(gate, implementation("worker.checks.probes", gate).probe(checker, instance))
        for gate in probed_gates(stages, is_first_process)
    ]
