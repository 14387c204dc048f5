"""Writes what --explain shows of one side: its kernels' code, and a trace of a few calls."""

import itertools
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any

from orchestrator.protocol.ids import folder_name
from orchestrator.worker import clock, devices
from orchestrator.worker.compilers import kernel_facts
from orchestrator.worker.counters import Counted, calls
from orchestrator.worker.instance import Instance

_TEXTS = ("ttir", "ttgir", "ptx", "amdgcn")
_TRACED_CALLS = 3  # enough to show whether the first one is typical
_MOST_EVENTS = 200_000  # keeps a trace of Python small enough to open
# Paths and line numbers, which would make every line differ.
_LOCATIONS = re.compile(
    r"^#loc.*\n| loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
    r"|^\s*\.(?:loc|file)\s.*\n|^\$L__tmp\d+:\n"
    r"|[ \t]*// \S+:\d+:\d+.*|^\s*\.section\s+\.debug[\s\S]*",
    re.MULTILINE,
)


def count(instance: Instance, turns: Iterator[None]) -> Counted:
    if not instance.runtime.setup.artifacts:
        return Counted([])
    if not (folder := folder_of(instance)):
        return _keep_in_step(instance, turns)
    next(turns)
    write_kernels(calls.traced(instance).launches, folder)
    trace = _torch_trace if "torch" in sys.modules else _python_trace
    trace(instance, itertools.islice(turns, _TRACED_CALLS), os.path.join(folder, "trace.json"))
    return Counted([])


def folder_of(instance: Instance) -> str | None:
    """Makes and returns a row's folder of artifacts. Only rank 0 has one, under --explain."""
    if not (parent := instance.runtime.setup.artifacts) or instance.runtime.rank:
        return None
    folder = os.path.join(parent, folder_name(instance.runtime.case_id, instance.tag))
    os.makedirs(folder, exist_ok=True)
    return folder


def _keep_in_step(instance: Instance, turns: Iterator[None]) -> Counted:
    """Makes the calls that rank 0 does, since it would otherwise wait for this rank."""
    for _ in itertools.islice(turns, 1 + _TRACED_CALLS):
        instance.call()
    return Counted([])


def write_kernels(launches: list[kernel_facts.Launch], folder: str) -> None:
    """Writes each stage of the code of each Triton kernel that was launched."""
    kernels = {id(each.kernel): each.kernel for each in launches}.values()
    uses: Counter[str] = Counter()
    for code in filter(None, map(kernel_facts.code_of, kernels)):
        name = code.metadata["name"][:150]  # a file's name may have only 255 bytes
        uses[name] += 1
        stem = os.path.join(folder, name if uses[name] == 1 else f"{name}-{uses[name]}")
        for kind in (each for each in _TEXTS if each in code.asm):
            with open(f"{stem}.{kind}", "w") as text:
                text.write(_LOCATIONS.sub("", code.asm[kind]))
        if "cubin" in code.asm:  # disassembled later, and only if the row has changed
            with open(f"{stem}.cubin", "wb") as binary:
                binary.write(code.asm["cubin"])
            with open(os.path.join(folder, "tools"), "w") as place:
                place.write(os.path.dirname(sys.modules["triton"].knobs.nvidia.nvdisasm.path))


def _torch_trace(instance: Instance, turns: Iterator[None], file: str) -> None:
    profiler = sys.modules["torch"].autograd.profiler
    device = "cuda" if devices.current.is_in_use() else None
    with profiler.profile(use_device=device, use_kineto=True, record_shapes=True) as profile:
        for _ in turns:
            with profiler.record_function("call"):
                instance.call()
        devices.synchronize()
    profile.export_chrome_trace(file)


def _python_trace(instance: Instance, turns: Iterator[None], file: str) -> None:
    events: list[dict[str, Any]] = []

    def note(frame: FrameType, event: str, argument: Any) -> None:
        if len(events) < _MOST_EVENTS and argument is not sys.setprofile:
            name = argument.__qualname__ if event.startswith("c_") else frame.f_code.co_qualname
            phase = "B" if event.endswith("call") else "E"
            events.append(
                {"name": name, "ph": phase, "ts": clock.perf_counter() * 1e6, "pid": 1, "tid": 1}
            )

    for _ in turns:
        sys.setprofile(note)
        try:
            instance.call()
        finally:
            sys.setprofile(None)
    with open(file, "w") as trace:
        json.dump({"traceEvents": events}, trace)
