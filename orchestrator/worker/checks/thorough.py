"""The worker's half of --thorough."""

from orchestrator.protocol.cases import Tag
from orchestrator.protocol.catalog import THOROUGH
from orchestrator.protocol.replies import Evidence, Finding
from orchestrator.worker import devices
from orchestrator.worker.checks import probes
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.compilers import every_config
from orchestrator.worker.instance import Instance
from orchestrator.worker.loading.body import Body


def check(body: Body) -> Evidence:
    """Checks the code under test, and then runs the thorough probes on it."""
    checker = Checker(body)
    checker.compute_reference()
    checks = checker.first_checks(instance := checker.instance(None))
    found = probes.run([THOROUGH], checker, instance, checks)
    return Evidence((Finding("results", checks), *found))


def call_unchecked(body: Body, tag: Tag, with_every_config: bool) -> None:
    """Only makes the call, for an outside tool such as compute-sanitizer to watch."""
    declared = body.run()
    instance = Instance(declared, declared.implementations[tag], body.runtime)

    def call() -> None:
        instance.prelude()
        instance.call()
        devices.synchronize()

    if with_every_config:
        list(every_config.outcomes(call, body.runtime.setup.compile_cores))
    else:
        call()
