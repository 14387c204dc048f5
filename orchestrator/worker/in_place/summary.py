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
from orchestrator.protocol.details import Details, Function, KernelDetail
from orchestrator.worker import no_gpu
from orchestrator.worker.compilers import kernel_facts
from orchestrator.worker.compilers.kernel_facts import Launch
from orchestrator.worker.in_place import launches
from orchestrator.worker.in_place.lines import is_of_tests
from orchestrator.worker.in_place.tally import Amount, Line, Source, Tally, place_of

Filter = Callable[[Source], bool]

# These bound the details that are stored with a row. The slowest kernels and functions are kept.
_MOST_KERNELS = 150
_MOST_FUNCTIONS = 20
_LONGEST_CODE = 80  # characters of a quoted line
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
    seconds: list[float]  # of each repeat's work
    counts: dict[str, int]
    kernels: list[KernelDetail]
    digest: str  # of the files that ran, the names of the kernels, and the counts
    only_sets_up: bool  # it does nothing but make, move or read tensors
    host_seconds: float  # of one repeat under the tracer, outside CUDA
    lines_digest: str  # of the text of the lines that ran
    launches: list[Launch]  # of Triton's kernels, in the last repeat
    details: Details


def everything(_: Source) -> bool:
    return True


def without_transfers(source: Source) -> bool:
    """Leaves out copies to and from the device, which carry a step's data at the host's pace."""
    return source.category != "transfer"


def without_set_up(source: Source) -> bool:
    return without_transfers(source) and not _SET_UP.match(source.operator)


def of_the_project(source: Source) -> bool:
    """Whether this work in a test is the project's.

    A test's own lines make inputs, references and assertions, all with torch's operators. What else
    they launch is the project's: a kernel, or an operator that the project registers.
    """
    file, _, _, role = source.line
    if source.category == "transfer" or role == "reference":
        return False
    if not is_of_tests(file):
        return True
    is_work = source.category in ("kernel", "operator", "launch")
    return is_work and not source.operator.startswith(("aten::", "prims::"))


def summarise(tallies: Sequence[Tally], is_counted: Filter) -> Summary:
    """Summarises one tally for each repeat, counting only the work that `is_counted` accepts."""
    repeats = [{s: a for s, a in each.amounts.items() if is_counted(s)} for each in tallies]
    on_device = any(source.category in _ON_DEVICE for each in repeats for source in each)
    categories = _ON_DEVICE if on_device else ("operator",)
    work = [_work(each, categories) for each in repeats]
    seconds = [sum(amount.busy_seconds for amount in each.values()) for each in work]
    counted = {"allocations": "allocation"}
    counted |= {"kernels": "kernel", "syncs": "sync"} if on_device else {"operators": "operator"}
    counts = {
        name: _majority([_count(each, kind) for each in repeats]) for name, kind in counted.items()
    }
    last = repeats[-1] if repeats else {}
    launched = launches.among(last)
    compiled, on_host = kernel_facts.details(launched), _host_seconds(last)
    if compiled:
        counts["spill_bytes"] = launches.spill_bytes(compiled)
    if is_counted is not of_the_project:
        counts["peak_bytes"] = _majority([each.peak_bytes for each in tallies])
    files = sorted({file for each in tallies for file in each.files if file})
    names_run = sorted({source.name for each in work for source in each})
    is_all_set_up = all(_SET_UP.match(source.operator) for each in work for source in each)
    lines_run = {linecache.getline(*source.line[:2]) for source in last if source.line[1]}
    return Summary(
        on_device=on_device,
        seconds=[each for each in seconds if each > 0],
        counts={name: count for name, count in counts.items() if count is not None},
        kernels=_kernels(work, compiled),
        digest=digest([*map(_source_digest, files), *names_run, str(counts)]),
        only_sets_up=is_all_set_up and not launched,
        host_seconds=sum(on_host.values()),
        lines_digest=digest(sorted(lines_run)),
        launches=launched,
        details=Details(functions=_functions(on_host)) | _without_gpu(last, launched),
    )


def _work(amounts: dict[Source, Amount], categories: Sequence[str]) -> dict[Source, Amount]:
    """Returns the amounts of these categories, summed over their arguments."""
    found = Tally()
    for source, amount in amounts.items():
        if source.category in categories:
            found.add(source._replace(arguments=""), amount)
    return found.amounts


def _count(amounts: dict[Source, Amount], category: str) -> int:
    """Counts the calls of one category.

    Syncs in constructors are left out: a test makes its modules each time, and a program once.
    """
    return sum(
        amount.calls
        for source, amount in amounts.items()
        if source.category == category and (category != "sync" or source.role != "construction")
    )


def _host_seconds(amounts: dict[Source, Amount]) -> dict[Line, float]:
    return {
        source.line: amount.seconds
        for source, amount in amounts.items()
        if source.category == "host" and amount.seconds > 0
        if source.line[0] and source.role != "construction"
    }


def _functions(by_line: dict[Line, float]) -> list[Function]:
    """Returns the slowest functions' shares of the host time, each placed at its slowest line."""
    total = sum(by_line.values())
    found: dict[tuple[str, str], Function] = {}
    for line, seconds in sorted(by_line.items(), key=lambda each: -each[1]):
        file, _, function, _ = line
        empty = Function(name=function, callee="", place=place_of(line), share=0.0)
        found.setdefault((file, function), empty)["share"] += seconds / total
    slowest = sorted(found.values(), key=lambda each: -each["share"])[:_MOST_FUNCTIONS]
    return [each | {"share": round(each["share"], 4)} for each in slowest]


def _without_gpu(amounts: dict[Source, Amount], launched: list[Launch]) -> Details:
    """Returns the details that show, with no GPU, whether one would be given the same work."""
    if not (launched and no_gpu.installed):
        return Details()
    calls: Counter[str] = Counter()
    for source, amount in amounts.items():
        if source.category == "operator":
            calls[f"{source.name} {source.arguments}"] += amount.calls
    return Details(
        compiled=kernel_facts.details(launched),
        operations_digest=digest(map(str, sorted(calls.items()))),
        other_configs=digest(launches.configs_of(launched)),
    )


def digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(texts)).encode()).hexdigest()[:16]


@functools.cache
def _source_digest(file: str) -> str:
    return digest(linecache.getlines(file))


def _majority(values: list[int]) -> int | None:
    """Returns the value that most repeats agree on, or None for a count that varies with data."""
    value, times = Counter(values).most_common(1)[0] if values else (0, 0)
    return value if 2 * times > len(values) else None


def _kernels(
    repeats: list[dict[Source, Amount]], compiled: list[KernelDetail]
) -> list[KernelDetail]:
    """Returns the table of kernels or operators, the slowest first."""
    sources = dict.fromkeys(source for each in repeats for source in each)
    has_backward = any(source.is_backward for source in sources)
    of_triton = {(each["name"], each["place"]): each for each in compiled}
    found = []
    for source in sources:
        amounts = [each.get(source, _NOTHING) for each in repeats]
        typical = fmean if _NOTHING in amounts else median
        file, number, function, role = source.line
        detail = KernelDetail(
            name=names.bounded(source.name),
            calls=max(round(typical([each.calls for each in amounts])), 1),
            seconds=typical([each.seconds for each in amounts]),
            place=place_of(source.line),
            code=linecache.getline(file, number or 0).strip()[:_LONGEST_CODE],
            function=function,
        )
        if code := of_triton.get((source.name, detail["place"])):
            detail["registers"], detail["spill_bytes"] = code["registers"], code["spill_bytes"]
        if source.operator not in ("", source.name):
            detail["op"] = source.operator
        if has_backward and role != "optimizer":
            detail["phase"] = "backward" if source.is_backward else "forward"
        found.append(detail)
    return sorted(found, key=lambda each: -(each["seconds"] or 0))[:_MOST_KERNELS]
