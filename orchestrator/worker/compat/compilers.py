"""Listens to Triton and torch.compile: what they compiled, what a cache served, and how long."""

import sys
from collections import Counter

from orchestrator.light_typing import Any
from orchestrator.protocol.cases import Compiles
from orchestrator.worker import clock, spans
from orchestrator.worker.compat.private import lookup
from orchestrator.worker.loading import imports

_tally: Counter[str] = Counter()
_compiled_here: set[str] = set()
given_up: dict[int, tuple[Any, str]] = {}  # by id: code that torch.compile left eager, and why

# torch.compile's stages, each of which holds the next.
_NESTED_STAGES = {
    "dynamo": "entire_frame_compile",
    "aot_autograd": "backend_compile",
    "inductor": "inductor_compile",
}
_stage_seconds_seen = dict.fromkeys(_NESTED_STAGES, 0.0)


def watch() -> None:
    imports.after("triton", _watch_triton)
    imports.after("torch._dynamo.convert_frame", _watch_dynamo)


def hash_triton() -> None:
    for module in _key_homes():
        module.triton_key()


def has_loaded_any() -> bool:
    return "triton" in sys.modules or "torch._dynamo" in sys.modules


def has_made_graphs() -> bool:
    """Since they were last forgotten."""
    converter = sys.modules.get("torch._dynamo.convert_frame")
    return bool(converter and lookup(converter, "input_codes.seen"))


def forget_graphs() -> None:
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset()
        given_up.clear()


def so_far() -> Compiles:
    graphs = loaded_graphs = inherited_graphs = 0
    if dynamo := sys.modules.get("torch._dynamo.utils"):
        inductor = lookup(dynamo, "counters")["inductor"]
        loaded_graphs = inductor["fxgraph_cache_hit"]
        graphs = max(dynamo.counters["stats"]["unique_graphs"] - loaded_graphs, 0)
        inherited_graphs = 0 if inductor["fxgraph_cache_miss"] else loaded_graphs
    return Compiles(
        kernels=_tally["kernels"],
        graphs=graphs,
        native_builds=_tally["native_builds"],
        loaded=_tally["loaded"] + loaded_graphs,
        inherited=_tally["inherited"] + inherited_graphs,
        autotune_trials=_tally["autotune_trials"],
    )


def since(earlier: Compiles) -> Compiles:
    return Compiles(*(max(now - then, 0) for now, then in zip(so_far(), earlier, strict=True)))


def drain_phases() -> dict[str, float]:
    """The finer phases since the last call, torch.compile's stages among them."""
    phases = spans.drain()
    if dynamo := sys.modules.get("torch._dynamo.utils"):
        inner = 0.0
        for stage, key in reversed(_NESTED_STAGES.items()):
            total = lookup(dynamo, "cumulative_time_spent_ns").get(key, 0) / 1e9
            seconds, _stage_seconds_seen[stage] = total - _stage_seconds_seen[stage], total
            if seconds > inner:
                phases[stage], inner = seconds - inner, seconds
    return phases


def _watch_dynamo(converter: Any) -> None:
    compile_frame = lookup(converter, "_compile")

    def noted_compile(code: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return compile_frame(code, *arguments, **options)
        except Exception as error:  # unless it reaches the benchmark, the function runs eagerly
            cause = str(error).strip().partition("\n")[0][:120]
            given_up[id(code)] = code, cause or type(error).__name__
            raise

    converter._compile = noted_compile


def _watch_triton(triton: Any) -> None:
    knobs = lookup(triton, "knobs.compilation")
    knobs.listener = _note_kernel

    build: Any = sys.modules["triton.runtime.build"]
    build_module = lookup(build, "_build")

    def noted_build(name: str, *arguments: Any, **options: Any) -> Any:
        _tally["native_builds"] += 1
        phase = "launcher_build" if "launcher" in name else "driver_build"
        return spans.timed(phase, build_module)(name, *arguments, **options)

    build._build = noted_build

    for module in _key_homes():
        module.triton_key = _timed_key_hash(module.triton_key)

    autotuner = triton.runtime.Autotuner
    try_config = lookup(autotuner, "_bench")

    def noted_trial(*arguments: Any, **options: Any) -> Any:
        _tally["autotune_trials"] += 1
        return try_config(*arguments, **options)

    autotuner._bench = noted_trial


def _key_homes() -> list[Any]:
    homes = (sys.modules["triton.runtime.cache"], sys.modules["triton.compiler.compiler"])
    return [module for module in homes if hasattr(module, "triton_key")]  # it moved in 3.5


def _timed_key_hash(triton_key: Any) -> Any:
    import functools

    @functools.wraps(triton_key)
    def timed_key() -> Any:
        start = clock.monotonic()
        key = triton_key()
        seconds = clock.monotonic() - start
        spans.add("key_hash", seconds)
        if sys._getframe(1).f_globals["__name__"].startswith("triton."):
            spans.add("frontend", -seconds)  # Triton counts it in its first stage
        return key

    return timed_key


def _note_kernel(*, metadata: dict[str, Any], times: Any, cache_hit: bool, **_: Any) -> None:
    spans.add("frontend", times.ir_initialization / 1e6)
    if cache_hit:
        _tally["loaded"] += 1
        _tally["inherited"] += metadata["hash"] not in _compiled_here
        return
    _tally["kernels"] += 1
    _compiled_here.add(metadata["hash"])
    for stage, microseconds in times.lowering_stages:
        spans.add(stage, microseconds / 1e6)
