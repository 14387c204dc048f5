"""The `compile` measure, which times the first call alone, with the compilers already loaded."""

import gc
import sys
from collections.abc import Callable

from orchestrator.protocol.replies import FirstCall
from orchestrator.protocol.requests import TakeFirstCall
from orchestrator.worker import clock, compilers, devices
from orchestrator.worker.loading import imports
from orchestrator.worker.loading.body import Body
from orchestrator.worker.measures.first_call import Sample, Stopwatch


def load_compiler() -> None:
    """Does ahead of a fork what every compile sample would repeat. It must not start CUDA."""
    if "triton" in sys.modules:
        from orchestrator.worker.checks import checker  # noqa: F401
        from orchestrator.worker.compilers import primer  # noqa: F401

        compilers.hash_triton()


def take(request: TakeFirstCall, load_body: Callable[[], Body], _started: object) -> FirstCall:
    """Primes the compilers, and then times and checks the first call."""
    body = load_body()
    sample = Sample(body, request.tag)
    wanted = set(request.compilers)
    if "triton" in sys.modules:
        wanted.add("triton")
    if sample.declared.implementations[request.tag].compile:
        wanted.add("inductor")
    if wanted:
        from orchestrator.worker.compilers import primer

        primer.prime_triton(body.runtime.device())
        if "inductor" in wanted:
            primer.prime_inductor(body.runtime.device())
        body.runtime.reseed(1)
    devices.synchronize()
    compilers.drain_phases()
    earlier = compilers.so_far()
    gc.collect(1)  # or what came before would decide whether a collection falls on the clock

    watch = Stopwatch(clock.monotonic(), imports.bytecode_seconds)
    sample.call()
    watch.lap("call")
    compiles = compilers.since(earlier)
    phases = _compile_phases(watch.phases)
    used = {"triton": compiles.kernels, "inductor": compiles.graphs}
    unprimed = tuple(name for name, count in used.items() if count and name not in wanted)
    report = sample.report(watch, compiles, {}, request.with_probes and not unprimed)
    return report._replace(phases=phases, unprimed=unprimed)


def _compile_phases(phases: dict[str, float]) -> dict[str, float]:
    """Returns the compilers' stages within the one phase `call`, and the rest of it as `other`."""
    total = phases["call"]
    stages = {
        name.removeprefix("call."): seconds
        for name, seconds in phases.items()
        if name != "call" and not name.startswith("call.import.")  # imports are inside the stages
    }
    if "inductor" in stages:
        outer = ("dynamo", "aot_autograd", "inductor")
        stages = {name if name in outer else f"inductor.{name}": s for name, s in stages.items()}
    known = sum(seconds for name, seconds in stages.items() if "." not in name)
    return stages | {"other": max(total - known, 0.0)}
