"""Sums a part's traced repeats up as its samples, its counts and its table of kernels."""

import functools
import hashlib
import linecache
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median
from typing import NamedTuple

from orchestrator.binaries import names
from orchestrator.protocol.details import KernelDetail
from orchestrator.worker import user_code
from orchestrator.worker.in_place.lines import is_of_tests
from orchestrator.worker.in_place.tally import Amount, Source, Tally

Filter = Callable[[Source], bool]

_MOST_KERNELS, _LONGEST_CODE = 150, 80
_ON_DEVICE = ("kernel", "memory", "transfer")
_NOTHING = Amount(0, 0.0, 0.0)
# These make, move, view or read a tensor, as a program does before and after its work.
_SET_UP = re.compile(
    r"aten::_?(new_)?(empty|zeros?|ones|full|fill|rand|normal|uniform|arange|linspace|eye|to$|to_"
    r"|copy|clone|detach|lift_fresh|item|local_scalar|is_nonzero|view|reshape|select|slice|t$"
    r"|unbind|pin_memory|set_|resolve_|result_type|has_compatible)"
)


class Summary(NamedTuple):
    on_device: bool
    seconds: list[float]
    counts: dict[str, int]
    kernels: list[KernelDetail]
    digest: str
    only_sets_up: bool


def everything(_: Source) -> bool:
    return True


def without_transfers(source: Source) -> bool:
    """Those of a step or a test are its data's, and their time depends on the host."""
    return source.category != "transfer"


def without_set_up(source: Source) -> bool:
    return without_transfers(source) and not _SET_UP.match(source.operator)


def of_the_project(source: Source) -> bool:
    """In a test. Its own lines make inputs, references and assertions, all with torch's operators.

    What else they launch is the project's: a kernel, or an operator that the project registers.
    """
    file, _, _, role = source.line
    if source.category == "transfer" or role == "reference":
        return False
    if not is_of_tests(file):
        return True
    is_work = source.category in ("kernel", "operator")
    return is_work and not source.operator.startswith(("aten::", "prims::"))


def summarise(tallies: Sequence[Tally], is_counted: Filter) -> Summary:
    repeats = [{s: a for s, a in each.amounts.items() if is_counted(s)} for each in tallies]
    on_device = any(source.category in _ON_DEVICE for each in repeats for source in each)
    categories = _ON_DEVICE if on_device else ("operator",)
    work = [{s: a for s, a in each.items() if s.category in categories} for each in repeats]
    seconds = [sum(amount.busy_seconds for amount in each.values()) for each in work]
    counted = {"allocations": "allocation"}
    counted |= {"kernels": "kernel", "syncs": "sync"} if on_device else {"operators": "operator"}
    counts = {
        name: _usual([sum(a.calls for s, a in e.items() if s.category == kind) for e in repeats])
        for name, kind in counted.items()
    }
    if is_counted is not of_the_project:
        counts["peak_bytes"] = _usual([each.peak_bytes for each in tallies])
    files = sorted({file for each in tallies for file in each.files if file})
    launched = sorted({source.name for each in work for source in each})
    return Summary(
        on_device,
        [each for each in seconds if each > 0],
        {name: count for name, count in counts.items() if count is not None},
        _kernels(work),
        digest([*map(_source_digest, files), *launched, str(counts)]),
        all(_SET_UP.match(source.operator) for each in work for source in each),
    )


def digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(texts)).encode()).hexdigest()[:16]


@functools.cache
def _source_digest(file: str) -> str:
    return digest(linecache.getlines(file))


def _usual(values: list[int]) -> int | None:
    """What most repeats agree on. A count that varies with the data is no count of the code's."""
    value, times = Counter(values).most_common(1)[0] if values else (0, 0)
    return value if 2 * times > len(values) else None


def _kernels(repeats: list[dict[Source, Amount]]) -> list[KernelDetail]:
    sources = dict.fromkeys(source for each in repeats for source in each)
    has_backward = any(source.is_backward for source in sources)
    found = []
    for source in sources:
        amounts = [each.get(source, _NOTHING) for each in repeats]
        typical = fmean if _NOTHING in amounts else median
        file, number, function, role = source.line
        detail = KernelDetail(
            name=names.bounded(source.name),
            calls=max(round(typical([each.calls for each in amounts])), 1),
            seconds=typical([each.seconds for each in amounts]),
            place=f"{user_code.short(file)}:{number}" if file else "",
            code=linecache.getline(file, number or 0).strip()[:_LONGEST_CODE],
            function=function,
        )
        if source.operator not in ("", source.name):
            detail["op"] = source.operator
        if has_backward and role != "optimizer":
            detail["phase"] = "backward" if source.is_backward else "forward"
        found.append(detail)
    return sorted(found, key=lambda each: -(each["seconds"] or 0))[:_MOST_KERNELS]
