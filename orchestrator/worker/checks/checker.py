"""Makes the calls that are checked, and compares their results with the reference's."""

import gc
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.authoring.context import Declared
from orchestrator.protocol.cases import Tag
from orchestrator.protocol.comparisons import Check, Comparison, Deviation, Moment
from orchestrator.protocol.replies import Declarations, Promises
from orchestrator.worker import compilers, devices, no_gpu, values
from orchestrator.worker.checks import custom_checks, fresh_memory, lazy_results, narrow_steps
from orchestrator.worker.checks.comparing import comparison
from orchestrator.worker.checks.comparing.tolerances import Stated
from orchestrator.worker.checks.references import FIRST_DRAW, SECOND_DRAW, References
from orchestrator.worker.compilers import launches
from orchestrator.worker.instance import Instance
from orchestrator.worker.loading.body import Body
from orchestrator.worker.loading.suite import unmet_need
from orchestrator.worker.no_gpu import native_launches
from orchestrator.worker.refusal import Refusal


class Checker:
    """Checks the implementations of one case. Each gets its own run of the body."""

    def __init__(self, body: Body, declared: Declared | None = None) -> None:
        """Runs the body, unless `declared` gives a run of it that has been used already."""
        self.body = body
        launches.begin_case()
        self._spare = None if declared else self._run_body()
        declared = declared or self._spare
        assert declared
        self.declarations = _declarations(declared, body.runtime.setup.device)
        self._stated = Stated(declared.rtol, declared.atol)
        self.has_reference = declared.reference is not None
        # Weakly, or a cycle would keep a closed case's tensors until the next collection.
        itself = weakref.proxy(self)
        self.references = References(lambda: itself._body_for_reference(), body.runtime)
        self._written_by_others: list[weakref.ref[Any]] = []

    def instance(self, tag: Tag) -> Instance:
        """Returns the implementation with this tag, on inputs that no other has touched."""
        declared = self._take_body()
        instance = Instance(declared, declared.implementations[tag], self.body.runtime)
        for written in filter(values.is_numeric, instance.mutated):
            if any(other() is written for other in self._written_by_others):
                raise Refusal(
                    "a tensor in mutates=[...] is made outside the benchmark's body, so one "
                    "implementation would change what another sees. Make it in the body."
                )
        self._note_tensors(declared)
        return instance

    def compute_reference(self) -> None:
        """Runs the reference, which is best done before any implementation holds memory."""
        if self.has_reference:
            self.references.compute()

    def first_checks(self, instance: Instance) -> tuple[Check, ...]:
        """Checks the first call, and then a second one, on new inputs if they can be redrawn."""
        existing = None
        if self.has_reference and not instance.can_redraw:
            existing = _tensor_addresses()
        first, result = self._checked_call(instance, instance.call, FIRST_DRAW, "first call")
        if existing is not None and first.compared and first.agrees():
            # With no new inputs to give, spoiling the result is what exposes a remembered one.
            for tensor in filter(values.is_tensor, values.numeric_parts(result)):
                if values.address(tensor) not in existing and all(tensor.stride()):
                    values.poison(tensor, SECOND_DRAW)
        earlier = [
            weakref.ref(part)
            for part in values.numeric_parts(result)
            if not any(part is value for value in instance.mutated)
        ]
        del result

        moment: Moment = "new inputs" if instance.can_redraw else "second call"
        second, result = self._checked_call(instance, instance.call, SECOND_DRAW, moment)
        if second.compared and not second.is_custom and first.agrees() and not second.agrees():
            second = second._replace(is_old_answer=self._is_old_answer(instance, result, earlier))
        return narrow_steps.named_in(first, instance), second

    def _is_old_answer(
        self, instance: Instance, result: Any, earlier: list[weakref.ref[Any]]
    ) -> bool:
        """Whether a wrong second result is the first one again, by its values or its tensors."""
        if instance.can_redraw:
            return all(each.agrees() for each in self.compare_with_reference(result, FIRST_DRAW))
        is_same = any(old() is part for old in earlier for part in values.numeric_parts(result))
        return is_same and not instance.outputs

    def later_check(
        self, instance: Instance, call: Callable[[], Any], moment: Moment, draw: int = FIRST_DRAW
    ) -> Check:
        """Makes one more call through `call`, and checks it."""
        return self._checked_call(instance, call, draw, moment)[0]

    def last_check(
        self, instance: Instance, checked_digest: str | None
    ) -> tuple[Check, str | None]:
        """Checks a call after sampling, and returns the check with its result's digest.

        A result with the very bits that passed in another process, `checked_digest`, needs no
        reference.
        """
        check, result = self._checked_call(
            instance, instance.call, FIRST_DRAW, "many calls", checked_digest
        )
        is_worth_keeping = check.compared and not checked_digest
        return check, values.digest(result) if is_worth_keeping else checked_digest

    def parts_moved_by_redraw(self) -> list[bool] | None:
        """Says for each tensor of the reference's result whether it follows the redrawn inputs."""
        if not self.references.by_draw or self.references.is_only_compiled:
            return None
        first, second = self.references.by_draw
        if comparison.are_both_empty(first, second):
            return None
        if first is second:
            return [False]
        pairs = zip(values.numeric_parts(first), values.numeric_parts(second), strict=False)
        return [not values.begin_alike(*pair) for pair in pairs] or [self.old_places(second)[1]]

    def matching_places(self, found: Any, expected: Any) -> set[str]:
        """Returns the places, such as `result[0]`, at which two results agree."""
        return {place for place, matches in self._matches(found, expected).items() if matches}

    def old_places(self, result: Any) -> tuple[set[str], bool]:
        """Returns where a result has the first draw's answer, and whether it differs anywhere."""
        places = self._matches(result, self.references.by_draw[FIRST_DRAW])
        return {place for place in places if places[place]}, not all(places.values())

    def is_answer(self, value: Any) -> bool:
        """Whether a value agrees with any tensor of the reference's first result."""
        parts = values.numeric_parts(self.references.by_draw[FIRST_DRAW])
        return value is not None and any(self.matching_places(value, part) for part in parts)

    def _matches(self, found: Any, expected: Any) -> dict[str, bool]:
        call = comparison.CallContext(self._stated, FIRST_DRAW, ())
        return comparison.matches_by_place(found, expected, call)

    def check_sample(self, declared: Declared, result: Any, autotuned: bool) -> Check:
        """Checks the result of a call that has been made already, on the first draw."""
        inputs = [each.value for each in declared.drawn + declared.inputs]
        check = Check("sample", False, autotuned=autotuned)
        return self._with_result(check, result, FIRST_DRAW, declared.checks, inputs)

    def _checked_call(
        self,
        instance: Instance,
        call: Callable[[], Any],
        draw: int,
        moment: Moment,
        checked_digest: str | None = None,
    ) -> tuple[Check, Any]:
        earlier = no_gpu.launches  # one that did not run in the prelude spoils the result too
        instance.prelude_to_check(draw)
        before = [values.fingerprint(each.value) for each in instance.guarded]
        compiles = compilers.so_far()
        poisoned = fresh_memory.poisoned(on_gpu=self.declarations.is_checkable)
        with poisoned, launches.recorded() as kernels, native_launches.counting_launches():
            result = call()
        devices.synchronize()
        autotuned = compilers.since(compiles).autotune_trials > 0
        instance.note_only_compiled(instance.runtime.on_any_rank(no_gpu.launches > earlier))
        lazy_type = lazy_results.deferred_type(result, instance.functions)
        changed = tuple(
            f"{each.file}:{each.line}"
            for each, fingerprint in zip(instance.guarded, before, strict=True)
            if values.fingerprint(each.value) != fingerprint
        )
        check = Check(moment, False, (), changed, lazy_type, autotuned=autotuned)
        check = check._replace(kernels=tuple(kernels.values()))
        if instance.is_only_compiled or instance.runtime.on_any_rank(bool(lazy_type)):
            return check, result
        if checked_digest and values.digest(result) == checked_digest:
            return check._replace(compared=True), result
        inputs = [each.value for each in instance.drawn + instance.declared_inputs]
        custom, originals = instance.custom_checks, instance.originals
        return self._with_result(check, result, draw, custom, inputs, originals), result

    def _with_result(
        self,
        check: Check,
        result: Any,
        draw: int,
        custom: Sequence[Callable[[Any], Any]],
        inputs: list[Any],
        originals: Sequence[tuple[Any, Any]] = (),
    ) -> Check:
        """Adds to a check the comparison with the reference, and the author's own checks."""
        self.compute_reference()
        if self.has_reference and not self.references.is_only_compiled:
            expected = self.references.by_draw[draw]
            if comparison.are_both_empty(result, expected):
                return check._replace(is_empty=True)
            shapes = tuple(tuple(part.shape) for part in values.numeric_parts(inputs))
            call = comparison.CallContext(self._stated, draw, originals, shapes)
            call = call._replace(goes_on=check.moment == "other draw")
            seen = comparison.compare(result, expected, call)
            wanted = any(_needs_yardstick(each, check.moment) for each in seen)
            if self.body.runtime.on_any_rank(wanted) and (moved := self.references.jittered(draw)):
                seen = comparison.compare(result, expected, call._replace(jittered=moved))
            check = check._replace(compared=True, comparisons=seen)
        if not custom:
            return check
        objection = custom_checks.first_objection(custom, result)
        seen = (*check.comparisons, objection) if objection else check.comparisons
        return check._replace(compared=True, comparisons=seen, is_custom=not check.compared)

    def compare_with_reference(self, result: Any, draw: int) -> tuple[Comparison, ...]:
        call = comparison.CallContext(self._stated, draw, ())
        return comparison.compare(result, self.references.by_draw[draw], call)

    def _body_for_reference(self) -> Declared:
        self._note_tensors(declared := self._take_body())
        return declared

    def _take_body(self) -> Declared:
        """Returns a run of the body that nothing has used yet."""
        declared, self._spare = self._spare, None
        return declared or self._run_body()

    def _run_body(self) -> Declared:
        # A script's body allocates nothing, and its sweep leaves gigabytes of free blocks to fill.
        with fresh_memory.poisoned(on_gpu=not self.body.runtime.setup.script):
            return self.body.run()

    def _note_tensors(self, declared: Declared) -> None:
        mutated = [each.mutates for each in declared.implementations.values()]
        self._written_by_others += map(weakref.ref, values.numeric_parts(mutated))


def _declarations(declared: Declared, device: str) -> Declarations:
    implementations = {
        tag: Promises(each.allocations, each.kernels, unmet_need(each.needs, device))
        for tag, each in sorted(declared.implementations.items(), key=lambda pair: bool(pair[0]))
    }
    return Declarations(implementations, declared.work, bool(declared.reference or declared.checks))


def _needs_yardstick(seen: Comparison, moment: Moment) -> bool:
    """Whether the yardstick could change the judgement. It costs a run of the reference."""
    if not isinstance(seen, Deviation) or not (seen.wrong or seen.error):
        return False
    is_judged_closely = moment in ("first call", "sample", "other config")
    is_loose = not (seen.tolerance and seen.tolerance.is_stated) and not seen.agrees()
    return (
        moment == "other draw"
        or is_loose
        or (is_judged_closely and seen.error > seen.error_floor())
    )


def _tensor_addresses() -> set[int] | None:
    """Returns the storage address of every tensor that exists now, or None without torch."""
    if not (torch := sys.modules.get("torch")):
        return None
    kinds = {torch.Tensor, torch.nn.Parameter}
    return {0} | {values.address(each) for each in gc.get_objects() if type(each) in kinds}
