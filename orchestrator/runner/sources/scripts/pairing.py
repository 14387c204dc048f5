"""Pairs BASE's calls of a timer with NEW's. Order decides only where nothing else differs."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from orchestrator.analysis.verdicts.renames import match_renamed
from orchestrator.protocol.scripts import ScriptCall

_WHICH_CALL = ("call", "repeat")  # parameters that hold a lambda's text, or a call's number
_DOTTED_VERSION = re.compile(r"\d+(\.\d+)+[\w.+]*")
_ANY_VERSION = re.compile(r"[\w.+]*\d[\w.+]*")
_LEAST_LIKENESS = 0.6  # of two callees' names; difflib calls that a close match


def is_same_call(base: ScriptCall, new: ScriptCall) -> bool:
    """Whether two calls are surely partners, so that they need not wait for the later ones."""
    return base.row_id == new.row_id and _identity(base) == _identity(new)


def pair(base: list[ScriptCall], new: list[ScriptCall], is_same_script: bool) -> dict[str, str]:
    """Returns BASE's id for each of NEW's calls that has a partner.

    Each rule below pairs what the stricter rules before it have left.
    """
    pairs: dict[str, str] = {}

    def unpaired() -> tuple[list[ScriptCall], list[ScriptCall]]:
        taken = set(pairs.values())
        return [c for c in base if c.row_id not in taken], [c for c in new if c.row_id not in pairs]

    pairs |= _paired_by(_identity, *unpaired(), needs_equal_numbers=False)
    pairs |= _paired_by(lambda call: (call.family, call.label), *unpaired())
    pairs |= _paired_by(lambda call: call.family, *unpaired())
    shared = {call.family for call in base} & {call.family for call in new}
    pairs |= match_renamed(
        *([c.row_id for c in each if c.family not in shared] for each in unpaired())
    )
    # A script that was not edited gets its labels from the library.
    version = _ANY_VERSION if is_same_script else _DOTTED_VERSION
    pairs |= _paired_by(
        lambda call: (_masked(call.benchmark, version), _key_without_callee(call, version)),
        *unpaired(),
    )
    # The callee was renamed to something similar.
    gone, added = ([c for c in calls if "call" in c.point.texts] for calls in unpaired())
    for new_id, base_id in _paired_by(
        lambda call: _key_without_callee(call, version), gone, added
    ).items():
        names = [c.benchmark for c in (*gone, *added) if c.row_id in (new_id, base_id)]
        if difflib.SequenceMatcher(None, names[0], names[-1]).ratio() >= _LEAST_LIKENESS:
            pairs[new_id] = base_id
    if is_same_script:  # so only the library can have given what is timed another name
        pairs |= _paired_by(
            lambda call: (call.line, _key_without_callee(call, version)), *unpaired()
        )
    return pairs


def _identity(call: ScriptCall) -> Hashable:
    return call.family, call.label, call.shapes, call.settings


def _key_without_callee(call: ScriptCall, version: re.Pattern[str]) -> Hashable:
    """Returns a key of all that describes a call, but for its callee and any versions."""
    texts = [
        (name, _masked(text, version) if isinstance(call.point.labels[name], str) else text)
        for name, text in call.point.texts.items()
        if name not in _WHICH_CALL
    ]
    return call.tag, call.shapes, *texts


def _masked(text: str, version: re.Pattern[str]) -> str:
    """Returns the text without its version numbers."""
    return "_".join(version.sub("", word) for word in text.split("_"))


def _paired_by(
    key: Callable[[ScriptCall], Hashable],
    base: Iterable[ScriptCall],
    new: Iterable[ScriptCall],
    needs_equal_numbers: bool = True,
) -> dict[str, str]:
    """Pairs the calls that have the same key, in order. Returns BASE's id for each of NEW's."""
    found: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for position, calls in enumerate((new, base)):
        for call in calls:
            found[key(call)][position].append(call.row_id)
    return {
        new_id: base_id
        for new_ids, base_ids in found.values()
        if len(new_ids) == len(base_ids) or not needs_equal_numbers
        for new_id, base_id in zip(new_ids, base_ids, strict=False)
    }
