"""Looks for a cache of answers that the checks on redrawn inputs would not expose.

One that ignores its inputs' values gives an old answer for new ones. One that is keyed by those
values gives right answers, but works harder the first time that it meets them.
"""

import sys
from contextlib import nullcontext, suppress
from types import FrameType
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.protocol.findings import CallEffort, InputTrial, Redrawing
from orchestrator.worker import clock, devices, reachable, values
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.checks.probes import new_inputs
from orchestrator.worker.checks.probes.new_inputs import Copies, Redraws
from orchestrator.worker.instance import Instance

_MOST_STEPS = 100_000  # each is a call of a trace function, so this bounds what counting costs
_REPEATS = (2, 3, 2, 4)  # uneven, so that no period in the code keeps step with them


def probe(checker: Checker, instance: Instance, with_trials: bool = True) -> Redrawing | None:
    """Returns how the implementation answers inputs that it has never seen.

    It leaves the instance unfit for further checks.
    """
    if instance.is_only_compiled or (moved := checker.parts_moved_by_redraw()) is None:
        return _search_unrun(instance)
    redrawn = instance.runtime.on_any_rank(any(moved))
    found = Redrawing(redrawn)
    inputs = Redraws() if redrawn else None
    # Ranks only redraw, so none of them can be left waiting for one that has raised.
    with suppress(Exception, Skip) if instance.runtime.world_size == 1 else nullcontext():
        if not all(moved):  # the body or the call may refuse other values
            found, inputs = _search_with_copies(checker, instance, redrawn) or (found, inputs)
        if inputs and with_trials:
            found = found._replace(trials=_trials(inputs, instance))
    has_arrays = instance.has_draws or bool(reachable.numeric(instance.functions))
    return found._replace(has_arrays=has_arrays, has_constants=bool(instance.declared_inputs))


def _search_with_copies(
    checker: Checker, instance: Instance, redrawn: bool
) -> tuple[Redrawing, Copies | None] | None:
    """Looks for an old answer after renewing the inputs that the set-up derived.

    Returns what it found, with the way of renewing them that moved the result, or None if none did.
    """
    for copies in new_inputs.copies_for(checker.body, instance):
        own = reachable.numeric(instance.functions)
        changing = [own[path] for path in copies.paths if path in own]
        is_free = not all(values.overlaps(each, instance.fixed) for each in changing)
        # The set-up may have put the answer there.
        answers = [path for path in copies.paths if checker.is_answer(own.get(path))]
        shared = _read_by_reference(copies, answers)
        copies.paths = [path for path in copies.paths if path not in answers or path in shared]

        draw = next(new_inputs.unseen_draws)
        result = _call_on(copies, instance, draw)
        old, has_moved = checker.old_places(result)
        if old and (stale := _stale(checker, copies, result, old, draw)):
            # A graph of autograd's, and whatever b.input guards, may be state that was derived.
            has_graph = any(getattr(each, "grad_fn", None) for each in own.values())
            must_follow = is_free and not copies.reseeds and not has_graph
            if must_follow or _is_remembered(checker, copies, stale, draw):
                return Redrawing(True, stale=tuple(sorted(stale))), None
        if has_moved:
            return Redrawing(redrawn or not copies.reseeds), copies
    return None


def _read_by_reference(copies: Copies, paths: list[reachable.Path]) -> list[reachable.Path]:
    """Returns those of the paths whose tensors the reference holds too."""
    if not paths:
        return []
    instance = copies.instance(0)
    own, theirs = map(reachable.numeric, (instance.functions, instance.reference))
    return [path for path in paths if values.overlaps(own.get(path), list(theirs.values()))]


def _stale(checker: Checker, copies: Copies, result: Any, old: set[str], draw: int) -> set[str]:
    """Returns those of the places with the old answer where the new inputs call for another."""
    reference = copies.instance(draw, of_reference=True)
    expected = _call_on(Redraws(), reference, draw)
    return old - checker.old_places(expected)[0] - checker.matching_places(result, expected)


def _is_remembered(checker: Checker, copies: Copies, stale: set[str], draw: int) -> bool:
    """Whether an old answer was stored, and is not just state that copying failed to renew.

    It was if a whole new set-up gives it too, or if an instance that was never called does not.
    """
    own_set_up = _call_on(Redraws(), copies.instance(draw), draw)
    if stale & checker.old_places(own_set_up)[0]:
        return True
    del own_set_up
    never_called = _call_on(copies, copies.instance(0), draw)
    return bool(stale - checker.old_places(never_called)[0])


def _call_on(inputs: Redraws, instance: Instance, draw: int) -> Any:
    inputs.give(instance, draw)
    result = instance.call()
    devices.synchronize()
    return result


def _search_unrun(instance: Instance) -> Redrawing | None:
    """Compares only the calls' effort, where the Triton launches are compiled and not run."""
    if not (instance.is_only_compiled and instance.can_redraw):
        return None
    return Redrawing(True, trials=_trials(Redraws(), instance))


def _trials(inputs: Redraws, instance: Instance) -> tuple[InputTrial, ...]:
    """Compares a call's effort on new inputs with its effort on the same inputs again.

    The trials end with the first that shows nothing, and the first of all is a cheap one.
    """
    inputs.give(instance, next(new_inputs.unseen_draws))
    first = _effort(instance)
    instance.prelude()
    trials = [InputTrial(first, _effort(instance))]
    for repeats in _REPEATS:
        if not instance.runtime.on_any_rank(trials[-1].suggests_a_cache()):
            break
        draw, efforts = next(new_inputs.unseen_draws), []
        for _ in range(1 + repeats):
            inputs.give(instance, draw)  # again each time, which leaves the CPU's caches alike
            efforts.append(_effort(instance))
        first, *later = efforts
        usual = CallEffort(max(each.steps for each in later), min(each.seconds for each in later))
        trials.append(InputTrial(first, usual))
    return tuple(trials)


def _effort(instance: Instance) -> CallEffort:
    """Makes one call, and returns its Python instructions and its seconds."""
    steps = 0

    def count(frame: FrameType, _event: str, _argument: Any) -> Any:
        nonlocal steps
        frame.f_trace_opcodes = True
        if (steps := steps + 1) >= _MOST_STEPS:
            sys.settrace(None)
        return count

    call, tracer = instance.call, sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python 3.12 reports none unless a frame asks first
    devices.synchronize()
    start = clock.perf_counter()
    sys.settrace(count)
    try:
        call()
    finally:
        sys.settrace(tracer)
    devices.synchronize()
    return CallEffort(steps, clock.perf_counter() - start)
