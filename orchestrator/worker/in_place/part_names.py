"""Names a stretch or a loop by the source code in it."""

import ast
import linecache
import re

from orchestrator.worker.in_place import loops, summary
from orchestrator.worker.in_place.sites import Call, Site
from orchestrator.worker.scripts import naming
from orchestrator.worker.scripts.row_names import Name
from orchestrator.worker.scripts.source_tree import callee_name, nodes

# Functions that stand around the work in a stretch. The empty last choice is a call with no name.
_NOT_WHAT_IS_TIMED = re.compile(
    r"\w*(sync|synchronize|[tT]imer?|clock|tqdm)|(perf_counter|monotonic|time)(_ns)?|record|Event"
    r"|timeit|(utc)?now|total_seconds"
    r"|t?range|len|print|append|enumerate|zip|no_grad|inference_mode|autocast|zero_(grad)?|item"
    r"|barrier|rand\w*|zeros|ones|empty|to|cuda|elapsed_time|record_function|range_(push|pop)|"
)


def of_stretch(timed: str, site: Site) -> Name:
    """Names a stretch that calls `timed`. If that is a variable, the function in it is the name."""
    benchmark = naming.slug(str(site.callables.get(timed) or site.labels.get(timed) or timed))
    return Name(benchmark, {n: v for n, v in site.labels.items() if (n, v) != (timed, benchmark)})


def what_is_timed(start: tuple[Call, ...], end: tuple[Call, ...]) -> tuple[str, str]:
    """Returns the first function called between two readings, and a digest of all those calls.

    `start` and `end` are the stacks of the readings.
    """
    calls: list[ast.Call] = []
    for before, after in zip(start, end, strict=False):
        if (before.file, before.function) != (after.file, after.function):
            break
        # A timer that is entered, or a loop that asks how long it has run, times its block.
        block = loops.block_at(after.file, after.line)
        last = (block.end_lineno if block else None) or after.line
        calls = _work_between(before.file, before.line, last)
        if before != after:
            break
    if calls:
        return callee_name(calls[0]), summary.digest(map(ast.unparse, calls))
    function = start[-1].function
    return "stretch" if function.startswith(("<", "__")) else naming.slug(function), ""


def _work_between(file: str, first: int, last: int) -> list[ast.Call]:
    """Returns the calls on these lines that may be what is timed, in their order in the source."""
    calls = [
        node
        for node in nodes(file)
        if isinstance(node, ast.Call) and first <= node.lineno <= last
        if not _NOT_WHAT_IS_TIMED.fullmatch(callee_name(node))
    ]
    return sorted(calls, key=lambda e: (e.lineno, e.col_offset, e.end_lineno, e.end_col_offset))


def label_of_loop(place: Call) -> str:
    """Returns a digest of the body of the loop at this place."""
    loop = loops.block_at(place.file, place.line)
    return summary.digest(map(ast.unparse, loop.body)) if loop else ""


def is_warm_up(place: Call) -> bool:
    """Whether this line, or the name of its function, speaks of warming up."""
    return "warm" in f"{place.function} {linecache.getline(place.file, place.line)}".lower()
