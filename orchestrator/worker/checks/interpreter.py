"""Checks Triton kernels with no GPU, in a process that was started with TRITON_INTERPRET=1."""

import math
from typing import Any

from orchestrator.authoring.context import Skip
from orchestrator.protocol.cases import Tag
from orchestrator.protocol.catalog import THOROUGH
from orchestrator.protocol.hazards import Hazard
from orchestrator.protocol.replies import Evidence, Finding
from orchestrator.worker.checks import probes
from orchestrator.worker.checks.checker import Checker
from orchestrator.worker.checks.probes import stored_answers
from orchestrator.worker.loading import imports
from orchestrator.worker.loading.body import Body

# Work is counted and not timed, so that what gets checked does not depend on the machine's load.
# The unit is about a second on an idle core.
_WORK_A_VALUE = 2e-5  # for each value that a kernel computes
_WORK_AN_ELEMENT = 2e-9  # for each element of that value
_MOST_WORK_A_LAUNCH = 10  # beyond it, smaller sizes are tried
_MOST_WORK_A_CHECK = 60  # for all the launches of one check together
_FIRST_ESTIMATE_AFTER = 0.5  # the first few programs say too little about the rest of a launch
TOO_SLOW = "too slow for Triton's interpreter; give smaller sizes in check_params"

_work = {"launch": 0.0, "check": 0.0}


def watch() -> None:
    imports.after("triton", _patch)


def reset_work() -> None:
    _work["check"] = 0.0


def check(body: Body, tag: Tag, is_thorough: bool) -> Evidence:
    """Checks an implementation in the interpreter, or raises Skip with why that cannot judge."""
    from orchestrator.worker.interpreter import limits, memory_accesses
    from orchestrator.worker.no_gpu import wide_products

    try:
        with wide_products.standing_in(), memory_accesses.watching(is_thorough) as hazards:
            return _check(body, tag, is_thorough, hazards)
    except Exception as error:
        if reason := limits.reason_to_skip(error):
            raise Skip(reason) from None
        raise


def _check(body: Body, tag: Tag, is_thorough: bool, hazards: list[Hazard]) -> Evidence:
    reset_work()
    checker = Checker(body)
    checker.compute_reference()
    hazards.clear()  # a reference's kernels are not under test
    checks = checker.first_checks(instance := checker.instance(tag))
    found = [Finding("results", checks)]
    if not instance.runtime.on_any_rank(bool(hazards) or not all(each.agrees() for each in checks)):
        _work["check"] = -math.inf  # these launches are known to be small enough
        if is_thorough:
            found += probes.run([THOROUGH], checker, instance, checks)
        found.append(Finding("stored_answers", stored_answers.probe(checker, instance, False)))
    return Evidence((*found, Finding("hazards", tuple(hazards))))


def _patch(_triton: Any) -> None:
    from orchestrator.worker.interpreter import preparation  # it imports numpy

    preparation.install(on_value=_count_work, on_program=_give_up_when_slow)


def _count_work(elements: int) -> None:
    work = _WORK_A_VALUE + _WORK_AN_ELEMENT * elements
    _work["launch"] += work
    _work["check"] += work
    if _work["launch"] > _MOST_WORK_A_LAUNCH or _work["check"] > _MOST_WORK_A_CHECK:
        _work["launch"] = 0.0
        raise Skip(TOO_SLOW)


def _give_up_when_slow(done: int, programs: int) -> None:
    """Raises Skip as soon as a launch's first programs show that it would take too long."""
    if not done:
        _work["launch"] = 0.0
    elif _work["launch"] > _FIRST_ESTIMATE_AFTER and (
        _work["launch"] * programs / done > _MOST_WORK_A_LAUNCH
    ):
        raise Skip(TOO_SLOW)
