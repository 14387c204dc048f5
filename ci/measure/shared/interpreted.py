"""Makes this process a worker that runs a suite's kernels in Triton's interpreter."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.protocol.cases import Setup
from orchestrator.worker import no_gpu
from orchestrator.worker.checks import interpreter
from orchestrator.worker.instance import Instance
from orchestrator.worker.loading import imports, params
from orchestrator.worker.loading.body import Body
from orchestrator.worker.loading.suite import Suite, unmet_need
from orchestrator.worker.runtime import Runtime


def interpreted_instances(setup: Setup, wanted: str) -> Iterator[tuple[str, str, Instance]]:
    """Sets this process up as the worker that interprets, before Triton is imported."""
    imports.watch("")
    no_gpu.watch(setup.target)
    interpreter.watch()
    host = Runtime(setup)

    def instances() -> Iterator[tuple[str, str, Instance]]:
        for file, case, definition, values in cases(setup, wanted):
            interpreter.reset_work()
            try:
                declared = Body(definition, values, host).run()
            except Skip as skip:
                print(f"skipped {case}: {skip}", file=sys.stderr)
            else:
                yield file, case, Instance(declared, declared.implementations[None], host)

    return instances()


def cases(setup: Setup, wanted: str) -> Iterator[tuple[str, str, Any, dict[str, Any]]]:
    suite = Suite(setup)
    for path in sorted(Path(setup.suite).rglob("[!_]*.py")):
        file = str(path.relative_to(setup.suite))
        if wanted not in file or "triton" not in path.read_text():
            continue
        for name, definition in suite.definitions(file).items():
            if unmet_need(definition.needs, "cpu") or definition.options.ranks > 1:
                continue
            points = params.points(definition, {}, "cpu")
            shrunk = [params.values(definition, each) | definition.check_params for each in points]
            for values in {repr(each): each for each in shrunk}.values():
                shown = ",".join(str(each).removeprefix("torch.") for each in values.values())
                yield file, f"{name}({shown})", definition, values
