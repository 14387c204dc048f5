"""The requests that a worker answers. Each public method is one."""

import os
import sys

from orchestrator.light_typing import TYPE_CHECKING, Any
from orchestrator.protocol.cases import CHECKOUT_VARIABLE, Case, Setup, Spec, Tag
from orchestrator.worker.checks import settings
from orchestrator.worker.compat import compilers, no_gpu
from orchestrator.worker.devices.runtime import Runtime, started_cuda
from orchestrator.worker.loading import imports, params
from orchestrator.worker.loading.body import Body
from orchestrator.worker.loading.suite import Suite, unmet_need
from orchestrator.worker.measures import first_call

if TYPE_CHECKING:
    from orchestrator.protocol.replies import Declarations, FirstCall, Interpreted, Software
    from orchestrator.worker.measures.open_case import OpenCase


class Session:
    def __init__(self, setup: Setup, spawned: float, booted: float) -> None:
        self.setup = setup
        self._spawned, self._booted = spawned, booted
        imports.watch()
        if CHECKOUT_VARIABLE in os.environ:
            from orchestrator.worker.loading import failed_lookups

            failed_lookups.watch()
        settings.watch(setup.threads)
        compilers.watch()
        if setup.device == "cpu":
            no_gpu.watch(setup.target)
        if "TRITON_INTERPRET" in os.environ:
            from orchestrator.worker.checks import interpreter

            interpreter.watch()
        self._host = Runtime(setup)
        self._suite = Suite(setup)
        self._open: OpenCase | None = None

    def load(self, file: str) -> bool:
        """Says whether its import changed torch's settings, which no other file should inherit."""
        before = settings.current()
        self._suite.definitions(file)
        return bool(settings.changed_since(before))

    def load_ahead(self, file: str) -> bool:
        """As `load`, with the half second that Triton would spend before its first kernel."""
        is_exclusive = self.load(file)
        if "triton" in sys.modules:
            compilers.hash_triton()
        return is_exclusive

    def describe(self, file: str, overrides: dict[str, list[str]]) -> list[Spec]:
        device = self.setup.device
        return [
            Spec(
                file,
                name,
                each.line,
                each.options._replace(threads=each.cpu_threads)
                if device == "cpu"
                else each.options,
                tuple(params.points(each, overrides, device)),
                unmet_need(each.needs, device),
            )
            for name, each in self._suite.definitions(file).items()
        ]

    def start_sample(self, case: Case, tag: Tag, thorough: bool) -> "FirstCall":
        return first_call.start_sample(
            lambda: self._subject(case), tag, self._spawned, self._booted, thorough
        )

    def can_fork(self) -> bool:
        """A child of a process with other threads, as CUDA starts, could hang."""
        first_call.load_compiler()
        return len(os.listdir("/proc/self/task")) == 1 and not started_cuda()

    def compile_sample(
        self, case: Case, tag: Tag, thorough: bool, prime: tuple[str, ...]
    ) -> "FirstCall":
        return first_call.compile_sample(self._subject(case), tag, prime, thorough)

    def interpret(self, case: Case, tag: Tag) -> "Interpreted":
        from orchestrator.protocol.replies import Interpreted
        from orchestrator.worker.checks import interpreter

        definition = self._suite.definitions(case.spec.file)[case.spec.name]
        replaced = params.replaced_for_checks(definition, case.point)
        evidence = interpreter.check(self._subject(case, for_interpreter=True), tag)
        return Interpreted(evidence, replaced, not all(map(params.is_size, replaced.values())))

    def open(self, case: Case) -> "Declarations":
        from orchestrator.worker.measures.open_case import OpenCase

        self._open = None  # one case's memory at a time
        self._open = OpenCase(self._subject(case))
        return self._open.outline

    def on_open_case(self, request: str, *arguments: Any) -> Any:
        from orchestrator.worker.loading import failed_lookups

        failed_lookups.enable(request in ("prepare", "inspect"))  # only they make a first call
        try:
            return getattr(self._open, request)(*arguments)
        finally:
            failed_lookups.enable(True)

    def close(self) -> None:
        self._open = None
        if dynamo := sys.modules.get("torch._dynamo"):
            dynamo.reset()  # or the next case's shapes would make its graphs dynamic
            compilers.given_up.clear()
        if cuda := started_cuda():
            cuda.empty_cache()

    def software(self) -> "Software":
        from orchestrator.worker.loading import software

        return software.loaded(self.setup)

    def _subject(self, case: Case, for_interpreter: bool = False) -> Body:
        definition = self._suite.definitions(case.spec.file)[case.spec.name]
        self._host.join_ranks()
        values = params.values(definition, case.point)
        if for_interpreter:
            values |= {
                name: definition.check_params[name]
                for name in values.keys() & definition.check_params
            }
        return Body(definition, values, self._host)
