"""Measures a stored run's suspect rows again, side by side with the commit before them."""

import sys
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.errors import UsageError
from orchestrator.planning.selection import Selection
from orchestrator.protocol.row import Row
from orchestrator.runner.lab import Lab
from orchestrator.runner.trial import Side
from orchestrator.vcs import repository
from orchestrator.vcs.repository import Commit
from orchestrator.workflows.live import comparison, sides
from orchestrator.workflows.live.comparison import Rules
from orchestrator.workflows.live.import_guard import WrongCode
from orchestrator.workflows.live.sides import Workspace

_SETTINGS = ("device", "gpu", "target")
_PLATFORM = ("python", "torch", "triton", "cuda")  # the project's own version moves with its commit


class Suspect(NamedTuple):
    verdict: Verdict
    base: Row  # the last that it was compared with
    new: Row


class Confirmer:
    """A row that cannot be measured again keeps its stored verdict, and says why."""

    def __init__(self, lab: Lab, workspace: Workspace, rules: Rules, same_suite: bool) -> None:
        self._lab, self._workspace, self._same_suite = lab, workspace, same_suite
        self._rules = rules
        self._sides: dict[tuple[str, Commit | None], Side] = {}
        self._refusal: WrongCode | None = None
        self.failed: list[str] = []
        self.confirmed: dict[str, tuple[Commit, Commit | None]] = {}  # by id, with what showed it

    def confirm(self, suspects: list[Suspect]) -> dict[str, Verdict]:
        verdicts: dict[str, Verdict] = {}
        batches: dict[tuple[Commit, Commit | None], list[Suspect]] = defaultdict(list)
        for suspect in suspects:
            try:
                batches[self._commits(suspect)].append(suspect)
            except UsageError as error:
                verdicts[suspect.verdict.id] = self._left_as_it_was(suspect, str(error))
        for commits, batch in batches.items():
            budget = self._rules.budget and self._rules.budget * len(batch) / len(suspects)
            rules = self._rules._replace(budget=budget, repeats=len(batches))
            verdicts |= self._measure(commits, batch, rules)
        # A suspect that no stored verdict fails would pass, though it was never measured.
        if self._refusal and not any(verdict.fails for verdict in verdicts.values()):
            raise self._refusal
        return verdicts

    def _commits(self, suspect: Suspect) -> tuple[Commit, Commit | None]:
        """None stands for the working tree."""
        top, base_commit, new = self._workspace.top, suspect.verdict.base_commit, suspect.new
        if not (base_commit and new["commit"]):
            raise UsageError("a run has no commit")
        if suspect.base["dirty"] and suspect.base["commit"] == base_commit:
            raise UsageError("the base run had uncommitted changes")
        if "gpu" in new["environment"] and not self._lab.gpu:
            raise UsageError("it was measured on a GPU, and there is none here")
        base, commit = (repository.resolve(top, each) for each in (base_commit, new["commit"]))
        if new["dirty"] and commit != repository.find_commit(top, "HEAD"):
            raise UsageError("the new run had uncommitted changes, and HEAD has moved since")
        return base, None if new["dirty"] else commit

    def _measure(
        self, commits: tuple[Commit, Commit | None], batch: list[Suspect], rules: Rules
    ) -> dict[str, Verdict]:
        base, new = self._side("base", commits[0]), self._side("new", commits[1])
        if self._same_suite:
            base = sides.with_suite_of(new, base)
        selection = Selection(filters=tuple(each.verdict.id for each in batch))
        try:
            found = comparison.compare(self._lab, base, new, selection, rules, self._workspace)
        except UsageError as error:
            if isinstance(error, WrongCode):
                self._refusal = error
            return {each.verdict.id: self._left_as_it_was(each, str(error)) for each in batch}
        self.confirmed |= {each.id: commits for each in found.verdicts if each.fails}
        self.failed += found.failed
        live = {verdict.id: verdict for verdict in found.verdicts}
        fresh = {row["id"]: row for row in found.new_rows}
        suspects = {each.verdict.id: each for each in batch}
        return {key: self._settle(suspects[key], live.get(key), fresh.get(key)) for key in suspects}

    def _settle(self, suspect: Suspect, live: Verdict | None, fresh: Row | None) -> Verdict:
        stored = suspect.verdict
        if not (live and live.ratio and fresh):
            cause = (live.reason or live.verdict) if live else "it cannot run here"
            return self._left_as_it_was(suspect, cause)
        if live.verdict == "regressed":
            reason = f"confirmed side by side: {live.reason}"
        elif blind_spot := _blind_spot(suspect, fresh):
            return self._left_as_it_was(suspect, f"{live.verdict} side by side, but {blind_spot}")
        else:
            reason = f"not confirmed side by side (in the stored runs, {stored.reason})"
        return replace(
            live,
            reason=reason,
            command=stored.command if live.verdict == "inconclusive" else None,
            base_commit=stored.base_commit,
        )

    def _left_as_it_was(self, suspect: Suspect, cause: str) -> Verdict:
        stored = suspect.verdict
        self._lab.progress.say(f"warning: the stored verdict of {stored.id} stands: {cause}")
        return replace(stored, reason=f"{stored.reason}; the stored verdict stands: {cause}")

    def _side(self, role: str, commit: Commit | None) -> Side:
        """The roles share no checkout, since a base may be given another's suite."""
        if (role, commit) not in self._sides:
            side = sides.make_side(self._lab, self._workspace, commit, sys.executable)
            self._sides[role, commit] = side._replace(name=f"{role} ({side.name})")
        return self._sides[role, commit]


def _blind_spot(suspect: Suspect, fresh: Row) -> str | None:
    """Why two commits in this one environment may not show what the stored runs did."""
    base, new, here = (row["environment"] for row in (suspect.base, suspect.new, fresh))
    for name in _SETTINGS:
        if new.get(name) != here.get(name):
            return f"the {name} here is not the stored run's"
    before, after = base.get("versions", {}), new.get("versions", {})
    for name in _PLATFORM:
        if name in before and name in after and before[name] != after[name]:
            return f"both sides had one {name}, where the stored runs had two versions"
    return None
