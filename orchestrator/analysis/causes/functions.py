"""Which Python functions are new, gone, called more or less often, or clearly take another time.

A tracer slows Python down, so each part's time here is its share of the traced call, applied to the
time that the row measured.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.analysis.causes.cause import Cause, Change, at, duration, durations
from orchestrator.protocol.details import Function, HostDetails

# The relative noise assumed for a part that was timed in under three calls, too few for a spread.
_UNKNOWN_SPREAD = 0.25
# Calls in one process agree better than two processes do, which differ in their memory layout.
_SPREAD_BETWEEN_PROCESSES = 0.1
_NEARLY_ALL = 0.8  # of a call; such a share has no room to rise beyond its noise
# If a part rose by this many times as much as its whole function, its time has mostly moved there
# from another part of that function.
_MOSTLY_MOVED = 1.5
_SPECIAL_METHOD = re.compile(r"\.__(init|enter|exit)__$")


class Key(NamedTuple):
    """Identifies a part: a function's own code, or its calls of one library function."""

    function: str  # one of the user's
    callee: str = ""  # a library's function that it calls; empty for its own code


@dataclass
class Part:
    """What one side spent in a function's own code, or in its calls of a library's function."""

    seconds: float = 0.0
    share: float = 0.0
    traced_seconds: float = 0.0
    noise: float = 0.0  # in the units of `seconds`
    calls: int | None = 0  # None if it varied from call to call
    place: str = ""
    sites: dict[tuple[str, str], int] = field(default_factory=dict)  # calls, by caller and line


class Profiles:
    """Compares the traced Python functions of BASE's call with those of NEW's."""

    def __init__(self, base: HostDetails, new: HostDetails, change: Change) -> None:
        before, after = base.get("functions"), new.get("functions")
        if before is None or after is None or _are_named_differently(before, after):
            before = after = []
        self.before, self.after = _parts(before, change.base), _parts(after, change.new)
        self._change = change
        self._unlisted = (
            base.get("unlisted_share", 0.0) * change.base,
            new.get("unlisted_share", 0.0) * change.new,
        )
        self._are_counted = any("calls" in each for each in (*before, *after))
        self._keys = list(dict.fromkeys((*self.after, *self.before)))
        self._recounted = dict.fromkeys(filter(self._has_other_calls, self._keys))

    def sides(self, key: Key) -> tuple[Part, Part]:
        return self.before.get(key, Part()), self.after.get(key, Part())

    def rise(self, key: Key) -> float:
        before, after = self.sides(key)
        return after.seconds - before.seconds

    def call_differences(self) -> Iterator[tuple[list[Key], Cause]]:
        """Yields a cause for each line whose calls differ, with the parts that those calls run."""
        by_site: dict[tuple[str, str, bool], list[Key]] = defaultdict(list)
        for key in self._recounted:
            if self._root(key) == key:
                by_site[(*self._site(key), key in self.after)].append(key)
        replaced = dict(self._replacements(by_site))
        for site, roots in by_site.items():
            if site not in replaced.values():
                former = by_site[replaced[site]] if site in replaced else []
                keys = [each for each in self._recounted if self._root(each) in roots + former]
                yield keys, self._call_difference(site[0], site[1], roots, former, keys)

    def time_differences(self) -> Iterator[Key]:
        """Yields the parts that are called as often as before, and whose time clearly moved."""
        for key in self._keys:
            of_function = sum(self.rise(e) for e in self._keys if e.function == key.function)
            only_moved = abs(self.rise(key)) > _MOSTLY_MOVED * abs(of_function)
            if key not in self._recounted and not only_moved and self._is_clear(key):
                yield key

    def timed_cause(self, key: Key) -> Cause:
        before, after = self.sides(key)
        what = f"function {key.function}"
        if key.callee:
            what = f"{key.callee}, called by {key.function}"
        text = f"{what}{at(after.place or before.place)}: "
        return Cause(self.rise(key), text + durations(before.seconds, after.seconds), False)

    def _is_clear(self, key: Key) -> bool:
        """Whether a part's change in time is larger than its noise, and is its own.

        A change elsewhere in a call moves every other part's share the opposite way. So a part must
        move as the row did, both in its share and in its time under the tracer.
        """
        before, after = self.sides(key)
        rise, larger = self.rise(key), max(before.seconds, after.seconds)
        noise = max(before.noise, after.noise)
        is_whole_call = min(before.share, after.share) > _NEARLY_ALL
        share_moved_alike = (after.share - before.share) * rise > 0
        if rise * self._change.seconds <= 0 or not (is_whole_call or share_moved_alike):
            return False
        if before.traced_seconds and after.traced_seconds:
            traced_rise = (after.traced_seconds / before.traced_seconds - 1) * before.seconds
            if traced_rise * rise <= 0 or abs(traced_rise) <= noise:
                return False
        # A part that is the whole call has the row's own time, which the verdict has judged.
        rest = 1 - min(before.share, after.share)
        return abs(rise) > rest * (2 * noise + _SPREAD_BETWEEN_PROCESSES * larger)

    def _has_other_calls(self, key: Key) -> bool:
        """Whether a part came, went, or is called more or less often."""
        before, after = self.sides(key)
        if not self._are_counted or None in (before.calls, after.calls):
            return False
        if key not in self.before:  # unless it may be among those too small to be listed
            return after.seconds > 2 * self._unlisted[0]
        if key not in self.after:
            return before.seconds > 2 * self._unlisted[1]
        return before.calls != after.calls

    def _site(self, key: Key) -> tuple[str, str]:
        """Finds the caller and the line that account for most of the difference in its calls."""
        before, after = self.sides(key)
        more, fewer = (
            (after, before) if (after.calls or 0) > (before.calls or 0) else (before, after)
        )

        def excess(site: tuple[str, str]) -> tuple[int, bool, int]:
            calls = [sum(n for s, n in e.sites.items() if s[0] == site[0]) for e in (more, fewer)]
            return calls[0] - calls[1], site not in fewer.sites, more.sites[site]

        site = max(more.sites or fewer.sites, key=excess if more.sites else len)
        if key in self.after and site not in after.sites:  # the line as it now stands
            return next((each for each in after.sites if each[0] == site[0]), site)
        return site

    def _root(self, key: Key) -> Key:
        """Follows a part's callers up to the outermost one whose number of calls also differs."""
        seen = {key}
        while (caller := Key(self._site(key)[0])) in self._recounted and caller not in seen:
            key = caller
            seen.add(key)
        return key

    def _replacements(
        self, by_site: dict[tuple[str, str, bool], list[Key]]
    ) -> Iterator[tuple[tuple[str, str, bool], tuple[str, str, bool]]]:
        """Yields a new call site with the one that it replaced, as when a callee was renamed."""
        for caller in dict.fromkeys(site[0] for site in by_site):
            sites = [site for site in by_site if site[0] == caller]
            came = [s for s in sites if all(key not in self.before for key in by_site[s])]
            gone = [s for s in sites if not s[2]]
            if len(came) == len(gone) == 1:
                yield came[0], gone[0]

    def _call_difference(
        self, caller: str, line: str, roots: list[Key], former: list[Key], keys: list[Key]
    ) -> Cause:
        """Words the cause for one line, which calls `roots` where it once called `former`.

        `keys` are all the parts that those calls run.
        """
        root = self._main(roots)
        before, after = self.sides(root)
        old, now = (sum(self.sides(key)[side].seconds for key in keys) for side in (0, 1))
        rise = now - old - self._moved_here(keys)
        if former:
            how = f"new, in place of {_name(self._main(former))}; {durations(old, now)}"
        elif root not in self.before:
            calls = f"{after.calls} calls, " if (after.calls or 0) > 1 else ""
            how = f"new, {calls}about {duration(max(rise, 0))}"
        elif root not in self.after:
            how = f"gone, and took about {duration(max(-rise, 0))}"
        else:
            how = f"calls {before.calls} -> {after.calls}; {durations(old, now)}"
        largest = max(keys, key=lambda key: self.rise(key) * rise)
        if largest not in roots and largest.callee and abs(self.rise(largest)) > abs(rise) / 2:
            place = (self.after.get(largest) or self.before[largest]).place
            how += f", most of it in {largest.callee}, called by {largest.function}{at(place)}"
        where = f", called by {caller}{at(line)}" if caller else at(after.place or before.place)
        return Cause(rise, f"{_name(root)}{where}: {how}")

    def _moved_here(self, keys: list[Key]) -> float:
        """Sums the time of library calls that only changed their caller, as into a new helper."""
        moved = 0.0
        for key in (each for each in keys if each.callee):
            elsewhere = sum(
                self.rise(each)
                for each in self._recounted
                if each.callee == key.callee and each not in keys
            )
            if elsewhere * self.rise(key) < 0:
                moved += min(self.rise(key), -elsewhere, key=abs)
        return moved

    def _main(self, roots: list[Key]) -> Key:
        """Picks which of a line's calls to name: the user's own function, or else the largest."""
        return max(roots, key=lambda key: (not key.callee, abs(self.rise(key))))


def _name(key: Key) -> str:
    return _SPECIAL_METHOD.sub("", key.callee or key.function)


def _are_named_differently(before: Sequence[Function], after: Sequence[Function]) -> bool:
    """Whether only one row is of the older kind, which has no call counts and other names."""
    return len({"calls" in each for each in (*before, *after)}) > 1


def _parts(listed: Sequence[Function], row_seconds: float) -> dict[Key, Part]:
    """Sums a row's traced functions into parts, with their shares scaled to the row's time."""
    parts: dict[Key, Part] = {}
    for each in listed:  # the slowest first, so a part has the place that matters most
        part = parts.setdefault(Key(each["name"], each["callee"]), Part(place=each["place"]))
        seconds, calls = each["share"] * row_seconds, each.get("calls")
        part.seconds += seconds
        part.share += each["share"]
        part.traced_seconds += each.get("seconds", 0.0)
        part.noise += seconds * each.get("spread", _UNKNOWN_SPREAD)
        part.calls = None if calls is None or part.calls is None else part.calls + calls
        site = each.get("caller", ""), each.get("called_at", "")
        if each["callee"]:
            site = each["name"], each["place"]
        part.sites[site] = part.sites.get(site, 0) + (calls or 0)
    return parts
