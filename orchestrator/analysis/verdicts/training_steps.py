"""Pairs a forward row with the backward rows of the same operation and size, by their ids.

A forward pass that saves a tensor for its backward pays a price in one row and gains in another.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.analysis.verdicts.finding import Finding

_PASS = re.compile(r"(?<![a-z0-9])(forward|fwd|backward|bwd|fwdbwd)(?![a-z0-9])")
_FORWARD = {"forward", "fwd"}
_BOTH = "full"  # as a parameter's value, where Liger has forward, backward and full
_FALSE = ("false", "0")


class Step(NamedTuple):
    operation: tuple[str, ...]  # the id, without whatever says which pass the row is
    has_backward: bool


@functools.lru_cache(maxsize=4096)  # a comparison asks again each time that a row is settled
def step_of(row_id: str, is_of_script: bool) -> Step:
    """Reads from a row's id which operation it times, and whether that includes a backward pass.

    A script's rows are named after the function that it times, which differs between passes. So
    where a parameter names the pass, the name of such a row is left out.
    """
    group, *parts, measure = row_id.lower().split("/")
    names, parameters, passes = [], [], []
    for part in parts:
        key, is_parameter, value = part.partition("=")
        if not is_parameter or (is_of_script and key == "call"):
            names.append(part)
        elif _PASS.fullmatch(key) and key not in _FORWARD:  # as in backward=True
            passes.append("forward" if value in _FALSE else "backward")
            parameters.append(key)
        else:
            value = "backward" if value == _BOTH else value
            passes += _PASS.findall(value)
            parameters.append(f"{key}={_without_pass(value)}")
    if passes and is_of_script:
        names = []
    passes = passes or _PASS.findall(" ".join(names))
    operation = (group, *map(_without_pass, names), *parameters, measure)
    return Step(operation, has_backward=not _FORWARD.issuperset(passes))


def with_backward_rows(findings: Sequence[Finding]) -> Iterator[tuple[Finding, list[Finding]]]:
    """Yields each forward row with its backward rows, unless another could claim them too."""
    rows: dict[Step, list[Finding]] = defaultdict(list)
    for finding in findings:
        rows[step_of(finding.id, finding.is_of_script)].append(finding)
    for step, of_step in rows.items():
        backward = rows.get(step._replace(has_backward=True))
        if backward and not step.has_backward and len(of_step) == 1:
            yield of_step[0], backward


def _without_pass(text: str) -> str:
    return " ".join(re.findall(r"[^_\s]+", _PASS.sub("", text)))
