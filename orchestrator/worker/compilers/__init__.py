"""All that a worker knows of the compilers, and of the kernels that they compile, tune and launch.

This file listens to Triton and torch.compile: what they compiled, what a cache served, and how
long that took. It is loaded while `cold_start` and `warm_start` are timed, so it imports little.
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

_counts: Counter[str] = Counter()
_compiled_here: set[str] = set()  # the hashes of the kernels that this process compiled
# These two are keyed by the id of a code object, and hold the object so that its id stays unique.
eager_fallbacks: dict[int, tuple[Any, str]] = {}  # code that torch.compile left eager, and why
graph_breaks: dict[int, tuple[Any, str]] = {}  # code that it compiled in part, and where it broke
compile_seconds: dict[str, float] = {}  # by a kernel's hash
# By a kernel's name: what each parameter was specialised to, in each of its compilations.
_variants: dict[str, list[dict[str, str]]] = {}

# These keep the causes that a row quotes short enough to read.
_LONGEST_ERROR = 120
_LONGEST_GUARD_FAILURE = 160
_LONGEST_CONSTANT = 40
_MOST_VALUES = 6  # of one parameter
_MOST_PARAMETERS = 3
_MOST_RECOMPILATIONS = 8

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
# The keys that are read from torch's counters and clocks, each with the file that usually writes to
# it. A key that torch had renamed would read as zero, so `so_far` requires each.
_TORCH_COUNTER_KEYS = {
    "unique_graphs": "_dynamo/output_graph.py",
    "graph_break": "_dynamo/symbolic_convert.py",
    "fxgraph_cache_hit": "_inductor/codecache.py",
    "fxgraph_cache_miss": "_inductor/codecache.py",
    "entire_frame_compile": "_dynamo/convert_frame.py",
    "backend_compile": "_dynamo/output_graph.py",
    "inductor_compile": "_inductor/compile_fx.py",
}


def watch() -> None:
    """Starts listening to each compiler, as soon as the benchmark imports it."""
    traced_names.watch()
    native_compilers.watch()
    imports.after("triton", _watch_triton)
    imports.after("torch._dynamo.convert_frame", _watch_dynamo)


def hash_triton() -> None:
    """Has Triton hash its own library now. It does so once in a process, which is slow."""
    for module in _modules_with_triton_key():
        module.triton_key()


def has_loaded_any() -> bool:
    """Whether this process has imported Triton or dynamo, or has run another compiler."""
    has_module = "triton" in sys.modules or "torch._dynamo" in sys.modules
    return has_module or native_compilers.compilations > 0


def has_made_graphs() -> bool:
    """Whether torch.compile has traced any function since `forget_graphs` was last called."""
    converter = sys.modules.get("torch._dynamo.convert_frame")
    return bool(converter and lookup(converter, "input_codes.seen"))


def forget_graphs() -> None:
    """Resets torch.compile, and forgets what was noted of graphs and of kernels' variants."""
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset()
        eager_fallbacks.clear()
        graph_breaks.clear()
    _variants.clear()


def so_far() -> Compiles:
    """Returns the counts of what this process has compiled, or loaded from a cache."""
    graphs = loaded_graphs = inherited_graphs = 0
    if dynamo := sys.modules.get("torch._dynamo.utils"):
        for key, file in _TORCH_COUNTER_KEYS.items():
            require_key(sys.modules["torch"], file, key)
        inductor = lookup(dynamo, "counters")["inductor"]
        loaded_graphs = inductor["fxgraph_cache_hit"]
        graphs = max(dynamo.counters["stats"]["unique_graphs"] - loaded_graphs, 0)
        inherited_graphs = 0 if inductor["fxgraph_cache_miss"] else loaded_graphs
    return Compiles(
        kernels=_counts["kernels"],
        graphs=graphs,
        native_builds=_counts["native_builds"],
        loaded=_counts["loaded"] + loaded_graphs,
        inherited=_counts["inherited"] + inherited_graphs,
        autotune_trials=_counts["autotune_trials"],
        native_kernels=native_compilers.compilations,
    )


def since(earlier: Compiles) -> Compiles:
    """Returns what has been compiled or loaded since `so_far` gave `earlier`."""
    return Compiles(*(max(now - then, 0) for now, then in zip(so_far(), earlier, strict=True)))


def note_autotune_trial() -> None:
    _counts["autotune_trials"] += 1


def drain_phases() -> dict[str, float]:
    """Returns the seconds of each phase since the last call, with torch.compile's stages."""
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
    """Records each function that torch.compile leaves eager, or compiles with a graph break."""
    from orchestrator.worker import user_code

    def place_of_break(code: Any, new_reasons: Any) -> str:
        if new_reasons and (stack := lookup(new_reasons[-1], "user_stack")):
            return f"{user_code.short(stack[-1].filename)}:{stack[-1].lineno}"
        return f"{user_code.short(code.co_filename)}:{code.co_firstlineno}"

    compile_frame = lookup(converter, "_compile")

    if sys.modules["torch"].__version__.startswith(_COMPILES_TRACE_FUNCTIONS):
        _exempt_trace_functions(lookup(converter, "trace_rules"))

    def noted_compile(code: Any, *arguments: Any, **options: Any) -> Any:
        dynamo = sys.modules["torch._dynamo.utils"]
        reasons = lookup(dynamo, "graph_break_reasons")
        reasons_before = len(reasons)
        breaks_before = lookup(dynamo, "counters")["graph_break"].total()
        try:
            compiled = compile_frame(code, *arguments, **options)
        except Exception as error:  # unless it reaches the benchmark, the function runs eagerly
            cause = str(error).strip().partition("\n")[0][:_LONGEST_ERROR]
            eager_fallbacks[id(code)] = code, cause or type(error).__name__
            raise
        new_reasons = reasons[reasons_before:]
        if new_reasons or dynamo.counters["graph_break"].total() > breaks_before:
            place = place_of_break(code, new_reasons)
            graph_breaks[id(code)] = code, place
            if compiled and (guarded := lookup(compiled, "guarded_code")):
                rewritten = lookup(guarded, "code")  # which later calls run in its place
                graph_breaks[id(rewritten)] = rewritten, place
        return compiled

    converter._compile = noted_compile


def _exempt_trace_functions(rules: Any) -> None:
    """Tells torch.compile to skip the files that the harness's trace functions run."""
    worker = os.path.dirname(os.path.dirname(__file__)) + os.sep
    lookup(rules, "SKIP_DIRS").extend(worker + each for each in _RUN_BY_TRACE_FUNCTIONS)
    lookup(rules, "_recompile_re")()


def _watch_triton(triton: Any) -> None:
    """Counts and times Triton's compilations, C builds, hashing and autotuning trials."""
    knobs = lookup(triton, "knobs.compilation")
    _share_listener(knobs)

    build = lookup(triton, "runtime.build")
    build_module = lookup(build, "_build")

    def noted_build(name: str, *arguments: Any, **options: Any) -> Any:
        _counts["native_builds"] += 1
        phase = "launcher_build" if "launcher" in name else "driver_build"
        return spans.timed(phase, build_module)(name, *arguments, **options)

    build._build = noted_build

    for module in _modules_with_triton_key():
        module.triton_key = _timed_key_hash(module.triton_key)

    autotuner = lookup(triton, "runtime.Autotuner")
    try_config = lookup(autotuner, "_bench")

    def noted_trial(*arguments: Any, **options: Any) -> Any:
        note_autotune_trial()
        return try_config(*arguments, **options)

    autotuner._bench = noted_trial


def _share_listener(knobs: Any) -> None:
    """Takes Triton's only slot for a listener, and passes each event on to any other that is set.

    Tools such as tritonparse use that slot too.
    """
    other_listener = lookup(knobs, "listener")
    passing_on: set[int] = set()  # the threads that are inside the other listener

    def listen(**event: Any) -> None:
        if get_ident() not in passing_on:  # a listener may call the one that it replaced
            _note_kernel(**event)
            passing_on.add(get_ident())
            try:
                if other_listener:
                    other_listener(**event)
            finally:
                passing_on.remove(get_ident())

    def replace(_: Any, listener: Any) -> None:
        nonlocal other_listener
        other_listener = None if listener is listen else listener

    type(knobs).listener = property(lambda _: listen, replace, lambda _: replace(None, None))


def _modules_with_triton_key() -> list[Any]:
    """Returns the modules that have `triton_key`, which moved in Triton 3.5."""
    triton = sys.modules["triton"]
    candidates = (lookup(triton, "runtime.cache"), lookup(triton, "compiler.compiler"))
    if not (found := [module for module in candidates if hasattr(module, "triton_key")]):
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
    """Says why each function was compiled more than once since `forget_graphs` was last called."""
    found = []
    for name, variants in _variants.items():
        if differing := _differing_parameters(variants):
            listed = " and ".join(differing[:_MOST_PARAMETERS])
            found.append(f"{name} was compiled {len(variants)} times, for each {listed}")
    if dynamo := sys.modules.get("torch._dynamo.utils"):
        for code, failures in lookup(dynamo, "guard_failures").items():
            if failures:
                reason = str(getattr(failures[-1], "reason", failures[-1]))
                if cause := reason.strip().partition("\n")[0][:_LONGEST_GUARD_FAILURE]:
                    found.append(f"torch.compile compiled {code.co_name} again: {cause}")
    return found[:_MOST_RECOMPILATIONS]


def _differing_parameters(variants: list[dict[str, str]]) -> list[str]:
    """Lists each parameter that differs among a kernel's variants, as in `BLOCK (64, 128)`."""
    differing = []
    for parameter in variants[0]:
        values = list(dict.fromkeys(each.get(parameter, "") for each in variants))
        if len(values) > 1:
            differing.append(f"{parameter} ({', '.join(values[:_MOST_VALUES])})")
    return differing


def _note_variant(source: Any) -> None:
    """Records what a kernel was specialised to, unless an autotuner is trying its configs."""
    if isinstance(source, lookup(sys.modules["triton"], "compiler.IRSource")) or _is_tuning():
        return
    function = lookup(source, "fn")
    hints, constants = lookup(source, "attrs"), lookup(source, "constants")
    variant = {}
    for number, name in enumerate(function.arg_names):
        if (number,) in constants:
            variant[name] = str(constants[number,])[:_LONGEST_CONSTANT]
        elif hints.get((number,)):
            variant[name] = f"{source.signature.get(name)} divisible by 16"
        else:
            variant[name] = str(source.signature.get(name))
    _variants.setdefault(function.__name__, []).append(variant)


def _is_tuning() -> bool:
    """Whether the caller is an autotuner's trial, `Tuning._warm_up`, or a compiling thread."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name not in ("_bench", "_warm_up", "_worker"):
        frame = frame.f_back
    return frame is not None


def _note_kernel(
    *, src: Any, metadata: dict[str, Any], times: Any, cache_hit: bool, **_: Any
) -> None:
    """Counts and times a kernel that Triton has just compiled, or loaded from its cache."""
    _note_variant(src)
    compile_seconds.setdefault(metadata["hash"], 0.0 if cache_hit else lookup(times, "total") / 1e6)
    spans.add("frontend", lookup(times, "ir_initialization") / 1e6)
    if cache_hit:
        _counts["loaded"] += 1
        if metadata["hash"] not in _compiled_here:
            _counts["inherited"] += 1
        return
    _counts["kernels"] += 1
    _compiled_here.add(metadata["hash"])
    for stage, microseconds in lookup(times, "lowering_stages"):
        spans.add(stage, microseconds / 1e6)
