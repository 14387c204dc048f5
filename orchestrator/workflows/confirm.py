"""Measures a stored run's doubtful rows again, side by side with the commit before them."""

from collections import defaultdict
from typing import NamedTuple

from orchestrator.analysis.history.runs import History
from orchestrator.analysis.verdicts import confirmation
from orchestrator.analysis.verdicts.commands import benchmark_filter
from orchestrator.analysis.verdicts.comparability import PLATFORM
from orchestrator.analysis.verdicts.verdict import Failure, Judgement, Verdict
from orchestrator.errors import UsageError
from orchestrator.planning.selection import Selection
from orchestrator.protocol.row import Row
from orchestrator.runner.context import RunContext, open_run
from orchestrator.runner.events import Listener, Message
from orchestrator.runner.side import Side
from orchestrator.vcs import repository
from orchestrator.vcs.repository import Commit
from orchestrator.workflows import options, repro
from orchestrator.workflows.judged import Judged
from orchestrator.workflows.live import lending, sides
from orchestrator.workflows.live.commands import with_command
from orchestrator.workflows.live.comparison import Comparison
from orchestrator.workflows.live.import_guard import WrongCode
from orchestrator.workflows.live.sides import Workspace
from orchestrator.workflows.options import LiveOptions, Scope

_SETTINGS = ("device", "gpu", "target")


class Suspect(NamedTuple):
    """A stored verdict that is to be measured again, with the rows that it came from."""

    verdict: Verdict
    base: Row  # the last that it was compared with
    new: Row  # for one that vanished, BASE's with the new run's commit

    @property
    def filter(self) -> str:
        """The --filter that measures it again.

        A vanished row's id would make `ab` measure values that the benchmark no longer declares.
        """
        has_vanished = self.verdict.code == "vanished"
        return benchmark_filter(self.verdict.id) if has_vanished else self.verdict.id


def confirm(judged: Judged, history: History, given: options.Options, emit: Listener) -> Judged:
    """Measures the doubtful rows side by side, and returns the judgement with those settled."""
    rows, stored = {row["id"]: row for row in judged.new_rows}, judged.judgement
    suspects = [
        Suspect(verdict, past.row, rows[verdict.id])
        for verdict in confirmation.needing_confirmation(stored.verdicts)
        if (past := history.past_of(rows[verdict.id]))
    ]
    first = judged.new_rows[0]
    for verdict in confirmation.vanished(stored.verdicts):
        if gone := history.latest_row(verdict.id):
            as_if_new: Row = {**gone, "commit": first["commit"], "dirty": first["dirty"]}
            suspects.append(Suspect(verdict, gone, as_if_new))
    if not suspects:
        return judged
    live = options.live(given)
    try:
        suite = given.get("suite") or repro.suite_of(suspects[0].new)
        workspace = sides.find_workspace(suite, live.build)
    except UsageError as error:
        emit(Message(f"warning: nothing can be confirmed, so the stored verdicts stand: {error}"))
        return judged

    scope = Scope(suite, Selection(), options.conditions(given, suspects[0].new))
    with open_run(scope.conditions, emit) as context:
        confirmer = _Confirmer(context, workspace, scope, live)
        settled = confirmer.confirm(suspects)
    for verdict in settled.values():
        if verdict.confirmation == "stands":
            emit(Message(f"warning: {verdict.id}: {verdict.reason}"))
    verdicts = [settled.get(verdict.id, verdict) for verdict in stored.verdicts]
    return judged._replace(judgement=Judgement(verdicts, [*stored.failures, *confirmer.failures]))


class _Confirmer:
    """Measures suspects, in one comparison for each pair of commits.

    A row that cannot be measured again keeps its stored verdict, and says why.
    """

    def __init__(
        self, context: RunContext, workspace: Workspace, scope: Scope, live: LiveOptions
    ) -> None:
        self._context, self._workspace, self._scope, self._live = context, workspace, scope, live
        self._sides: dict[tuple[str, Commit | None], Side] = {}
        self._refusal: WrongCode | None = None
        self.failures: list[Failure] = []

    def confirm(self, suspects: list[Suspect]) -> dict[str, Verdict]:
        """Gives each suspect's settled verdict by its id."""
        verdicts: dict[str, Verdict] = {}
        batches: dict[tuple[Commit, Commit | None], list[Suspect]] = defaultdict(list)
        for suspect in suspects:
            try:
                batches[self._commits(suspect)].append(suspect)
            except UsageError as error:
                verdicts |= _left_standing([suspect], error)
        for commits, batch in batches.items():
            budget = self._live.budget and self._live.budget * len(batch) / len(suspects)
            try:
                verdicts |= self._measure(commits, batch, budget, len(batches))
            except UsageError as error:
                self._refusal = error if isinstance(error, WrongCode) else self._refusal
                verdicts |= _left_standing(batch, error)
        # A suspect that no stored verdict fails would pass, though it was never measured.
        if self._refusal and not any(verdict.fails for verdict in verdicts.values()):
            raise self._refusal
        return verdicts

    def _commits(self, suspect: Suspect) -> tuple[Commit, Commit | None]:
        """Gives the two commits to compare, with None for the working tree.

        Raises UsageError if the stored runs cannot be repeated here.
        """
        top, base_commit, new = self._workspace.top, suspect.verdict.base_commit, suspect.new
        if not (base_commit and new["commit"]):
            raise UsageError("a run has no commit")
        if suspect.base["dirty"] and suspect.base["commit"] == base_commit:
            raise UsageError("the base run had uncommitted changes")
        if "gpu" in new["environment"] and not self._context.resources.gpu:
            raise UsageError("it was measured on a GPU, and there is none here")
        base, commit = (repository.resolve(top, each) for each in (base_commit, new["commit"]))
        if new["dirty"] and commit != repository.find_commit(top, "HEAD"):
            raise UsageError("the new run had uncommitted changes, and HEAD has moved since")
        return base, None if new["dirty"] else commit

    def _measure(
        self,
        commits: tuple[Commit, Commit | None],
        batch: list[Suspect],
        budget: float | None,
        repeats: int,
    ) -> dict[str, Verdict]:
        base, new = self._side("base", commits[0]), self._side("new", commits[1])
        if self._live.same_suite:
            base = lending.with_suite_of(new, base)
        scripts = {each.new["script"] for each in batch if "script" in each.new}
        selection = Selection(
            groups=tuple({each.new["group"] for each in batch}) if scripts else (),
            filters=tuple(dict.fromkeys(each.filter for each in batch)),
            scripts=tuple(scripts),
            script_folder=batch[0].new.get("script_folder", "") if scripts else None,
        )
        live = self._live._replace(budget=budget)
        found = Comparison(
            self._context, (base, new), selection, live, self._workspace, repeats
        ).run()
        self.failures += found.judgement.failures
        verdicts = {
            each.id: with_command(each, commits, self._scope, live)
            for each in found.judgement.verdicts
        }
        fresh = {row["id"]: row for row in found.new_rows}
        settled = {}
        for suspect in batch:
            key = suspect.verdict.id
            blind_spot = _blind_spot(suspect, fresh[key]) if key in fresh else None
            settled[key] = confirmation.settle(suspect.verdict, verdicts.get(key), blind_spot)
        return settled

    def _side(self, role: str, commit: Commit | None) -> Side:
        """Makes a side, once. The roles share no checkout, since a base may be lent a suite."""
        if (role, commit) not in self._sides:
            side = sides.SideMaker(self._context, self._workspace).make(commit)
            self._sides[role, commit] = side._replace(name=f"{role} ({side.name})")
        return self._sides[role, commit]


def _left_standing(suspects: list[Suspect], error: UsageError) -> dict[str, Verdict]:
    return {s.verdict.id: confirmation.left_standing(s.verdict, str(error)) for s in suspects}


def _blind_spot(suspect: Suspect, fresh: Row) -> str | None:
    """Says why two commits in this one environment may not show what the stored runs did."""
    base, new, here = (row["environment"] for row in (suspect.base, suspect.new, fresh))
    for name in _SETTINGS:
        if new.get(name) != here.get(name):
            return f"the {name} here is not the stored run's"
    before, after = base.get("versions", {}), new.get("versions", {})
    for name in PLATFORM:
        if name in before and name in after and before[name] != after[name]:
            return f"both sides had one {name}, where the stored runs had two versions"
    return None
