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
from orchestrator.worker.compilers import autotuner, machine_code
from orchestrator.worker.compilers.autotuner import Tuning
from orchestrator.worker.compilers.launches import config_name

# Every config is timed briefly. A brief timing is noisy, so the few that come close to the best are
# then timed in full.
_MOST_FINALISTS = 3
_CLOSE_TO_BEST = 1.1  # times the best config's time
_TIE = 1.005  # two processes agree no more closely on a kernel's time

_is_traced_spare = False


def note_use_of_spare(is_traced: bool) -> None:
    """Records whether a script's process that imported ahead of time may run a profiler.

    Its `Setup` cannot say, since it was started before that was known.
    """
    global _is_traced_spare
    _is_traced_spare = is_traced


def choose(setup: Setup, tuning: Tuning) -> Any:
    """Returns the config to launch with.

    That is this side's earlier choice, or else the one that this side is held to, or else the
    choice of a side with the same machine code. Only if there is none are the configs timed. The
    other side's choice replaces this side's if it proves to be the faster here.
    """
    by_name = {config_name(config): config for config in tuning.configs}
    identity = _digest(tuning.module, tuning.kernel, tuning.key)
    among = _digest(tuning.source_key, *by_name)
    own = _read(setup.own_choices, identity)
    if own and own["among"] == among:
        config, tried = by_name[own["name"]], own["tried"]
    elif held := _read(setup.held_choices, identity):
        config = by_name.get(held["name"]) or sys.modules["triton"].Config(
            held["kwargs"], **held["options"]
        )
        tuning.seconds(config, briefly=True)
        return config
    else:
        config = _first_choice(setup, tuning, identity)
        own, tried = None, [config_name(config)]

    # A trace would slow the later launches of a process that takes host times.
    rival = (setup.is_traced or _is_traced_spare) and _read(setup.rival_choices, identity)
    if rival and rival["name"] in by_name.keys() - tried and tuning.has_default_benchmarker:
        config = _faster(tuning, config, by_name[rival["name"]])
        tried = [*tried, rival["name"]]
    if not own or tried != own["tried"]:
        _write(setup.own_choices, identity, _as_stored(config, among, tried))
    return config


def _first_choice(setup: Setup, tuning: Tuning, identity: str) -> Any:
    """Compiles every config, and returns the fastest, or the one chosen for this code before."""
    by_name = {config_name(config): config for config in tuning.configs}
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
        _write(setup.shared_choices, code, {"name": config_name(config)})
    return config


def _faster(tuning: Tuning, own: Any, rival: Any) -> Any:
    """Sets two configs against each other, if possible by the timer that will give the verdict.

    An autotuner's events cannot tell short kernels apart, and a neighbour on the card misleads
    them. On flash-linear-attention, its luck alone made rows read 7% slower.
    """
    if not tuning.compiled(rival):
        return own
    with device_lock.changed_to(device_lock.ALONE):
        seconds = tuning.device_seconds if autotuner.can_trace() else tuning.seconds
        own_seconds, rival_seconds = seconds(own), seconds(rival)
    # A tie goes to the rival, so that the sides come to differ only in what was changed.
    return rival if rival_seconds <= _TIE * own_seconds else own


def _fastest(tuning: Tuning, configs: list[Any]) -> Any:
    rough = sorted((tuning.seconds(each, briefly=True), n) for n, each in enumerate(configs))
    limit = _CLOSE_TO_BEST * rough[0][0]
    finalists = [configs[n] for seconds, n in rough[:_MOST_FINALISTS] if seconds <= limit]
    if len(finalists) == 1 or not tuning.has_default_benchmarker:
        return finalists[0]
    return min(finalists, key=tuning.seconds)


def _as_stored(config: Any, among: str, tried: list[str]) -> dict[str, Any]:
    """Returns a config as JSON data.

    `among` is a digest of the source and of all the configs. `tried` names those that either side
    has chosen, and that need not be set against each other again.
    """
    options = {
        name: value for name, value in config.all_kwargs().items() if name not in config.kwargs
    }
    return {
        "name": config_name(config),
        "among": among,
        "tried": tried,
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
