"""The kernels that moved in a row that was timed in place, each with its share of the change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from orchestrator.analysis.causes.cause import Change, at, durations
from orchestrator.analysis.causes.kernel_names import shortened
from orchestrator.analysis.causes.kernels import seconds_of
from orchestrator.analysis.causes.ranking import ranked_on_host
from orchestrator.protocol.details import KernelDetail
from orchestrator.protocol.row import Row

_LEAST_SHARE = 0.05  # of the change; a smaller cause is not worth a reader's time
# Shares of a kernel's own time. On an H200, kernels of 5 us or more differed by up to 1.8% between
# processes. Whole processes on the host differ by about 15%.
_NOISE_ON_DEVICE = 0.02
_NOISE_ON_HOST = 0.15
_ON_LINES_OF_THEIR_OWN = 2  # with one line for the others, that is the default of --causes
_MOST_OTHERS = 6  # on that one line
_MOST_OF_IT = 0.5  # if the ops explain less of the change, the cause is looked for in Python


class _Moved(NamedTuple):
    """All launches of one kernel in one phase, on each side."""

    before: list[KernelDetail]
    after: list[KernelDetail]

    @property
    def rise(self) -> float:
        return seconds_of(self.after) - seconds_of(self.before)

    @property
    def more_calls(self) -> int:
        return _calls(self.after) - _calls(self.before)

    @property
    def site(self) -> KernelDetail:
        """The line whose time moved most. Lines are matched by text, since edits move them."""
        rises: dict[object, float] = defaultdict(float)
        for kernels, sign in ((self.before, -1), (self.after, 1)):
            for each in kernels:
                rises[_line(each)] += sign * (each.get("seconds") or 0)
        direction = 1 if self.rise >= 0 else -1
        return max(self.after or self.before, key=lambda each: direction * rises[_line(each)])

    @property
    def name(self) -> str:
        phase = self.site.get("phase")
        return shortened(self.site["name"]) + (f" ({phase})" if phase else "")


def explain(base: Row, new: Row, ratio: float | None, has_time_moved: bool) -> tuple[str, ...]:
    """Names the kernels, or on the CPU the ops, that account for a row's change.

    If the time has not moved, it names those whose number of calls differs.
    """
    if new.get("untraced"):
        return ("no kernel can be named, since CUPTI is denied or held by another tool",)
    on_device = new["in_place"]["basis"] == "device"
    noun, noise = ("kernel", _NOISE_ON_DEVICE) if on_device else ("op", _NOISE_ON_HOST)
    moved = _by_name(base.get("kernel_details", ()), new.get("kernel_details", ()))
    if not has_time_moved:
        recounted = sorted((e for e in moved if e.more_calls), key=lambda e: -e.more_calls)
        return tuple(_text(noun, each) for each in recounted[: _ON_LINES_OF_THEIR_OWN + 1])
    change = base["seconds"] * (ratio - 1) if ratio else new["seconds"] - base["seconds"]
    if not change:
        return ()
    clear = [e for e in moved if e.more_calls or abs(e.rise) > noise * seconds_of(e.before)]
    causes = [each for each in clear if abs(each.rise / change) >= _LEAST_SHARE]
    causes.sort(key=lambda each: -abs(each.rise))
    causes.sort(key=lambda each: each.rise * change < 0)
    explained = sum(each.rise for each in moved) / change
    # On the CPU the traced repeats are the early ones, in which every operator takes longer.
    lines = list(_table(noun, causes, change if on_device else change * max(explained, 1)))
    if new["in_place"]["basis"] == "wall" and explained < _MOST_OF_IT:
        outside = "most of the change lies outside torch's ops, in Python or in waiting"
        in_functions = ranked_on_host(base, new, Change(base["seconds"], base["seconds"] + change))
        lines[:0] = [outside, *in_functions[:1]]
    return tuple(lines) or (f"no {noun} moved by more than its own noise",)


def _table(noun: str, causes: Sequence[_Moved], change: float) -> Iterator[str]:
    """Gives the largest causes a line each, and the rest one line together."""
    has_one_more = len(causes) == _ON_LINES_OF_THEIR_OWN + 1
    first = causes if has_one_more else causes[:_ON_LINES_OF_THEIR_OWN]
    for each in first:
        yield f"{_text(noun, each)}; {each.rise / change:.0%} of the change"
    if others := causes[len(first) :][:_MOST_OTHERS]:
        yield "others that moved: " + ", ".join(f"{e.name} {e.rise / change:.0%}" for e in others)


def _text(noun: str, moved: _Moved) -> str:
    site = moved.site
    origin = (f" from {site['op']}" if site.get("op") else "") + at(site.get("place"))
    times = durations(seconds_of(moved.before), seconds_of(moved.after))
    calls = f"; calls {_calls(moved.before)} -> {_calls(moved.after)}" if moved.more_calls else ""
    before, after = (_spill_bytes(each) for each in moved)
    spills = f"; spills {before} -> {after} bytes" if before != after else ""
    return f"{noun} {moved.name}{origin}: {times}{calls}{spills}"


def _spill_bytes(kernels: Iterable[KernelDetail]) -> int:
    return max((each.get("spill_bytes", 0) for each in kernels), default=0)


def _by_name(base: Iterable[KernelDetail], new: Iterable[KernelDetail]) -> list[_Moved]:
    found: dict[object, _Moved] = defaultdict(lambda: _Moved([], []))
    for side, kernels in enumerate((base, new)):
        for each in kernels:
            found[each["name"], each.get("phase") == "backward"][side].append(each)
    return list(found.values())


def _line(kernel: KernelDetail) -> object:
    return kernel.get("function"), kernel.get("code")


def _calls(kernels: Iterable[KernelDetail]) -> int:
    return sum(each.get("calls", 1) for each in kernels)
