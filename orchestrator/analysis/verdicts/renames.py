"""Pairs the rows of two versions whose ids differ only in their parameters' names or order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import permutations

_SETTINGS = ("threads=", "ranks=")  # parts of an id that look like parameters
_MOST_RENAMED = 6  # every order of them is tried

_Params = dict[str, str]
_Sweep = dict[str, _Params]  # by id


def match_renamed(gone: Iterable[str], added: Iterable[str]) -> dict[str, str]:
    """Maps each added id to its former one, where a single way of renaming fits best."""
    former_sweeps, matches = _sweeps(gone), {}
    for rest, sweeps in _sweeps(added).items():
        candidates: dict[str, set[str]] = defaultdict(set)
        for new in sweeps:
            for old in former_sweeps.get(rest, ()):
                for new_id, old_id in _match_sweep(old, new).items():
                    candidates[new_id].add(old_id)
        claimed = [old_id for old_ids in candidates.values() for old_id in old_ids]
        for new_id, (old_id, *others) in candidates.items():
            if not others and claimed.count(old_id) == 1:
                matches[new_id] = old_id
    return matches


def renaming_phrase(former_id: str) -> str:
    return f"compared with {former_id}, whose parameters have other names or another order"


def _sweeps(ids: Iterable[str]) -> dict[tuple[str, ...], list[_Sweep]]:
    """Groups ids by all but their parameters, and then into sweeps by their parameters' names."""
    found: dict[tuple[str, ...], dict[frozenset[str], _Sweep]] = defaultdict(dict)
    for row_id in ids:
        parts = row_id.split("/")
        named = [part for part in parts if "=" in part and not part.startswith(_SETTINGS)]
        params = {name: value for name, _, value in (part.partition("=") for part in named)}
        rest = tuple(part for part in parts if part not in named)
        found[rest].setdefault(frozenset(params), {})[row_id] = params
    return {rest: list(sweeps.values()) for rest, sweeps in found.items()}


def _match_sweep(old: _Sweep, new: _Sweep) -> dict[str, str]:
    """Maps new ids to old ones, wherever all the best-fitting renamings agree."""
    renamings = list(_renamings(old, new))
    most = max(map(len, renamings), default=0)
    best = [renaming for renaming in renamings if len(renaming) == most]
    agreed = [new_id for new_id in new if len({renaming.get(new_id) for renaming in best}) == 1]
    return {new_id: best[0][new_id] for new_id in agreed if new_id in best[0]}


def _renamings(old: _Sweep, new: _Sweep) -> Iterator[dict[str, str]]:
    """Yields the ids that would match, for each way of giving the old parameters the new names."""
    before, after = (set(next(iter(sweep.values()))) for sweep in (old, new))
    kept, dropped, fresh = sorted(before & after), sorted(before - after), sorted(after - before)
    if len(dropped) != len(fresh) or len(fresh) > _MOST_RENAMED:
        return
    former = {tuple(params[name] for name in kept + dropped): key for key, params in old.items()}
    for order in permutations(fresh):
        points = {
            key: tuple(map(params.__getitem__, (*kept, *order))) for key, params in new.items()
        }
        yield {key: former[point] for key, point in points.items() if point in former}
