"""Takes the choice of a config out of the hands of Triton's autotuner.

It asks `prune_configs` only for a key that it has not tuned, so a warm launch pays nothing.
"""

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.worker import compilers
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.compat.wrapping import wrapped
from orchestrator.worker.compilers import launches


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
        """Of the kernel's source and of all that it calls."""
        kernel = self._tuner
        while not hasattr(kernel, "cache_key"):
            kernel = lookup(kernel, "fn")
        return str(kernel.cache_key)

    @property
    def key(self) -> str:
        given = self._positional | self._named
        dtypes = [str(each.dtype) for each in given.values() if hasattr(each, "dtype")]
        return str([given[name] for name in lookup(self._tuner, "keys") if name in given] + dtypes)

    def compiled(self, config: Any) -> Any:
        """None if the config cannot run here, which the autotuner would pass over too."""
        try:
            kernel = self._warm_up(config)
            if "TRITON_INTERPRET" in os.environ:
                return True
            kernel = kernel.result() if type(kernel).__name__ == "FutureKernel" else kernel
            lookup(kernel, "_init_handles")()
        except _errors_of_unfit_configs():
            return None
        return kernel

    def compile_all(self, cores: tuple[int, ...]) -> None:
        """Most of Triton's compiler runs outside Python's lock. Errors come again at the launch."""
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
        """As the autotuner times it. `briefly` has no say over a benchmarker of the author's."""
        tuner = self._tuner
        is_brief = briefly and self.has_usual_benchmarker
        if is_brief:
            usual = lookup(tuner, "do_bench")
            vars(tuner)["do_bench"] = functools.partial(usual, warmup=2, rep=6)
        try:
            taken = _original["_bench"](
                tuner, *self._positional.values(), config=config, **self._named
            )
        finally:
            if is_brief:
                vars(tuner)["do_bench"] = usual
        return float(taken[0] if isinstance(taken, list | tuple) else taken) / 1e3

    @property
    def has_usual_benchmarker(self) -> bool:
        return lookup(self._tuner, "_do_bench") is None

    def _warm_up(self, config: Any) -> Any:
        named = self._named | config.all_kwargs()
        if config.pre_hook:  # it may set the blocks of a tensor descriptor
            config.pre_hook(self._positional | named)
        return self._tuner.fn.run(*self._positional.values(), **named | {"warmup": True})


Chooser = Callable[[Tuning], Any]

_original: dict[str, Any] = {}
_choosers: list[Chooser] = []
_tuners: weakref.WeakSet[Any] = weakref.WeakSet()
_decided: set[int] = set()  # autotuners that have just been given their config


def choose_with(triton: Any, chooser: Chooser) -> None:
    """From now on."""
    _choosers.extend([chooser] * (chooser not in _choosers))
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
        _decided.add(id(tuner))
        return [chosen]

    def bench(tuner: Any, *arguments: Any, **named: Any) -> Any:
        if id(tuner) not in _decided:
            return _original["_bench"](tuner, *arguments, **named)
        _decided.remove(id(tuner))
        compilers.note_autotune_trial()  # a call that tunes anew each time must still be refused
        return [0.0, 0.0, 0.0]

    kind.prune_configs, kind._bench = prune_configs, bench


def wrap_choosers(wrap: Callable[[Chooser], Chooser]) -> None:
    """Those that there are so far."""
    _choosers[:] = map(wrap, _choosers)


def usual_choice(tuning: Tuning, but: Chooser) -> Any:
    """What would be chosen if `but` had no say."""
    others = [each for each in _choosers if each is not but]
    return others[-1](tuning) if others else tuning.configs[0]


def forget_choices(kernel: str) -> None:
    for tuner in _tuners:
        if launches.source_function(tuner).__name__ == kernel:
            lookup(tuner, "cache").clear()


@contextlib.contextmanager
def overruled(chooser: Chooser) -> Iterator[Callable[[], None]]:
    """Every autotuner that runs forgets its choices. Gives the function that brings them back."""
    saved: dict[Any, tuple[Any, Any]] = {}

    def forget(run: Any, tuner: Any, *arguments: Any, **named: Any) -> Any:
        if tuner not in saved:
            saved[tuner] = lookup(tuner, "cache"), lookup(tuner, "cache_results")
            tuner.cache, tuner.cache_results = {}, False
        return run(tuner, *arguments, **named)

    def restore() -> None:
        for tuner, (choices, keeps_on_disk) in saved.items():
            tuner.cache, tuner.cache_results = choices, keeps_on_disk

    if not (triton := sys.modules.get("triton")):
        yield restore
        return
    choose_with(triton, chooser)
    try:
        with wrapped(lookup(triton, "runtime.Autotuner"), "run", forget):
            yield restore
    finally:
        _choosers.pop()


def _errors_of_unfit_configs() -> tuple[type[Exception], ...]:
    triton = sys.modules["triton"]
    names = "runtime.errors.OutOfResources", "runtime.errors.PTXASError"
    return tuple(lookup(triton, n) for n in (*names, "compiler.errors.CompileTimeAssertionFailure"))
