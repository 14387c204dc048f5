"""Lets a function of the harness's, a chooser, pick the config for Triton's autotuner.

The hook is in `prune_configs`, which the autotuner calls only for a key that it has not tuned. So a
warm launch pays nothing.
"""

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.protocol.replies import RecordsLost
from orchestrator.worker import compilers, devices
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.compat.wrapping import wrapped
from orchestrator.worker.compilers import launches

_BRIEF_TIMING = {"warmup": 2, "rep": 6}  # milliseconds, where do_bench's defaults are 25 and 100
_TRACED_LAUNCHES = 25  # whose median is known to a few tenths of a percent


class Tuning:
    """One autotuner, about to choose among `configs` for one launch."""

    def __init__(self, tuner: Any, configs: list[Any], named: dict[str, Any]) -> None:
        self.configs = list(configs)
        self._tuner, self._named = tuner, named
        self._positional = dict(lookup(tuner, "nargs"))
        function = launches.source_function(tuner)
        self.kernel, self.module = function.__name__, function.__module__

    @property
    def source_key(self) -> str:
        """Triton's hash of the kernel's source, and of all that it calls."""
        kernel = self._tuner
        while not hasattr(kernel, "cache_key"):
            kernel = lookup(kernel, "fn")
        return str(kernel.cache_key)

    @property
    def key(self) -> str:
        """The values and dtypes that the autotuner makes a separate choice for, as text."""
        given = self._positional | self._named
        dtypes = [str(each.dtype) for each in given.values() if hasattr(each, "dtype")]
        return str([given[name] for name in lookup(self._tuner, "keys") if name in given] + dtypes)

    def compiled(self, config: Any) -> Any:
        """Compiles and loads the kernel with this config, and returns it.

        It returns None if the config cannot run here, which the autotuner would pass over too. In
        Triton's interpreter there is no kernel, so it returns True.
        """
        try:
            kernel = self._warm_up(config)
            if "TRITON_INTERPRET" in os.environ:
                return True
            kernel = kernel.result() if type(kernel).__name__ == "FutureKernel" else kernel
            lookup(kernel, "_init_handles")()
        except _errors_of_unrunnable_configs():
            return None
        return kernel

    def compile_all(self, cores: tuple[int, ...]) -> None:
        """Compiles every config ahead of time, in one thread for each core.

        Most of Triton's compiler runs outside Python's lock. Errors are ignored here, since they
        come again at the launch.
        """
        from concurrent.futures import ThreadPoolExecutor

        triton = sys.modules["triton"]
        if len(cores) < 2 or triton.__version__.startswith("3.4."):  # which compiles one at a time
            return
        mode = lookup(triton, "AsyncCompileMode")
        pool = ThreadPoolExecutor(len(cores), initializer=os.sched_setaffinity, initargs=(0, cores))

        def submit_all() -> None:
            with contextlib.suppress(Exception), pool, mode(pool):
                for config in self.configs:
                    self._warm_up(config)

        import contextvars

        contextvars.copy_context().run(submit_all)  # an error leaves the mode on

    def seconds(self, config: Any, briefly: bool = False) -> float:
        """Times one config as the autotuner would.

        `briefly` shortens the timing, unless the author has passed a benchmarker of their own.
        """
        benchmarker = lookup(self._tuner, "do_bench")
        if briefly and self.has_default_benchmarker:
            benchmarker = functools.partial(benchmarker, **_BRIEF_TIMING)
        return self._timed_by(benchmarker, config)

    def device_seconds(self, config: Any) -> float:
        """Times one config as a `steady` row is timed. It is NaN if the trace lost records."""
        from statistics import median

        from orchestrator.worker.timers import cupti

        def traced_milliseconds(launch: Callable[[], Any], **_: Any) -> float:
            turns = cupti.after_each(devices.current.evict_cache, _TRACED_LAUNCHES)
            by_call = cupti.tracer().trace_calls(turns, launch)
            if isinstance(by_call, RecordsLost):
                return float("nan")
            return 1e3 * median(map(cupti.busy_seconds, by_call))

        return self._timed_by(traced_milliseconds, config)

    def _timed_by(self, benchmarker: Callable[..., Any], config: Any) -> float:
        """Has the autotuner make a trial with another benchmarker, and returns its seconds."""
        tuner, usual = self._tuner, lookup(self._tuner, "do_bench")
        vars(tuner)["do_bench"] = benchmarker
        try:
            taken = _original["_bench"](
                tuner, *self._positional.values(), config=config, **self._named
            )
        finally:
            vars(tuner)["do_bench"] = usual
        return float(taken[0] if isinstance(taken, list | tuple) else taken) / 1e3

    @property
    def has_default_benchmarker(self) -> bool:
        return lookup(self._tuner, "_do_bench") is None

    def _warm_up(self, config: Any) -> Any:
        named = self._named | config.all_kwargs()
        if config.pre_hook:  # it may set the blocks of a tensor descriptor
            config.pre_hook(self._positional | named)
        return self._tuner.fn.run(*self._positional.values(), **named | {"warmup": True})


Chooser = Callable[[Tuning], Any]

_original: dict[str, Any] = {}  # the autotuner's own methods, once they have been replaced
_choosers: list[Chooser] = []  # the last one decides
_tuners: weakref.WeakSet[Any] = weakref.WeakSet()
_just_chosen: set[int] = set()  # the ids of autotuners that have just been given a config
_may_trace = True


def choose_with(triton: Any, chooser: Chooser) -> None:
    """Has `chooser` pick the config of every autotuner from now on."""
    if chooser not in _choosers:
        _choosers.append(chooser)
    if _original:
        return
    kind = lookup(triton, "runtime.Autotuner")
    _original.update({name: lookup(kind, name) for name in ("prune_configs", "_bench")})

    def prune_configs(tuner: Any, named: dict[str, Any]) -> Any:
        configs = _original["prune_configs"](tuner, named)
        if not _choosers or "grid" not in named or sys._getframe(1).f_code.co_name != "run":
            return configs
        _tuners.add(tuner)
        chosen = _choosers[-1](Tuning(tuner, configs, named))
        _just_chosen.add(id(tuner))
        return [chosen]

    def bench(tuner: Any, *arguments: Any, **named: Any) -> Any:
        if id(tuner) not in _just_chosen:
            return _original["_bench"](tuner, *arguments, **named)
        _just_chosen.remove(id(tuner))
        compilers.note_autotune_trial()  # a call that tunes anew each time must still be refused
        return [0.0, 0.0, 0.0]  # it is the only config left, so its time does not matter

    kind.prune_configs, kind._bench = prune_configs, bench


def forbid_tracing() -> None:
    """Keeps choosers from starting a profiler, in a process where another one comes and goes."""
    global _may_trace
    _may_trace = False


def can_trace() -> bool:
    """Whether a chooser may start a profiler now."""
    if not (_may_trace and devices.current.is_in_use()):
        return False
    return not lookup(sys.modules["torch"], "autograd._profiler_enabled")()


def wrap_choosers(wrap: Callable[[Chooser], Chooser]) -> None:
    """Replaces each chooser that has been added so far with `wrap(chooser)`."""
    _choosers[:] = map(wrap, _choosers)


def usual_choice(tuning: Tuning, but: Chooser) -> Any:
    """Returns the config that would be chosen without the chooser `but`."""
    others = [each for each in _choosers if each is not but]
    return others[-1](tuning) if others else tuning.configs[0]


def forget_choices(kernel: str) -> None:
    """Makes the autotuners of the kernel with this name choose again at their next launch."""
    for tuner in _tuners:
        if launches.source_function(tuner).__name__ == kernel:
            lookup(tuner, "cache").clear()


@contextlib.contextmanager
def overridden(chooser: Chooser) -> Iterator[None]:
    """Has `chooser` choose anew for every autotuner that runs inside, and then restores theirs."""
    if not (triton := sys.modules.get("triton")):
        yield
        return
    saved: dict[Any, tuple[Any, Any]] = {}

    def forget(run: Any, tuner: Any, *arguments: Any, **named: Any) -> Any:
        if tuner not in saved:
            saved[tuner] = lookup(tuner, "cache"), lookup(tuner, "cache_results")
            tuner.cache, tuner.cache_results = {}, False
        return run(tuner, *arguments, **named)

    choose_with(triton, chooser)
    try:
        with wrapped(lookup(triton, "runtime.Autotuner"), "run", forget):
            yield
    finally:
        for tuner, (choices, keeps_on_disk) in saved.items():
            tuner.cache, tuner.cache_results = choices, keeps_on_disk
        _choosers.pop()


def _errors_of_unrunnable_configs() -> tuple[type[Exception], ...]:
    triton = sys.modules["triton"]
    return (
        lookup(triton, "runtime.errors.OutOfResources"),
        lookup(triton, "runtime.errors.PTXASError"),
        lookup(triton, "compiler.errors.CompileTimeAssertionFailure"),
    )
