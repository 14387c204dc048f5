"""Judges a worker's evidence. Each gate yields its faults; evidence that is missing is one."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from orchestrator.protocol.cases import Compiles
from orchestrator.protocol.replies import (
    REMEMBERED,
    Check,
    DeviceWork,
    Evidence,
    Fault,
    Inspection,
    Promises,
)

_UNFINISHED = "unfinished work"
_CACHE_TRIALS = 5  # all of them must point to a cache
_BUSY_LEFTOVERS, _LEAST_BUSY_SECONDS, _LEAST_BUSY_SHARE = 3, 3e-4, 0.1
_UNLIKE_FACTOR, _UNLIKE_SECONDS = 3, 0.25


class Hearing(NamedTuple):
    """Evidence, with what is needed to judge it."""

    measure: str
    terms: Promises
    evidence: Evidence
    expects: frozenset[str]  # the fields of the evidence that this step had to fill


def judge(hearing: Hearing) -> list[Fault]:
    faults = [fault for gate in _GATES for fault in gate(hearing)]
    missing = sorted(name for name in hearing.expects if getattr(hearing.evidence, name) is None)
    if missing and not faults:  # a worker rightly stops gathering once a result is wrong
        return [Fault("missing evidence", f"evidence of {', '.join(missing)}", "none")]
    return faults


def spoils_worker(faults: Sequence[Fault]) -> bool:
    return any(fault.gate in ("global settings", "memory growth", _UNFINISHED) for fault in faults)


def failed_checks(checks: Sequence[Check]) -> Iterator[Fault]:
    """The faults of the first check that has any. Later ones only repeat them."""
    for position, check in enumerate(checks):
        passes_later = any(later.compared and not later.faults for later in checks[position + 1 :])
        for fault in check.faults:
            if check.autotuned and passes_later and fault.gate == "result":
                fault = fault._replace(gate="autotuner", advice=_AUTOTUNER_ADVICE)
            elif fault.gate in _GATES_OF_VALUES and (advice := _advice_at(check.moment)):
                fault = fault._replace(advice=f"{advice}\n{fault.advice}".rstrip())
            yield fault._replace(found=f"{fault.found} ({check.moment})")
        if check.faults:
            return


def _advice_at(moment: str) -> str:
    """For a check that failed after the first had passed."""
    if moment.startswith("on new inputs"):
        return f"{_STATE_ADVICE}\n{_REDRAW_ADVICE}"
    return _STATE_ADVICE if moment.startswith(("on the second", "after")) else ""


def unexpected_kernels(terms: Promises, work: DeviceWork) -> list[Fault]:
    if terms.kernels is None or any(re.search(terms.kernels, name) for name in work.names):
        return []
    names = ", ".join(name[:100] for name in work.names) or "none"
    return [Fault("kernel names", f"a kernel that matches {terms.kernels!r}", names)]


def untimed_work(inspection: Inspection) -> list[Fault]:
    faults = []
    for kind, names in inspection.untimed:
        expected, advice = _UNTIMED[kind]
        faults.append(Fault(_UNFINISHED, expected, ", ".join(n[:100] for n in names), advice))
    return faults


def unchecked(reason: str) -> Fault:
    return Fault("--require-check", "a result that was checked", f"that it was not: {reason}")


def unknown_cache(
    first: dict[str, float], incidental_seconds: float, later: Sequence[dict[str, float]]
) -> list[Fault]:
    """Of the phases of cold samples. Only the first can have found such a cache empty."""
    for phase, seconds in first.items() if later else ():
        if "." in phase:  # a part of another
            continue
        own = seconds - first.get(f"{phase}.device_start", 0.0) - incidental_seconds
        rest = max(each.get(phase, 0.0) for each in later)
        if own > max(_UNLIKE_FACTOR * rest, rest + _UNLIKE_SECONDS):
            found = f"{phase} took {seconds:.3g} s in the first process, and then {rest:.3g} s"
            return [Fault("cold cache", "cold samples that are alike", found, UNKNOWN_CACHE_ADVICE)]
    return []


def prebuilt_libraries(files: Sequence[str]) -> list[Fault]:
    """Of the native libraries that a cold sample loaded, and that an earlier process had built."""
    expected = "nothing from a disk cache"
    return [Fault("cold cache", expected, ", ".join(files), UNKNOWN_CACHE_ADVICE)] if files else []


UNKNOWN_CACHE_ADVICE = (
    "Something keeps what it builds in a folder that the run does not empty. Point its cache "
    "into tempfile.gettempdir(), which is empty for each cold sample."
)
_UNTIMED = {
    "late": (
        "no kernel to be launched after the call has returned",
        "Another thread launches it. Wait for that thread inside the call.",
    ),
    "uncaptured": (
        "all of the call's kernels in the captured graph",
        'Their stream is not joined to the capturing one with wait_stream. timer="cupti" sees '
        "every stream.",
    ),
    "other stream": (
        "all of the call's kernels between the two events",
        'Their stream is not joined to the current one with wait_stream. timer="cupti" sees '
        "every stream.",
    ),
}
_AUTOTUNER_ADVICE = (
    "The result is right once tuned, so the autotuner's trial runs corrupted it. Name what the "
    "kernel updates in place in triton.autotune(restore_value=[...]) or reset_to_zero=[...]."
)
_GATES_OF_VALUES = ("result", "remembered result", "missed update")
_STATE_ADVICE = (
    "It was right at first. State that carries over from call to call, such as an optimiser's or "
    "a .grad, belongs in mutates=[...] or is reset in @b.before_each."
)
_REDRAW_ADVICE = (
    "If the set-up derives something from a b.randn input, which is redrawn, wrap that input in "
    "b.input."
)
_DERIVED_ADVICE = (
    "If an input is a constant, such as a weight that is packed once, wrap it in b.input."
)


def _results(hearing: Hearing) -> Iterator[Fault]:
    return failed_checks(hearing.evidence.checks)


def _stored_answers(hearing: Hearing) -> Iterator[Fault]:
    if not (redrawing := hearing.evidence.redrawing):
        return
    trials = redrawing.trials
    if redrawing.stale:
        places = ", ".join(filter(None, redrawing.stale))
        found = f"{REMEMBERED.found}{f' in {places}' * bool(places)} (on new inputs)"
        yield REMEMBERED._replace(found=found, advice=f"{REMEMBERED.advice}\n{_DERIVED_ADVICE}")
    elif len(trials) >= _CACHE_TRIALS and all(trial.suggests_a_cache() for trial in trials):
        first, later = trials[-1]
        found = (
            f"a call that works harder on inputs that it has not seen: {first.steps:,} Python "
            f"steps in {first.seconds * 1e6:,.0f} us, and then {later.steps:,} in "
            f"{later.seconds * 1e6:,.0f} us on the same inputs"
        )
        yield REMEMBERED._replace(found=found, advice=f"{REMEMBERED.advice}\n{_DERIVED_ADVICE}")


def _leftover_work(hearing: Hearing) -> Iterator[Fault]:
    leftovers = hearing.evidence.leftovers
    busy = [
        each.busy_seconds
        for each in leftovers
        if each.busy_seconds > max(_LEAST_BUSY_SECONDS, _LEAST_BUSY_SHARE * each.call_seconds)
    ]
    if any(each.result_changed for each in leftovers):
        found = "that the result changed after that"
    elif len(busy) >= _BUSY_LEFTOVERS:
        found = f"other threads or processes busy for {min(busy) * 1e3:.3g} ms after that"
    else:
        return
    advice = "Wait for that work inside the timed function."
    yield Fault(_UNFINISHED, "the work to be done when the call returns", found, advice)


def _allocations(hearing: Hearing) -> Iterator[Fault]:
    budget, counts = hearing.terms.allocations, hearing.evidence.counts
    if budget is None or counts is None or "counts" not in hearing.expects:
        return
    expected = f"at most {budget} tensor allocations a call"
    if "allocations" not in counts:
        advice = "Only torch's tensors are counted, and this benchmark uses numpy alone."
        yield Fault("allocations", expected, "no count", advice)
    elif counts["allocations"] > budget:
        found = f"{counts['allocations']} ({counts['allocated_bytes']:,} bytes)"
        yield Fault("allocations", expected, found, "Those inside composite ops count too.")


def _growth(hearing: Hearing) -> Iterator[Fault]:
    for growth in hearing.evidence.growth or ():
        yield Fault(
            "memory growth",
            "memory use to level off",
            f"a leak: {growth.memory} memory grows by {growth.bytes_per_call:,} bytes with every "
            f"call, still after {growth.calls:,} calls",
        )


def _compiling(hearing: Hearing) -> Iterator[Fault]:
    if (seen := hearing.evidence.compiles) is None:
        return
    compiled = seen.kernels + seen.graphs
    if hearing.measure in ("cold_start", "compile") and seen.inherited:
        advice = "The benchmark or its library points a compiler at a cache of its own."
        yield Fault("cold cache", "nothing from a disk cache", f"{seen.inherited} hit(s)", advice)
    elif hearing.measure == "compile" and not compiled:
        advice = "The first call must compile a Triton kernel or a torch.compile graph, and the "
        advice += "set-up must not have done so already."
        yield Fault("compile", "a compilation in the first call", "that nothing compiled", advice)
    elif hearing.measure == "warm_start" and compiled + seen.native_builds:
        advice = "Something in a cache key differs from one process to the next."
        yield Fault("warm cache", "nothing compiled", _activity(seen._replace(loaded=0)), advice)
    elif hearing.measure in ("launch", "steady") and any(seen):
        advice = "Keep constexpr values, shapes and autotune keys the same from call to call."
        expected = "no compiling or autotuning while samples are taken"
        yield Fault("compiling while sampling", expected, _activity(seen), advice)


def _activity(seen: Compiles) -> str:
    counts = {
        "Triton compilation(s)": seen.kernels,
        "torch.compile graph(s)": seen.graphs,
        "C build(s)": seen.native_builds,
        "load(s) from a disk cache": seen.loaded,
        "autotuning trial(s)": seen.autotune_trials,
    }
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def _settings(hearing: Hearing) -> Iterator[Fault]:
    for name, (before, after) in (hearing.evidence.changed_settings or {}).items():
        advice = "Put it back after use, or set it at the top of the benchmark's file."
        if "threads" in name:
            advice = "Ask for threads with @benchmark(threads=...)."
        yield Fault("global settings", f"{name} left at {before}", after, advice)


_GATES: tuple[Callable[[Hearing], Iterator[Fault]], ...] = (
    _results,
    _stored_answers,
    _leftover_work,
    _allocations,
    _growth,
    _compiling,
    _settings,
)
