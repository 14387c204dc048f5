"""Tunes a kernel once for a side, on all cores, and keeps the choice for its later processes."""

import contextlib
import hashlib
import itertools
import json
import os
import sys
from typing import Any

from orchestrator.protocol.cases import Setup
from orchestrator.worker import device_lock
from orchestrator.worker.compilers import machine_code
from orchestrator.worker.compilers.autotuner import Tuning
from orchestrator.worker.compilers.launches import config_name

# Every config is timed briefly. A brief timing is noisy, so the few that come close to the best are
# then timed in full.
_MOST_FINALISTS = 3
_CLOSE_TO_BEST = 1.1  # times the best config's time


def choose(setup: Setup, tuning: Tuning) -> Any:
    """Returns the config to launch with.

    That is this side's earlier choice, or else the one that this side is held to, or else the
    choice of a side with the same machine code. Only if there is none are the configs timed.
    """
    by_name = {config_name(config): config for config in tuning.configs}
    identity = _digest(tuning.module, tuning.kernel, tuning.key)
    own = _read(setup.own_choices, identity)
    if own and own["among"] == _digest(tuning.source_key, *by_name):
        return by_name[own["name"]]
    if held := _read(setup.held_choices, identity):
        config = by_name.get(held["name"]) or sys.modules["triton"].Config(
            held["kwargs"], **held["options"]
        )
        tuning.seconds(config, briefly=True)
        return config

    with device_lock.changed_to(device_lock.NOT_HELD):
        tuning.compile_all(setup.compile_cores)
        compiled = [tuning.compiled(config) for config in tuning.configs]
    # Configs that nearly tie would otherwise make the same code look changed.
    digests = (each and machine_code.digest(each.asm) for each in compiled)
    code = _digest(identity, *by_name, *digests)
    with device_lock.changed_to(device_lock.ALONE):
        if shared := _read(setup.shared_choices, code):
            config = by_name[shared["name"]]
            tuning.seconds(config, briefly=True)  # what a trial would corrupt, it must corrupt here
        else:
            runnable = list(itertools.compress(tuning.configs, compiled))
            config = _fastest(tuning, runnable or tuning.configs[:1])
        choice = _as_stored(config, _digest(tuning.source_key, *by_name))
        _write(setup.shared_choices, code, choice)
    _write(setup.own_choices, identity, choice)
    return config


def _fastest(tuning: Tuning, configs: list[Any]) -> Any:
    rough = sorted((tuning.seconds(each, briefly=True), n) for n, each in enumerate(configs))
    limit = _CLOSE_TO_BEST * rough[0][0]
    finalists = [configs[n] for seconds, n in rough[:_MOST_FINALISTS] if seconds <= limit]
    if len(finalists) == 1 or not tuning.has_default_benchmarker:
        return finalists[0]
    return min(finalists, key=tuning.seconds)


def _as_stored(config: Any, among: str) -> dict[str, Any]:
    """Returns a config as JSON data. `among` is a digest of the source and of all the configs."""
    options = {
        name: value for name, value in config.all_kwargs().items() if name not in config.kwargs
    }
    return {
        "name": config_name(config),
        "among": among,
        "kwargs": config.kwargs,
        "options": options,
    }


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _read(folder: str, name: str) -> Any:
    if folder:
        with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, name), "rb") as file:
            return json.load(file)
    return None


def _write(folder: str, name: str, choice: dict[str, Any]) -> None:
    os.makedirs(folder, exist_ok=True)
    with open(unfinished := os.path.join(folder, f"{name}.{os.getpid()}"), "w") as file:
        json.dump(choice, file, default=str)
    os.replace(unfinished, os.path.join(folder, name))
