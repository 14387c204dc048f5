"""Answers the requests of protocol/requests.py."""

import gc
import os
import sys

from orchestrator.light_typing import TYPE_CHECKING, Any, Callable
from orchestrator.protocol import requests
from orchestrator.protocol.cases import CHECKOUT_VARIABLE, Case, Setup, Spec
from orchestrator.protocol.catalog import MEASURES, implementation
from orchestrator.worker import compilers, devices, no_gpu, settings
from orchestrator.worker.loading import imports, params
from orchestrator.worker.loading.body import Body
from orchestrator.worker.loading.suite import Suite, unmet_need
from orchestrator.worker.runtime import Runtime

if TYPE_CHECKING:
    from orchestrator.protocol.outputs import SetUp
    from orchestrator.protocol.replies import (
        Declarations,
        Evidence,
        FirstCall,
        Interpreted,
        Reach,
        Software,
    )
    from orchestrator.worker.measures.held_case import HeldCase
    from orchestrator.worker.reach.recorder import Recorder
    from orchestrator.worker.scripts.runner import ScriptRunner

_MUCH_GPU_MEMORY = 2**32  # bytes; below it, a collection of 0.2 s for each row is not worth while


class Session:
    """What one worker keeps between requests: its suite or script, and the case that is open."""

    def __init__(
        self, setup: Setup, spawned: float, booted: float, answer_until: Callable[[Any, type], Any]
    ) -> None:
        self.setup = setup
        self._started = spawned, booted
        _install_hooks(setup)
        self._recorder: Recorder | None = None
        if setup.reach == "functions":
            from orchestrator.worker.reach import recorder

            self._recorder = recorder.Recorder(setup)
            self._recorder.watch()
        self._runtime = Runtime(setup)
        self._suite = Suite(setup)
        self._held: HeldCase | None = None
        self._bytes_before_case = 0  # of tensors on the GPU
        self._has_forced_config = False
        self._listed_modules: dict[str, str] = {}
        self._script: ScriptRunner | None = None
        if setup.script:
            from orchestrator.worker.scripts import runner

            self._script = runner.ScriptRunner(
                self._runtime, answer_until, self._close_case, self._end_row
            )

    def answer(self, request: requests.Request[Any]) -> Any:
        """Returns the reply to a request. protocol/requests.py says what each one asks for."""
        handlers: dict[type, Callable[[Any], Any]] = {
            requests.LoadFile: self._load,
            requests.DescribeFile: self._describe,
            requests.ForgetSuite: lambda _: self._suite.forget(),
            requests.ListSoftware: self._list_software,
            requests.ListReach: self._list_reach,
            requests.CanFork: self._can_fork,
            requests.TakeFirstCall: self._take_first_call,
            requests.Interpret: self._interpret,
            requests.CheckThoroughly: self._check_thoroughly,
            requests.CallUnchecked: self._call_unchecked,
            requests.ProfileCall: self._profile_call,
            requests.ImportAhead: self._import_ahead,
            requests.ListConfigs: self._list_configs,
            requests.OpenCase: self._open,
            requests.DescribeSetUp: self._describe_set_up,
            requests.CloseCase: lambda _: self._close_case(),
        }
        if self._script:
            handlers[self._script.request_type] = self._script.run
        handler: Callable[[Any], Any] = handlers.get(type(request), self._ask_held_case)
        may_be_concurrent = (requests.OpenCase, requests.Prepare, requests.Inspect, requests.Finish)
        if self.setup.device_lock and isinstance(request, may_be_concurrent):
            from orchestrator.worker import device_lock

            # cuDNN times its algorithms out of our sight.
            is_tuned = settings.current().get("torch.backends.cudnn.benchmark") == "True"
            mode = device_lock.ALONE if is_tuned else device_lock.SHARED
            with device_lock.holding(self.setup.device_lock, mode):
                return handler(request)
        return handler(request)

    def _ask_held_case(self, request: requests.Request[Any]) -> Any:
        from orchestrator.worker.loading import failed_lookups

        assert self._held
        handlers: dict[type, Callable[[Any], Any]] = {
            requests.Prepare: self._held.prepare,
            requests.SaveOutputs: self._held.save_outputs,
            requests.CompareOutputs: self._held.compare_outputs,
            requests.FindRole: self._held.find_role,
            requests.IsPassedOn: self._held.is_passed_on,
            requests.RearrangeInputs: self._held.rearrange_inputs,
            requests.Inspect: self._held.inspect,
            requests.ChooseTimer: self._held.choose_timer,
            requests.TakeSamples: self._held.take_samples,
            requests.Finish: self._held.finish,
        }
        makes_first_call = isinstance(request, requests.Prepare | requests.Inspect)
        failed_lookups.enable(makes_first_call)
        try:
            with self._held.answering_for(getattr(request, "tag", None)):
                return handlers[type(request)](request)
        finally:
            failed_lookups.enable(True)

    def _load(self, request: requests.LoadFile) -> bool:
        """Imports a file of the suite, and returns whether that changed torch's settings."""
        before = settings.current()
        self._suite.definitions(request.file)
        if request.warms_triton and "triton" in sys.modules:
            compilers.hash_triton()
        return bool(settings.changed_since(before))

    def _import_ahead(self, request: requests.ImportAhead) -> bool:
        from orchestrator.worker.loading import ahead

        ahead.import_libraries(request.modules, self._runtime)
        return False

    def _list_configs(self, request: requests.ListConfigs) -> list[tuple[str, str]]:
        from orchestrator.worker.compilers import every_config

        return every_config.listed(self._body(request.case))

    def _describe(self, request: requests.DescribeFile) -> list[Spec]:
        device, specs = self.setup.device, []
        for name, definition in self._suite.definitions(request.file).items():
            options = definition.options
            if device == "cpu":
                options = options._replace(threads=definition.cpu_threads)
            points = tuple(params.points(definition, request.overrides, device))
            why_skipped = unmet_need(definition.needs, device)
            specs.append(Spec(request.file, name, definition.line, options, points, why_skipped))
        return specs

    def _list_software(self, request: requests.ListSoftware) -> "Software":
        from orchestrator.worker.loading import software

        loaded = software.loaded(self.setup)
        is_known = request.remembers_modules and loaded.modules == self._listed_modules
        self._listed_modules = loaded.modules
        return loaded._replace(modules={}) if is_known else loaded

    def _list_reach(self, request: requests.ListReach) -> "Reach":
        from orchestrator.worker.reach.recorder import Recorder

        def call_again() -> None:
            for tag in request.tags:
                assert self._held
                self._held.call_again(tag)

        return (self._recorder or Recorder(self.setup)).reach(call_again)

    def _can_fork(self, _: requests.CanFork) -> bool:
        """Loads the compiler, and returns whether this process can then be forked safely.

        The child of a process with other threads, such as those that CUDA starts, could hang.
        """
        from orchestrator.worker.measures.compile import load_compiler

        load_compiler()
        return len(os.listdir("/proc/self/task")) == 1 and not devices.current.is_in_use()

    def _take_first_call(self, request: requests.TakeFirstCall) -> "FirstCall":
        measure = implementation("worker.measures", str(MEASURES[request.case.measure].first_call))
        sample: FirstCall = measure.take(request, lambda: self._body(request.case), self._started)
        return sample

    def _interpret(self, request: requests.Interpret) -> "Interpreted":
        from orchestrator.protocol.replies import Interpreted
        from orchestrator.worker.checks import interpreter, shrinking

        case = request.case
        definition = self._suite.definitions(case.spec.file)[case.spec.name]
        replaced = params.replaced_for_checks(definition, case.point)
        body = self._body(case, for_interpreter=True)

        def check(smaller: dict[str, Any]) -> "Evidence":
            return interpreter.check(body.with_params(smaller), request.tag, request.is_thorough)

        shrinkable = body.params if case.spec.options.ranks == 1 else {}
        evidence, smaller = shrinking.checked(shrinkable, check)
        replaced |= {name: params.label_of(value) for name, value in smaller.items()}
        return Interpreted(evidence, replaced, not all(map(params.is_size, replaced.values())))

    def _check_thoroughly(self, request: requests.CheckThoroughly) -> "Evidence":
        from orchestrator.worker.checks import thorough

        return thorough.check(self._body(request.case))

    def _call_unchecked(self, request: requests.CallUnchecked) -> None:
        from orchestrator.worker.checks import thorough

        thorough.call_unchecked(self._body(request.case), request.tag, request.with_every_config)

    def _profile_call(self, request: requests.ProfileCall) -> None:
        from orchestrator.worker import ncu_call
        from orchestrator.worker.instance import Instance

        declared = self._body(request.case).run()
        ncu_call.make(Instance(declared, declared.implementations[request.tag], self._runtime))

    def _describe_set_up(self, request: requests.DescribeSetUp) -> "SetUp":
        from orchestrator.worker.checks.against_base import random_draws

        draws = self._script.draws if self._script else None
        return random_draws.describe_set_up(self._body(request.case), request.tag, draws)

    def goes_on_after(self, request: requests.Request[Any]) -> bool:
        """Whether an ordinary exception from this request leaves the worker fit for use."""
        return bool(self._script and not isinstance(request, self._script.request_type))

    def _open(self, request: requests.OpenCase) -> "Declarations":
        from orchestrator.worker.measures.held_case import HeldCase

        if self._script:  # a visit that the other side broke off has left its tensors changed
            self._close_case()
        self._held = None  # one case's memory at a time
        self._bytes_before_case = devices.current.held_bytes()
        self._held = HeldCase(self._body(request.case), request.is_first_process)
        return self._held.declarations

    def _close_case(self) -> None:
        if self._held:
            self._held.close()
            self._held = None
            if devices.current.held_bytes() > max(_MUCH_GPU_MEMORY, self._bytes_before_case):
                gc.collect()  # a cycle that was made around its calls may hold some of that
            if devices.current.cached_bytes() > _MUCH_GPU_MEMORY:
                devices.current.release_free_memory()  # which the other side may need
        if not self._script:
            self._end_row()
            compilers.forget_graphs()  # or the next case's shapes would make them dynamic
            devices.current.release_free_memory()

    def _end_row(self) -> None:
        if self._recorder:
            self._recorder.end_row()

    def _body(self, case: Case, for_interpreter: bool = False) -> Body:
        """Starts work on a case, and returns its body with the values of its parameters."""
        self._runtime.begin_case(case.id)
        if self._recorder:  # a script's baseline has the id of the line that it competes with
            self._recorder.begin_row(f"{case.id} {case.point.texts}")
        if case.config or self._has_forced_config:
            from orchestrator.worker.compilers import every_config

            self._has_forced_config = bool(case.config)
            every_config.force(case.config)
        if self._script:
            return self._script.body()
        definition = self._suite.definitions(case.spec.file)[case.spec.name]
        self._runtime.join_ranks()
        # A forced autotuner config is a label of the point, but no parameter of the body.
        values = params.values(definition, case.point, but=("config",) if case.config else ())
        if for_interpreter:
            values |= {
                name: definition.check_params[name]
                for name in values.keys() & definition.check_params
            }
        return Body(definition, values, self._runtime)


def _install_hooks(setup: Setup) -> None:
    """Prepares the process, before any of the benchmark's code is imported."""
    imports.watch(setup.project)
    if CHECKOUT_VARIABLE in os.environ:
        from orchestrator.worker.loading import failed_lookups

        failed_lookups.watch()
    devices.select(setup.device)
    settings.watch(setup.threads)
    compilers.watch()
    imports.after("torch", _watch_replaced_operators)
    if setup.device == "cpu":
        no_gpu.watch(setup.target)
    if setup.own_choices:
        from orchestrator.worker.shortcuts import warm_compilers

        warm_compilers.watch(setup)
    if setup.pauses_collection:
        from orchestrator.worker.shortcuts import paused_collection

        paused_collection.install()
    if "TRITON_INTERPRET" in os.environ:
        from orchestrator.worker.checks import interpreter

        interpreter.watch()


def _watch_replaced_operators(torch: Any) -> None:
    from orchestrator.worker.compat import replaced_operators

    replaced_operators.watch(torch, Session.answer)
