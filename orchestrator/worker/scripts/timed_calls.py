"""Turns the function that a script gave to a timer into the body of an ordinary benchmark."""

import sys
from typing import Any

from orchestrator.authoring.context import Context, Skip
from orchestrator.authoring.definition import Definition
from orchestrator.protocol.cases import Setup, Tag
from orchestrator.worker import clock, devices, no_gpu
from orchestrator.worker.loading.body import Body
from orchestrator.worker.no_gpu import native_launches, waived_comparisons
from orchestrator.worker.no_gpu.cpu_streams import Graph
from orchestrator.worker.runtime import Runtime
from orchestrator.worker.script_timers.recipient import Timed


def body_of(timed: Timed, tag: Tag, runtime: Runtime) -> Body:
    """Returns a body that declares the call, and raises Skip if it needs a real GPU."""
    if no_gpu.has_faked_tensors:
        _skip_unless_triton(timed, tag)
    steps = timed.before_each

    def prepare() -> None:
        for step in steps:
            step()

    def declare(b: Context) -> None:
        b.timed(timed.call)
        if tag is not None:
            b.baseline(tag)(timed.call)
        if len(steps) == 1:
            b.before_each(steps[0])  # as it is, so that its tensors keep their names in messages
        elif steps:
            b.before_each(prepare)

    # A body reads only the function from its definition.
    definition: Any = Definition(declare, 0, *[None] * 6)  # type: ignore[arg-type]
    return Body(definition, {}, runtime)


def _skip_unless_triton(timed: Timed, tag: Tag) -> None:
    launches, replays = no_gpu.launches, Graph.replays
    if tag is None:
        with native_launches.counting_launches():
            timed.call()
    if Graph.replays > replays:
        raise Skip("needs a GPU: it replays a CUDA graph")
    if no_gpu.launches == launches:
        raise Skip("needs a GPU: it launches no Triton kernel, and its tensors only stand in")


def reset_threads(timed: Timed, threads: int) -> list[str]:
    """Undoes the script's own choice of threads, and returns a note for the row if it made one."""
    torch = sys.modules.get("torch")
    if torch and (torch.get_num_threads() != threads or "num_threads" in (timed.named or {})):
        torch.set_num_threads(threads)
        return [f"timed with {threads} thread, whatever the script asked for"]
    return []


def notes_without_gpu(setup: Setup) -> list[str]:
    """Returns the notes that say what has stood in for a GPU so far."""
    notes = []
    if no_gpu.has_faked_tensors:
        notes.append(f"there is no GPU: tensors on the CPU stood in for those of {setup.target}")
    if waived_comparisons.waived:
        notes.append("the script's own comparisons were waived, since its kernels were not run")
    return notes


def call_once(timed: Timed) -> float:
    """Makes one call, for a script that needs what it writes, and returns its seconds."""
    for step in timed.before_each:
        step()
    devices.synchronize()
    start = clock.perf_counter()
    timed.call()
    devices.synchronize()
    return clock.perf_counter() - start
