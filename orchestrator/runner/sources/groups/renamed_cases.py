"""Pairs a case of BASE's with one of NEW's whose parameters were renamed or reordered."""

from orchestrator.analysis.verdicts.renames import match_renamed
from orchestrator.planning.selection import Selection
from orchestrator.protocol.cases import Case
from orchestrator.protocol.globs import names_case
from orchestrator.runner.side import Side


def pair_renamed(
    cases: dict[str, dict[Side, Case]], base: Side, new: Side, selection: Selection
) -> Selection:
    """Moves BASE's case under NEW's id. Returns a selection in which either id names the pair."""
    gone = [case_id for case_id, by_side in cases.items() if [*by_side] == [base]]
    added = [case_id for case_id, by_side in cases.items() if [*by_side] == [new]]
    filters, superseded = list(selection.filters), set()
    for new_id, former_id in match_renamed(gone, added).items():
        former = cases.pop(former_id)[base]
        cases[new_id] = {base: former, new: cases[new_id][new]}
        for pattern in selection.filters:
            names_former = names_case(pattern, former_id, former.spec.name)
            if names_former and not names_case(pattern, new_id, former.spec.name):
                filters.append(new_id + "".join(pattern.partition("@")[1:]))
                superseded.add(pattern)
    every = [[*by_side.values()][-1] for by_side in cases.values()]
    unused = {p for p in superseded if not any(names_case(p, c.id, c.spec.name) for c in every)}
    return selection._replace(filters=tuple(each for each in filters if each not in unused))
