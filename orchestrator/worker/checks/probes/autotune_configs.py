"""Checks every config of the autotuners. On another machine, any of them could win."""

from orchestrator.authoring.context import Skip
from orchestrator.protocol.comparisons import Check
from orchestrator.protocol.findings import ConfigChecks
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.compilers import every_config
from orchestrator.worker.instance import Instance


def probe(checker: Checker, instance: Instance) -> ConfigChecks:
    """Checks a call with each config, up to the first that is wrong."""

    def check() -> Check | str:
        try:
            return checker.later_check(instance, instance.call, "other config")
        except Skip as skip:  # such as a config whose many programs the interpreter cannot finish
            return str(skip)

    checks, why_not = [], []
    for outcome in every_config.outcomes(check, instance.runtime.setup.compile_cores):
        if isinstance(outcome, str):
            why_not.append(outcome)
            continue
        checks.append(outcome)
        if instance.runtime.on_any_rank(not outcome.agrees()):
            break
    return ConfigChecks(tuple(checks), tuple(why_not))
