"""Keeps what a call with no reference returns or writes, so that BASE's can be NEW's reference."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.protocol.comparisons import Check, Comparison
from orchestrator.protocol.outputs import (
    CallOutputs,
    Movement,
    Output,
    Rearrangement,
    ReuseSigns,
    Role,
    View,
)
from orchestrator.worker import devices, no_gpu, values
from orchestrator.worker.checks import rounding
from orchestrator.worker.checks.against_base import (
    one_output,
    random_outputs,
    saved_outputs,
    scratch_space,
    watched_calls,
    whole_numbers,
)
from orchestrator.worker.checks.against_base.one_output import Reference
from orchestrator.worker.checks.against_base.repeatable_call import KeptOutput, RepeatableCall
from orchestrator.worker.checks.references import FIRST_DRAW
from orchestrator.worker.compilers import launches
from orchestrator.worker.instance import Instance

_OTHER_SEED = 77  # any seed that the first call did not have
# One rounding of the inputs may happen to leave a sum where it was. Eight hardly ever all do.
_DRAWS_FOR_A_CANCELLING_SUM = 8
_CLEARLY_FURTHER = 2  # times as far; a total grows by about as much in each call


class Outputs:
    """The outputs of one implementation, and how they behave from call to call.

    Making it takes a first call, one on inputs that were changed in place, and one more like the
    first. An output *drifts* if it differs between two calls from the same state.
    """

    def __init__(
        self, instance: Instance, most_elements: int, possible_buffers: Sequence[str]
    ) -> None:
        """Makes those calls. `possible_buffers` names tensors that a warm-up may have filled."""
        self._call = RepeatableCall(instance, most_elements)
        self._inputs = self._call.held.digests()
        earlier, generators = no_gpu.launches, random_outputs.generator_states()
        with launches.recorded() as self._kernels:
            self._first = self._call.first()
        self._optimiser_state: tuple[tuple[str, float], ...] = ()
        self._is_random = random_outputs.generator_states() != generators
        self._lasting_state: str | None = None
        self._on_new_inputs: dict[str, Movement] = {}
        self._cancelling: set[str] = set()  # outputs that may be sums whose terms cancel
        self._most_noise: dict[str, float] = {}  # by which each output may differ between calls
        self._times: set[str] = set()  # outputs that the call has read off a clock
        self._signs: ReuseSigns | None = None
        self._drifts: dict[str, Comparison] = {}
        # A kernel may overwrite what autograd saved, since a real backward pass runs only once.
        is_backward = any(each.kind == "gradient" for each in self._first.values())
        self._reuses_graph = is_backward and self._call.held.has_graph
        if no_gpu.launches > earlier:
            self._first = {}
        else:
            self._optimiser_state = self._call.optimiser_state(self._first)
            if not self._reuses_graph:
                self._try_cleared(possible_buffers)
                self._try_new_inputs()
                self._look_for_signs()
                self._look_for_times()
            if not self.repeat(seed=_OTHER_SEED):
                self._lasting_state = self._call.lasting_state(self._inputs)
        self._call.forget_inputs()

    def described(self) -> CallOutputs:
        """Describes the outputs without their values, for the parent to pick those to compare."""
        outputs = {
            name: Output(
                kept.kind,
                kept.digest,
                kept.shape,
                values.is_numeric(kept.value) and tuple(kept.value.shape) != kept.shape,
                self._drifts.get(name),
                self._on_new_inputs.get(name),
                kept.buffer,
                name in self._times,
            )
            for name, kept in self._first.items()
        }
        uses_up = self._reuses_graph or self._call.held.too_large or self._call.replaces_tensors
        return CallOutputs(
            outputs,
            self._inputs,
            can_be_repeated=not uses_up,
            signs=self._signs,
            is_random=self._is_random,
            lasting_state=self._lasting_state,
            optimiser_state=self._optimiser_state,
        )

    def repeat(self, seed: int = FIRST_DRAW + 1) -> bool:
        """Makes the first call again, and notes what has drifted. True if every bit is the same."""
        later = self._call.again(seed) if self._first else {}
        for name in self._first.keys() - later.keys() - self._call.held.writable.keys():
            if self._first[name].kind == "written":  # made once, as a packed weight is
                del self._first[name]
        self._drifts = {}
        changed = _disagreements(later, Reference(self._first, {}, 0.0))
        for name in changed.keys() & later.keys():
            most = self._most_noise.get(name)
            if most and one_output.whole_distance(later[name], self._first[name]) <= most:
                del changed[name]
        if changed:
            jittered = self._with_yardstick("first call")  # atomics may add in another order
            drifted = {name: self._first[name] for name in changed}
            # A number may be a time from an extension's own clock, whose noise is no rounding.
            numbers = {n: each for n, each in drifted.items() if isinstance(each.value, float)}
            reference = jittered._replace(outputs=drifted, jittered=jittered.jittered | numbers)
            self._drifts = _disagreements(later, reference)
        return all(n in later and later[n].digest == each.digest for n, each in self._first.items())

    def save(self, file: str, view: View) -> dict[str, str]:
        """Writes BASE's outputs and their yardsticks to a file, for NEW's worker to compare with.

        Returns the reason for each written tensor whose type shows that it is no output.
        """
        seen: object
        if view == "many seeds":
            seen = random_outputs.summaries(self._call)
        else:  # a drift says nothing of rounding
            reference = self._with_yardstick(view)
            steady = {n: each for n, each in reference.jittered.items() if n not in self._drifts}
            seen = reference._replace(jittered=steady, starts=frozenset(self._inputs.values()))
        saved_outputs.write(file, seen)
        written = (name for name, each in self._first.items() if each.kind == "written")
        return {name: reason for name in written if (reason := self._why_no_output(name))}

    def compare(self, file: str, own_names: dict[str, str], view: View) -> Check:
        """Compares this side's outputs with those that BASE saved in `file`.

        `own_names` has this side's name for each of BASE's outputs that is to be compared.
        """
        base = saved_outputs.read(file)
        seen: list[Comparison] = []
        if view == "many seeds":
            summaries = random_outputs.summaries(self._call)
            for name in (name for name in own_names if name in base):
                if found := summaries.get(own_names[name]):
                    seen.append(random_outputs.compare(found, base[name], name))
        else:
            outputs, inputs = self._seen_as(view), self._call.inputs().values()
            for name in (name for name in own_names if name in base.outputs):
                own = outputs.get(own_names[name])
                jittered = functools.partial(self._jittered, own_names[name], view)
                compared = one_output.compare_sides(own, base, name, inputs, jittered)
                if own and view == "first call" and self._is_updated_alike(own, base, name):
                    start, expected = self._call.before(own.buffer), base.outputs[name].value
                    compared = [one_output.as_an_update(e, start, expected) for e in compared]
                seen += compared
        return Check("against base", True, tuple(seen), kernels=tuple(self._kernels.values()))

    def role(self, name: str, may_race: bool) -> Role:
        """Finds out whether a written tensor is an output, state or scratch space.

        The other outputs are the evidence, except for views of its memory and those that drift.
        """
        tensor = self._call.current(name)
        others = {
            other: kept
            for other, kept in self._first.items()
            if other not in self._drifts
            and (kept.kind != "written" or not values.overlaps(tensor, [self._call.current(other)]))
        }
        if self._why_no_output(name):
            return "scratch"
        if not others:
            return "output"
        reference = Reference(others, {}, 0.0)
        trials = scratch_space.Trials(
            self._call, name, lambda later: bool(_disagreements(later, reference))
        )
        return trials.role(may_race)

    def is_passed_on(self, name: str) -> bool:
        self._call.rewind()
        return watched_calls.passes_on(self._call.only_call, self._call.current(name))

    def on_rearranged_inputs(self, how: Rearrangement) -> dict[str, Movement]:
        """Calls with the exact inputs rearranged, and returns which outputs then moved."""
        with self._call.dying_if_stuck():
            later = self._on_changed(
                lambda each: whole_numbers.rearrange(each, how), self._exact_inputs()
            )
        devices.synchronize()  # so that a fault on the device shows here, and in no later step
        self._call.forget_inputs()
        return self._movements(later)

    def restore(self) -> None:
        self._call.leave_as_after_one_call()

    def _why_no_output(self, name: str) -> str | None:
        if not any(each.kind == "returned" for each in self._first.values()):
            return None
        return scratch_space.why_no_output(self._call.current(name), self._call.inputs().values())

    def _try_new_inputs(self) -> None:
        """Calls with some input values halved, and notes which outputs follow.

        That exposes a remembered result, and a buffer that the script's own warm-up had filled.
        """
        tensors = self._without_results(self._call.held.writable)
        if not any(map(rounding.is_rounded, tensors.values())):
            return
        later = self._on_changed(rounding.shrink, tensors)
        self._add_buffers(later)
        self._on_new_inputs = self._movements(later)
        for name in later.keys() & self._first.keys():
            if one_output.may_cancel(self._first[name], later[name]):
                self._cancelling.add(name)
            self._most_noise[name] = one_output.most_noise(self._first[name], later[name])

    def _try_cleared(self, names: Sequence[str]) -> None:
        """Calls with each of these tensors cleared, to see whether the call fills it again."""
        for name in (each for each in names if each in self._call.inputs()):
            tensor = {name: self._call.current(name)}
            self._add_buffers(self._on_changed(lambda each: values.fill(each[0], 0), tensor))

    def _add_buffers(self, later: dict[str, KeptOutput]) -> None:
        """Adds what a later call wrote, where the first only seemed to leave it alone."""
        for name, kept in later.items():
            if name in self._first:
                self._first[name] = self._first[name]._replace(buffer=kept.buffer)
            elif kept.kind == "written" and name in self._call.held.writable:
                self._first[name] = self._call.as_before(name)

    def _without_results(self, tensors: dict[str, Any]) -> dict[str, Any]:
        """Leaves out results that were kept in the script's warm-up, which are no inputs."""
        results = {each.digest for each in self._first.values() if each.kind == "returned"}
        inputs = {n: each for n, each in tensors.items() if self._inputs.get(n) not in results}
        return inputs or tensors  # as for a call that only copies

    def _on_changed(
        self, change: Callable[[list[Any]], object], tensors: dict[str, Any]
    ) -> dict[str, KeptOutput]:
        with contextlib.suppress(Exception, Skip):  # the call may refuse other values
            return self._call.on_changed_inputs(lambda _: change(list(tensors.values())))
        return {}

    def _movements(self, later: dict[str, KeptOutput]) -> dict[str, Movement]:
        found: dict[str, Movement] = {}
        for name in later.keys() & self._first.keys():
            if later[name].digest == self._first[name].digest:
                found[name] = "same"
            elif one_output.has_moved(later[name], self._first[name]):
                found[name] = "moved"
        return found

    def _look_for_signs(self) -> None:
        """Looks for signs of a remembered result, if an output did not follow the new inputs."""
        is_unmoved = any(self._on_new_inputs.get(name, "same") == "same" for name in self._first)
        if is_unmoved and (exact := self._exact_inputs()):
            with contextlib.suppress(Exception, Skip):  # an operator may refuse to be observed
                self._signs = whole_numbers.signs(self._call, exact)

    def _look_for_times(self) -> None:
        """Notes the numbers that a wait before each reading of a clock moves.

        It must move them further than another call does, which rules out a running total.
        """
        if not any(type(each.value) in (int, float) for each in self._first.values()):
            return
        readings: list[str] = []
        delayed = self._call.again(interference=watched_calls.delaying_clock_readings(readings))
        if not readings:
            return
        usual, following = self._call.again(), self._call.again()
        for name in delayed.keys() & usual.keys() & following.keys():
            if type(usual[name].value) in (int, float):
                by_delay = one_output.whole_distance(delayed[name], usual[name])
                by_next_call = one_output.whole_distance(following[name], usual[name])
                has_moved = one_output.has_moved(delayed[name], usual[name])
                if has_moved and by_delay > _CLEARLY_FURTHER * by_next_call:
                    self._times.add(name)

    def _exact_inputs(self) -> dict[str, Any]:
        """Returns the inputs that rounding does not touch, such as indices and masks."""
        inputs = self._without_results(self._call.inputs()).items()
        return {name: each for name, each in inputs if not rounding.is_rounded(each)}

    def _is_updated_alike(self, own: KeptOutput, base: Reference, name: str) -> bool:
        """Whether both sides began with the same values in this output, and BASE changed them."""
        start = self._inputs.get(own.buffer)
        return start in base.starts and start != base.outputs[name].digest

    def _seen_as(self, view: View) -> dict[str, KeptOutput]:
        return self._first if view == "first call" else self._call.again(view=view)

    def _jittered(self, name: str, view: View) -> KeptOutput | None:
        return self._with_yardstick(view).jittered.get(name)

    def _with_yardstick(self, view: View) -> Reference:
        """Returns the outputs, and what they are when each input moves by a rounding step.

        For a sum that may cancel, that is the furthest that it goes in several draws.
        """
        outputs = self._seen_as(view)
        if not any(map(rounding.is_rounded, self._call.inputs().values())):
            return Reference(outputs, {}, 0.0)
        jittered, epsilon = self._call.on_jittered_inputs(0, view)
        cancelling = (self._cancelling & outputs.keys()) - self._drifts.keys()
        if cancelling and not self._is_random:
            for draw in range(1, _DRAWS_FOR_A_CANCELLING_SUM):
                other, _ = self._call.on_jittered_inputs(draw, view)
                for name in cancelling:
                    reached = one_output.distance(jittered.get(name), outputs[name])
                    if one_output.distance(other.get(name), outputs[name]) > reached:
                        jittered[name] = other[name]
        self._call.forget_inputs()
        cancelled = frozenset(name for name, most in self._most_noise.items() if most)
        return Reference(outputs, jittered, epsilon, self._call.largest_input(), cancelled)


def _disagreements(later: dict[str, KeptOutput], first: Reference) -> dict[str, Comparison]:
    """Returns the comparison of each output that no longer agrees with the first call's."""
    found: dict[str, Comparison] = {}
    for name, kept in first.outputs.items():
        is_missing = name not in later and kept.kind != "written"
        if is_missing or (name in later and later[name].digest != kept.digest):
            for each in one_output.compare(later.get(name), first, name):
                if not each.agrees():
                    found[name] = each
    return found
