"""Decides, where two sides of a script have stopped at different calls, which one goes on.

Nothing is guessed: calls are paired only by equal ids. The first pass learns each side's calls, and
later ones pair whatever it had to pass by.
"""

from collections import Counter
from typing import NamedTuple

from orchestrator.protocol import ids
from orchestrator.protocol.scripts import ScriptCall
from orchestrator.runner.side import Side


class Step(NamedTuple):
    sides: list[Side]  # that go on after this step
    is_measured: bool


def row_id(call: ScriptCall) -> str:
    return call.id if call.tag is None else f"{call.id}@{ids.safe(call.tag)}"


class Alignment:
    def __init__(self, sides: list[Side]) -> None:
        self._sides = sides
        self._known: dict[Side, dict[str, ScriptCall]] | None = None
        self._seen: dict[Side, dict[str, ScriptCall]] = {side: {} for side in sides}
        self._passed: dict[Side, set[str]] = {}
        self.labelled: frozenset[str] = frozenset()

    def begin_pass(self) -> None:
        self._passed = {side: set() for side in self._sides}

    def step(self, stopped: dict[Side, ScriptCall]) -> Step:
        """`stopped` lacks a side whose script has ended."""
        for side, call in stopped.items():
            self._seen[side][row_id(call)] = call
        step = self._choose(stopped)
        for side in step.sides:
            self._passed[side].add(row_id(stopped[side]))
        return step

    def _choose(self, stopped: dict[Side, ScriptCall]) -> Step:
        if len(self._sides) == 1:
            return Step(self._sides, True)
        base, new = self._sides
        names = {side: row_id(call) for side, call in stopped.items()}
        if len(stopped) == 2 and names[base] == names[new]:
            # Other code under the same number may be a call that was put in before it.
            is_sure = self._known is not None or stopped[base].label == stopped[new].label
            return Step(self._sides, is_sure)
        for side, other in ((new, base), (base, new)):
            if (
                side in stopped
                and self._known is not None
                and names[side] not in self._known[other]
            ):
                return Step([side], True)
        is_base_behind = new not in stopped or names.get(base) in self._passed[new]
        return Step([base if is_base_behind else new], False)

    def end_pass(self) -> set[str]:
        """Returns the families whose calls will be named anew, so that their rows must go."""
        if self._known is not None or len(self._sides) == 1:
            return set()
        base, new = (Counter(c.family for c in self._seen[side].values()) for side in self._sides)
        uneven = {name for name in base if name in new and base[name] != new[name]} - self.labelled
        if uneven:
            self.labelled |= uneven
            for seen in self._seen.values():
                for name in [name for name, call in seen.items() if call.family in uneven]:
                    del seen[name]
        else:
            self._known = {side: dict(seen) for side, seen in self._seen.items()}
        return uneven

    @property
    def is_complete(self) -> bool:
        return self._known is not None or len(self._sides) == 1

    def calls(self) -> dict[str, ScriptCall]:
        return {name: call for seen in self._seen.values() for name, call in seen.items()}
