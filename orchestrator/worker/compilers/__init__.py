"""All that a worker knows of the compilers, and of the kernels that they compile, tune and launch.

This file listens to Triton and torch.compile: what they compiled, what a cache served, and how
long that took. Every start loads it.
"""

import os
import sys
from _thread import get_ident
from collections import Counter

from orchestrator.light_typing import Any
from orchestrator.protocol.cases import Compiles
from orchestrator.worker import clock, spans
from orchestrator.worker.compat.private import lookup, require_key, unsupported
from orchestrator.worker.compilers import native_compilers, traced_names
from orchestrator.worker.loading import imports

_tally: Counter[str] = Counter()
_compiled_here: set[str] = set()
given_up: dict[int, tuple[Any, str]] = {}  # by id: code that torch.compile left eager, and why
graph_breaks: dict[int, tuple[Any, str]] = {}  # by id: code that it could compile only in part
compile_seconds: dict[str, float] = {}  # by a kernel's hash
_variants: dict[str, list[dict[str, str]]] = {}  # what each of a kernel's compilations was for

# torch.compile's stages, each of which holds the next.
_NESTED_STAGES = {
    "dynamo": "entire_frame_compile",
    "aot_autograd": "backend_compile",
    "inductor": "inductor_compile",
}
_stage_seconds_seen = dict.fromkeys(_NESTED_STAGES, 0.0)
# torch 2.8 compiles a trace function too, if it fires inside a compiled call. 2.11 does not.
_COMPILES_TRACE_FUNCTIONS = ("2.8.", "2.9.", "2.10.")
_RUN_BY_TRACE_FUNCTIONS = (
    *("counters/", "checks/", "values.py", "user_code.py"),
    *("compilers/call_tracer.py", "compilers/kernel_facts.py", "compat/private.py"),
)
# The keys of torch's counters and clocks, each with the file that usually writes to it.
_KEYS = {
    "unique_graphs": "_dynamo/output_graph.py",
    "graph_break": "_dynamo/symbolic_convert.py",
    "fxgraph_cache_hit": "_inductor/codecache.py",
    "fxgraph_cache_miss": "_inductor/codecache.py",
    "entire_frame_compile": "_dynamo/convert_frame.py",
    "backend_compile": "_dynamo/output_graph.py",
    "inductor_compile": "_inductor/compile_fx.py",
}


def watch() -> None:
    traced_names.watch()
    native_compilers.watch()
    imports.after("triton", _watch_triton)
    imports.after("torch._dynamo.convert_frame", _watch_dynamo)


def hash_triton() -> None:
    for module in _key_homes():
        module.triton_key()


def has_loaded_any() -> bool:
    has_module = "triton" in sys.modules or "torch._dynamo" in sys.modules
    return has_module or native_compilers.compilations > 0


def has_made_graphs() -> bool:
    """Since they were last forgotten."""
    converter = sys.modules.get("torch._dynamo.convert_frame")
    return bool(converter and lookup(converter, "input_codes.seen"))


def forget_graphs() -> None:
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset()
        given_up.clear()
        graph_breaks.clear()
    _variants.clear()


def so_far() -> Compiles:
    graphs = loaded_graphs = inherited_graphs = 0
    if dynamo := sys.modules.get("torch._dynamo.utils"):
        for key, file in _KEYS.items():
            require_key(sys.modules["torch"], file, key)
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
        native_kernels=native_compilers.compilations,
    )


def since(earlier: Compiles) -> Compiles:
    return Compiles(*(max(now - then, 0) for now, then in zip(so_far(), earlier, strict=True)))


def note_autotune_trial() -> None:
    _tally["autotune_trials"] += 1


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
    from orchestrator.worker import user_code

    compile_frame = lookup(converter, "_compile")

    if sys.modules["torch"].__version__.startswith(_COMPILES_TRACE_FUNCTIONS):
        _spare_trace_functions(lookup(converter, "trace_rules"))

    def noted_compile(code: Any, *arguments: Any, **options: Any) -> Any:
        dynamo = sys.modules["torch._dynamo.utils"]
        reasons = lookup(dynamo, "graph_break_reasons")
        earlier = len(reasons), lookup(dynamo, "counters")["graph_break"].total()
        try:
            compiled = compile_frame(code, *arguments, **options)
        except Exception as error:  # unless it reaches the benchmark, the function runs eagerly
            cause = str(error).strip().partition("\n")[0][:120]
            given_up[id(code)] = code, cause or type(error).__name__
            raise
        if len(reasons) > earlier[0] or dynamo.counters["graph_break"].total() > earlier[1]:
            stack = lookup(reasons[-1], "user_stack") if len(reasons) > earlier[0] else ()
            file, line = (
                (stack[-1].filename, stack[-1].lineno)
                if stack
                else (code.co_filename, code.co_firstlineno)
            )
            guarded = compiled and lookup(compiled, "guarded_code")
            for runs in (code, lookup(guarded, "code")) if guarded else (code,):
                graph_breaks[id(runs)] = runs, f"{user_code.short(file)}:{line}"
        return compiled

    converter._compile = noted_compile


def _spare_trace_functions(rules: Any) -> None:
    worker = os.path.dirname(os.path.dirname(__file__)) + os.sep
    lookup(rules, "SKIP_DIRS").extend(worker + each for each in _RUN_BY_TRACE_FUNCTIONS)
    lookup(rules, "_recompile_re")()


def _watch_triton(triton: Any) -> None:
    knobs = lookup(triton, "knobs.compilation")
    _listen_beside_others(knobs)

    build = lookup(triton, "runtime.build")
    build_module = lookup(build, "_build")

    def noted_build(name: str, *arguments: Any, **options: Any) -> Any:
        _tally["native_builds"] += 1
        phase = "launcher_build" if "launcher" in name else "driver_build"
        return spans.timed(phase, build_module)(name, *arguments, **options)

    build._build = noted_build

    for module in _key_homes():
        module.triton_key = _timed_key_hash(module.triton_key)

    autotuner = lookup(triton, "runtime.Autotuner")
    try_config = lookup(autotuner, "_bench")

    def noted_trial(*arguments: Any, **options: Any) -> Any:
        note_autotune_trial()
        return try_config(*arguments, **options)

    autotuner._bench = noted_trial


def _listen_beside_others(knobs: Any) -> None:
    """Triton has one listener, which tools such as tritonparse take too."""
    theirs = [lookup(knobs, "listener")]
    passing_on: set[int] = set()

    def listen(**event: Any) -> None:
        if get_ident() not in passing_on:  # a listener may call the one that it replaced
            _note_kernel(**event)
            passing_on.add(get_ident())
            try:
                if theirs[0]:
                    theirs[0](**event)
            finally:
                passing_on.remove(get_ident())

    def replace(_: Any, listener: Any) -> None:
        theirs[0] = None if listener is listen else listener

    type(knobs).listener = property(lambda _: listen, replace, lambda _: replace(None, None))


def _key_homes() -> list[Any]:
    """It moved in 3.5."""
    triton = sys.modules["triton"]
    homes = (lookup(triton, "runtime.cache"), lookup(triton, "compiler.compiler"))
    if not (found := [module for module in homes if hasattr(module, "triton_key")]):
        raise unsupported(triton, "runtime.cache.triton_key")
    return found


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


def recompilations() -> list[str]:
    """Since graphs were last forgotten: what differed, of each function compiled more than once."""
    found = []
    for name, variants in _variants.items():
        values = {
            key: [*dict.fromkeys(each.get(key, "") for each in variants)] for key in variants[0]
        }
        if differing := [f"{k} ({', '.join(v[:6])})" for k, v in values.items() if len(v) > 1]:
            found.append(
                f"{name} was compiled {len(variants)} times, for each {' and '.join(differing[:3])}"
            )
    if dynamo := sys.modules.get("torch._dynamo.utils"):
        for code, failures in lookup(dynamo, "guard_failures").items():
            cause = (
                str(getattr(failures[-1], "reason", failures[-1])).strip().splitlines()[0][:160]
                if failures
                else ""
            )
            found += [f"torch.compile compiled {code.co_name} again: {cause}"] * bool(cause)
    return found[:8]


def _note_variant(source: Any) -> None:
    if (
        not isinstance(source, lookup(sys.modules["triton"], "compiler.IRSource"))
        and not _is_tuning()
    ):
        function = lookup(source, "fn")
        hints, constants = lookup(source, "attrs"), lookup(source, "constants")
        variant = {
            name: str(constants[number,])[:40]
            if (number,) in constants
            else str(source.signature.get(name)) + " divisible by 16" * bool(hints.get((number,)))
            for number, name in enumerate(function.arg_names)
        }
        _variants.setdefault(function.__name__, []).append(variant)


def _is_tuning() -> bool:
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name not in ("_bench", "_warm_up", "_worker"):
        frame = frame.f_back
    return frame is not None


def _note_kernel(
    *, src: Any, metadata: dict[str, Any], times: Any, cache_hit: bool, **_: Any
) -> None:
    _note_variant(src)
    compile_seconds.setdefault(metadata["hash"], 0.0 if cache_hit else lookup(times, "total") / 1e6)
    spans.add("frontend", lookup(times, "ir_initialization") / 1e6)
    if cache_hit:
        _tally["loaded"] += 1
        _tally["inherited"] += metadata["hash"] not in _compiled_here
        return
    _tally["kernels"] += 1
    _compiled_here.add(metadata["hash"])
    for stage, microseconds in lookup(times, "lowering_stages"):
        spans.add(stage, microseconds / 1e6)
