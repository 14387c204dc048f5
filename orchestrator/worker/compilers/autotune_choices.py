"""Tunes a kernel once for a side, on all cores, and keeps the choice for its later processes."""

import contextlib
import hashlib
import json
import os
import sys
from typing import Any

from orchestrator.protocol.cases import Setup
from orchestrator.worker import device_lock
from orchestrator.worker.compilers import machine_code
from orchestrator.worker.compilers.autotuner import Tuning
from orchestrator.worker.compilers.launches import config_name

_FINALISTS, _NEAR = 3, 1.1  # those within this factor of the best are timed in full


def choose(setup: Setup, tuning: Tuning) -> Any:
    names = {config_name(config): config for config in tuning.configs}
    identity = _digest(tuning.module, tuning.kernel, tuning.key)
    if (own := _read(setup.own_choices, identity)) and own["among"] == _digest(
        tuning.source_key, *names
    ):
        return names[own["name"]]
    if held := _read(setup.held_choices, identity):
        config = names.get(held["name"]) or sys.modules["triton"].Config(
            held["kwargs"], **held["options"]
        )
        tuning.seconds(config, briefly=True)
        return config

    with device_lock.changed_to(device_lock.NOT_HELD):
        tuning.compile_all(setup.compile_cores)
        compiled = [tuning.compiled(config) for config in tuning.configs]
    # Configs that nearly tie would otherwise make the same code look changed.
    code = _digest(identity, *names, *(each and machine_code.digest(each.asm) for each in compiled))
    with device_lock.changed_to(device_lock.ALONE):
        if shared := _read(setup.shared_choices, code):
            config = names[shared["name"]]
            tuning.seconds(config, briefly=True)  # what a trial would corrupt, it must corrupt here
        else:
            fit = [
                config for config, kernel in zip(tuning.configs, compiled, strict=True) if kernel
            ]
            config = _fastest(tuning, fit or tuning.configs[:1])
        choice = _as_stored(config, _digest(tuning.source_key, *names))
        _write(setup.shared_choices, code, choice)
    _write(setup.own_choices, identity, choice)
    return config


def _fastest(tuning: Tuning, configs: list[Any]) -> Any:
    rough = sorted((tuning.seconds(each, briefly=True), n) for n, each in enumerate(configs))
    finalists = [configs[n] for seconds, n in rough[:_FINALISTS] if seconds <= _NEAR * rough[0][0]]
    if len(finalists) == 1 or not tuning.has_usual_benchmarker:
        return finalists[0]
    return min(finalists, key=tuning.seconds)


def _as_stored(config: Any, among: str) -> dict[str, Any]:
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
