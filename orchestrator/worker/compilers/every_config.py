"""Has a call's autotuners use each of their configs in turn, or one that is named."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from orchestrator.authoring.context import Skip
from orchestrator.worker.compilers import autotuner
from orchestrator.worker.compilers.autotuner import Tuning
from orchestrator.worker.compilers.launches import config_name
from orchestrator.worker.instance import Instance
from orchestrator.worker.loading import imports
from orchestrator.worker.loading.body import Body

Outcome = TypeVar("Outcome")


def outcomes(call: Callable[[], Outcome], cores: tuple[int, ...] = ()) -> Iterator[Outcome]:
    """Yields what `call` returns in each round, where round N gives each autotuner its Nth config.

    With no autotuner there is one round. A config that cannot run is replaced by the next that can.
    """
    rounds, number = 1, 0

    def choose(tuning: Tuning) -> Any:
        nonlocal rounds
        rounds = max(rounds, len(tuning.configs))
        if not number:
            tuning.compile_all(cores)
        start = number % len(tuning.configs)
        in_turn = tuning.configs[start:] + tuning.configs[:start]
        return next(filter(tuning.compiled, in_turn), in_turn[0])

    while number < rounds:
        with autotuner.overridden(choose):
            outcome = call()
        yield outcome
        number += 1


def listed(body: Body) -> list[tuple[str, str]]:
    """Calls the benchmark once, and returns the names of each autotuned kernel and its configs."""
    declared = body.run()
    found: dict[tuple[str, str], None] = {}
    instance = Instance(declared, declared.implementations[None], body.runtime)

    def note(tuning: Tuning) -> Any:
        tuning.compile_all(body.runtime.setup.compile_cores)
        found.update({(tuning.kernel, config_name(each)): None for each in tuning.configs})
        return next(filter(tuning.compiled, tuning.configs), tuning.configs[0])

    with autotuner.overridden(note):
        instance.prelude()
        instance.call()
    return list(found)


_forced: dict[str, str] = {}  # the name of a config, by the name of its kernel


def force(config: tuple[str, str] | None) -> None:
    """Makes a kernel use one config until the next call. `config` has the two names, or is None."""
    wanted = dict([config]) if config else {}
    if wanted != _forced:
        for kernel in (*_forced, *wanted):
            autotuner.forget_choices(kernel)
        _forced.clear()
        _forced.update(wanted)
    if config:
        imports.after("triton", lambda triton: autotuner.choose_with(triton, _forced_choice))


def _forced_choice(tuning: Tuning) -> Any:
    if tuning.kernel not in _forced:
        return autotuner.usual_choice(tuning, but=_forced_choice)
    for config in tuning.configs:
        if config_name(config) == _forced[tuning.kernel] and tuning.compiled(config):
            return config
    raise Skip(f"{tuning.kernel} cannot run with this config here")
