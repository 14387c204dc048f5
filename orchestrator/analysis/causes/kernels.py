"""Which kernels came, went or changed.

Two kernels are compared only if they are the same kernel, or were launched from the same place.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from orchestrator.analysis.causes import kernel_differences
from orchestrator.analysis.causes.cause import Cause, at, duration, durations, first_names
from orchestrator.analysis.causes.kernel_names import shortened
from orchestrator.protocol.details import KernelDetail, LaunchSite

# Between processes on an H200, kernels of 5 us or more differed by up to 1.8%, and smaller by 6%.
_NOISE = 0.03  # of a kernel's time
_NOISE_SECONDS_OF_A_LAUNCH = 0.3e-6  # 6% of 5 us
_MOST_NAMED = 3  # in one cause, since kernels' names are long
_IDENTITY = ("digest", "calls", "launches", "grid", "block", "shared_bytes")

Kernels = list[KernelDetail]


class Match(NamedTuple):
    """The kernels that do one job on each side. One side may have none."""

    before: Kernels
    after: Kernels

    @property
    def rise(self) -> float:
        return seconds_of(self.after) - seconds_of(self.before)


def are_same(base: Sequence[KernelDetail], new: Sequence[KernelDetail]) -> bool:
    """Whether both sides launch the same machine code, configured alike and with like arguments.

    A kernel whose code was not read, such as one of torch's, is compared by its name.
    """

    def identities(kernels: Sequence[Mapping[str, Any]]) -> list[object]:
        return [(each.get("digest") or each["name"], *map(each.get, _IDENTITY)) for each in kernels]

    return identities(base) == identities(new)


def seconds_of(kernels: Sequence[KernelDetail]) -> float:
    return sum(each.get("seconds") or 0 for each in kernels)


def causes(base: Sequence[KernelDetail], new: Sequence[KernelDetail]) -> Iterator[Cause]:
    return filter(None, map(cause_of, matches(base, new)))


def slower(base: Sequence[KernelDetail], new: Sequence[KernelDetail]) -> str | None:
    """Names the kernel that both sides run and that has over half of the rise in time, if any."""
    total_rise = seconds_of(new) - seconds_of(base)
    for match in matches(base, new):
        names = {each["name"] for each in (*match.before, *match.after)}
        is_kernel = all(match) and len(names) == 1 and match.after[0].get("block")
        if is_kernel and match.rise > total_rise / 2 > 0 and cause_of(match):
            return names.pop()
    return None


def matches(base: Sequence[KernelDetail], new: Sequence[KernelDetail]) -> list[Match]:
    """Pairs BASE's kernels with NEW's: by name and code first, and the rest by launch site."""
    gone, came = list(base), list(new)
    found = []
    for fields in (("name", "digest"), ("name",), ("digest",)):
        for after in [each for each in came if each.get(fields[0])]:
            if alike := [e for e in gone if all(e.get(name) == after.get(name) for name in fields)]:
                gone.remove(alike[0])
                came.remove(after)
                found.append(Match([alike[0]], [after]))
    for site in (_by_code, _by_function, _by_place):
        found += _take_by_site(gone, came, site, needs_both=True)
    found += _take_by_site(gone, came, _by_op_and_place, needs_both=False)
    found += [Match([], [each]) for each in came] + [Match([each], []) for each in gone]
    return _with_variants_joined(found)


def cause_of(match: Match) -> Cause | None:
    """Words how a match's two sides differ. Returns None if they differ only by noise."""
    before, after = match
    if len(before) == len(after) == 1:
        return _change(before[0], after[0])
    if before and after:
        times = seconds_of(before), seconds_of(after)
        what = f"{_listed(after)} in place of {_listed(before)}"
        text = "; ".join([durations(*times), what] if all(times) else [what])
        return Cause(match.rise, f"other kernels{_origin(after[0])}: {text}")
    return _came_or_went(match)


def _came_or_went(match: Match) -> Cause:
    kernels = match.before or match.after
    if len(kernels) > 1:
        name, verb = f"kernels {_listed(kernels)}{_origin(kernels[0])}", "are"
    else:
        name, verb = f"kernel {_named(kernels[0])}", "is"
    text = f"new {name}" if match.after else f"{name} {verb} gone"
    if match.rise:
        text += f": {duration(abs(match.rise))}"
    if (calls := sum(each.get("calls", 1) for each in kernels)) > 1:
        text += f" in {calls} calls"
    return Cause(match.rise, text)


def _change(before: KernelDetail, after: KernelDetail) -> Cause | None:
    """Words how two versions of one kernel differ, or returns None if only noise does."""
    differences = kernel_differences.between(before, after)
    if before["name"] != after["name"]:
        is_instance = shortened(before["name"]) == shortened(after["name"])
        former = "another instance of it" if is_instance else shortened(before["name"])
        differences.insert(0, f"it runs in place of {former}")
    old, now = before.get("seconds") or 0, after.get("seconds") or 0
    rise = now - old if old and now else 0
    noise = max(_NOISE * old, _NOISE_SECONDS_OF_A_LAUNCH * after.get("calls", 1))
    if not differences and abs(rise) <= noise:
        return None
    parts = [durations(old, now), *differences] if old and now else [*differences]
    if why := after.get("unread") or before.get("unread"):
        parts.append(f"its instructions were not compared, since {why}")
    elif not differences and after.get("digest") and before.get("digest"):
        parts.append(f"its code and {'launch' if 'num_warps' in after else 'grid'} are the same")
    if before.get("calls") != after.get("calls"):
        after = _at_changed_site(before, after)
    return Cause(rise, f"kernel {_named(after)}: {'; '.join(parts)}", bool(differences))


def _at_changed_site(before: KernelDetail, after: KernelDetail) -> KernelDetail:
    """Gives the kernel the op and place of the line whose number of launches changed most.

    Many lines may launch one of torch's kernels, and only one of them has changed.
    """
    old, now = (_calls_by_site(each) for each in (before, after))
    more, fewer = (now, old) if after["calls"] > before["calls"] else (old, now)
    site = max(more, key=lambda each: more[each][0] - fewer.get(each, (0,))[0])
    _, shown = now.get(site) or old[site]
    return after | KernelDetail(op=shown["op"], place=shown["place"])


def _calls_by_site(kernel: KernelDetail) -> dict[Hashable, tuple[int, LaunchSite]]:
    only = LaunchSite(
        op=kernel.get("op", ""),
        place=kernel.get("place", ""),
        code=kernel.get("code", ""),
        function=kernel.get("function", ""),
        calls=kernel["calls"],
    )
    found: dict[Hashable, tuple[int, LaunchSite]] = {}
    for each in kernel.get("sites") or [only]:
        key = each["op"], each["function"], each["code"]
        found[key] = found.get(key, (0,))[0] + each["calls"], each
    return found


def _by_code(kernel: KernelDetail) -> Hashable:
    """Keys a launch site by the text of its line, since an edit moves the lines below it."""
    return kernel.get("code") and (kernel.get("op"), kernel.get("function"), kernel["code"])


def _by_function(kernel: KernelDetail) -> Hashable:
    return kernel.get("function") and (kernel.get("op"), kernel["function"])


def _by_place(kernel: KernelDetail) -> Hashable:
    """Keys a launch site by its file and line, only if its text is unknown, as with no GPU."""
    return not kernel.get("code") and _by_op_and_place(kernel)


def _by_op_and_place(kernel: KernelDetail) -> Hashable:
    return kernel.get("place") and (kernel.get("op"), kernel["place"])


def _take_by_site(
    gone: Kernels, came: Kernels, site: Callable[[KernelDetail], Hashable], needs_both: bool
) -> Iterator[Match]:
    """Yields matches of the kernels that share a site, and removes them from both lists.

    With `needs_both`, a site is taken only if each side has a kernel there.
    """
    for key in filter(None, dict.fromkeys(map(site, (*came, *gone)))):
        match = Match(*([each for each in side if site(each) == key] for side in (gone, came)))
        if all(match) or not needs_both:
            gone[:], came[:] = ([e for e in side if site(e) != key] for side in (gone, came))
            yield match


def _with_variants_joined(found: list[Match]) -> list[Match]:
    """Folds a kernel's unchanged variants into the first one that changed.

    The profiler times all variants of a kernel as one, so the one that changed gets the time.
    """

    def name(match: Match) -> str | None:
        names = [[each["name"] for each in side] for side in match]
        return names[0][0] if names[0] == names[1] and len(names[0]) == 1 else None

    def differs(match: Match) -> bool:
        return bool(kernel_differences.between(match.before[0], match.after[0]))

    joined = []
    for match in found:
        variants = [each for each in found if name(match) and name(each) == name(match)]
        changed = [each for each in variants if differs(each)] if len(variants) > 1 else []
        if not changed or match in changed[1:]:
            joined.append(match)
        elif match == changed[0]:
            same = [each for each in variants if each not in changed]
            joined.append(
                Match(*(_with_time_of(match[n], [e[n][0] for e in same]) for n in (0, 1)))
            )
    return joined


def _with_time_of(kernels: Kernels, others: Kernels) -> Kernels:
    """Gives the first kernel with the summed time of all of them."""
    return [kernels[0] | KernelDetail(seconds=seconds_of([*kernels, *others]) or None)]


def _named(kernel: KernelDetail) -> str:
    source = f" ({kernel['source']})" if kernel.get("source") else ""
    return f"{shortened(kernel['name'])}{source}{_origin(kernel)}"


def _origin(kernel: KernelDetail) -> str:
    library = f" in {kernel['library']}" if kernel.get("library") else ""
    op = f" from {kernel['op']}" if kernel.get("op") else ""
    return f"{library}{op}{at(kernel.get('place'))}"


def _listed(kernels: Kernels) -> str:
    slowest = sorted(kernels, key=lambda each: -(each.get("seconds") or 0))
    names = list(dict.fromkeys(shortened(each["name"]) for each in slowest))
    return first_names(names, _MOST_NAMED)
