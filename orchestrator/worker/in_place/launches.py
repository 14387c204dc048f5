"""Keeps the Triton kernels that a program launches, so that a row can describe their code."""

import functools
from collections.abc import Iterable
from types import FrameType
from typing import Any

from orchestrator.protocol.details import KernelDetail
from orchestrator.worker import no_gpu, values
from orchestrator.worker.clock import time_ns
from orchestrator.worker.compilers import autotuner, kernel_facts, machine_code
from orchestrator.worker.compilers.autotuner import Chooser, Tuning
from orchestrator.worker.compilers.kernel_facts import Launch
from orchestrator.worker.compilers.launches import config_name
from orchestrator.worker.in_place import profiling
from orchestrator.worker.in_place.attribution import Event
from orchestrator.worker.in_place.tally import Amount, Source, place_of

_LARGEST_INDEX_TENSOR = 4096  # elements; a larger one is data, and too slow to read at each launch
_LEAST_ADDRESS = 2**32  # a larger integer is taken for a pointer, which differs from run to run

_known: dict[tuple[str, str], Launch] = {}  # by a kernel's hash and its arguments
_tuned: set[str] = set()  # the names of the kernels that an autotuner chose a config for
_configs: dict[str, set[str]] = {}  # by a kernel's hash: those that it was chosen among


def event_of(frame: FrameType) -> Event:
    """Records the launch that Triton is about to make in this frame, and returns its event."""
    given = frame.f_locals
    kernel, grid, arguments = given["self"], kernel_facts.full_grid(given["grid"]), ""
    if no_gpu.installed:
        text = kernel_facts.arguments_text(given["args"])
        arguments = f"{grid} {text} {hash(_indices_among(given['args']))}"
    _known.setdefault((kernel.hash, arguments), Launch(kernel, grid, arguments, ""))
    return Event(kernel.hash, now := time_ns(), now, arguments=arguments, is_launch=True)


def _indices_among(arguments: Iterable[Any]) -> tuple[int, ...]:
    """Returns the values of small integer tensors, such as lengths, which set a kernel's work."""
    tensors = (each for each in arguments if values.is_tensor(each))
    small = (each for each in tensors if each.numel() <= _LARGEST_INDEX_TENSOR)
    integers = [each for each in small if str(each.dtype) in ("torch.int32", "torch.int64")]
    profiling.record_operators(False)
    found = (value for each in integers for value in each.flatten().tolist())
    indices = tuple(each for each in found if abs(each) < _LEAST_ADDRESS)
    profiling.record_operators(True)
    return indices


def watch_autotuners(_triton: Any) -> None:
    autotuner.forbid_tracing()
    autotuner.wrap_choosers(lambda choose: functools.partial(_note_configs, choose))


def _note_configs(choose: Chooser, tuning: Tuning) -> Any:
    """Lets `choose` choose. With no GPU it records every config's code, since any could win."""
    chosen = choose(tuning)
    _tuned.add(tuning.kernel)
    if no_gpu.installed and (kernel := tuning.compiled(chosen)):
        compiled = {config_name(each): tuning.compiled(each) for each in tuning.configs}
        fit = {name: machine_code.digest(each.asm) for name, each in compiled.items() if each}
        _configs.setdefault(kernel.hash, set()).update(map(str, fit.items()))
    return chosen


def among(amounts: dict[Source, Amount]) -> list[Launch]:
    """Returns the launches of Triton's kernels in a tally's amounts, one for each call."""
    return [
        _known[source.name, source.arguments]._replace(place=place_of(source.line))
        for source, amount in amounts.items()
        if source.category == "launch"
        for _ in range(amount.calls)
    ]


def configs_of(launches: Iterable[Launch]) -> list[str]:
    """Returns the name and code digest of every config that these kernels were chosen among."""
    return sorted({config for each in launches for config in _configs.get(each.kernel.hash, ())})


def spill_bytes(kernels: Iterable[KernelDetail]) -> int:
    """Sums the kernels' spills, without those of autotuned ones, whose config may vary by run."""
    steady = (each for each in kernels if no_gpu.installed or each["name"] not in _tuned)
    return sum(each["spill_bytes"] for each in steady)
