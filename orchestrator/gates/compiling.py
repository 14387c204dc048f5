"""The compilers must do what the measure says that they do while its clock runs."""

from orchestrator.gates.base import Expected, Fault, Judgement
from orchestrator.protocol.cases import Compiles


def judge(seen: Compiles, expected: Expected) -> Judgement:
    rule, compiled = expected.compiling, seen.total
    if rule in ("cold caches", "must compile") and seen.inherited:
        advice = "The benchmark or its library points a compiler at a cache of its own."
        yield Fault("cold cache", "nothing from a disk cache", f"{seen.inherited} hit(s)", advice)
    elif rule == "must compile" and not compiled:
        advice = "The first call must compile a kernel or a torch.compile graph, and the "
        advice += "set-up must not have done so already."
        yield Fault("compile", "a compilation in the first call", "that nothing compiled", advice)
    # NVRTC and `cute.compile` keep nothing on disk, so a warm start compiles native kernels too.
    elif rule == "only load" and seen.kernels + seen.graphs + seen.native_builds:
        advice = "Something in a cache key differs from one process to the next."
        yield Fault("warm cache", "nothing compiled", _activity(seen._replace(loaded=0)), advice)
    elif rule == "nothing" and any(seen):
        advice = "Keep constexpr values, shapes and autotune keys the same from call to call."
        wanted = "no compiling or autotuning while samples are taken"
        yield Fault("compiling while sampling", wanted, _activity(seen), advice)


def _activity(seen: Compiles) -> str:
    counts = {
        "Triton compilation(s)": seen.kernels,
        "torch.compile graph(s)": seen.graphs,
        "compilation(s) of native code": seen.native_kernels,
        "C build(s)": seen.native_builds,
        "load(s) from a disk cache": seen.loaded,
        "autotuning trial(s)": seen.autotune_trials,
    }
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)
