"""Finds the first slow commit, by measuring each candidate side by side with a good one."""

import contextlib
import math
import shutil
from collections.abc import Iterator

from orchestrator.analysis.paired.bisection import narrow
from orchestrator.analysis.verdicts.verdict import Verdict
from orchestrator.errors import Error, UsageError
from orchestrator.planning.selection import Selection
from orchestrator.process.building import BuildFailed
from orchestrator.report import verdicts_wording as wording
from orchestrator.report.bisection import Search, Step
from orchestrator.runner.context import RunContext, open_run
from orchestrator.runner.events import Listener
from orchestrator.runner.side import Side
from orchestrator.vcs import repository
from orchestrator.vcs.checkouts import CheckoutFailed
from orchestrator.vcs.repository import Commit
from orchestrator.workflows.live import sides
from orchestrator.workflows.live.commands import with_command
from orchestrator.workflows.live.comparison import Comparison, Findings
from orchestrator.workflows.live.import_guard import SuiteDoesNotFit
from orchestrator.workflows.live.sides import Workspace
from orchestrator.workflows.options import LiveOptions, Scope


def bisect(
    ends: tuple[str, str], scope: Scope, live: LiveOptions, emit: Listener
) -> tuple[Search, Verdict]:
    """With the search's verdict, and in it the command that reproduces it."""
    if not scope.selection.filters:
        raise UsageError("name the row to follow with --filter ID; `list` shows the ids")
    workspace = sides.find_workspace(scope.suite, live.build)
    good, bad = (repository.resolve(workspace.top, end) for end in ends)
    if good == bad:
        raise UsageError(f"GOOD and BAD are the same commit, {good.short}")
    line = repository.line_between(workspace.top, good, bad)
    with open_run(scope.conditions, emit) as context:
        search = _Bisector(context, workspace, scope.selection, live).search(line)
    shown = search.last if search.last and search.last.verdict else search.steps[0]
    return search, with_command(search.verdict, [shown.base, shown.commit], scope, live)


class _Bisector:
    def __init__(
        self, context: RunContext, workspace: Workspace, selection: Selection, live: LiveOptions
    ) -> None:
        self._context, self._workspace = context, workspace
        self._selection, self._live = selection, live
        self._side_maker = sides.SideMaker(context, workspace)
        self._repeats = 1
        self._kept: dict[Commit, Side] = {}
        self._suite_owner: Side | None = None
        self._steps: list[Step] = []

    def search(self, line: list[Commit]) -> Search:
        good, bad = line[0], line[-1]
        for commit in (good, bad):
            self._kept[commit] = self._side_maker.make(commit)
        self._suite_owner = self._kept[bad] if self._live.same_suite else None

        whole = self._choose_row(self._compare(good, bad))
        self._note(Step(good, bad, whole.verdict == "regressed", whole))
        if whole.verdict != "regressed":
            return Search(self._steps, [], None)
        self._selection = self._selection._replace(filters=(whole.id,), shard=None)
        self._repeats = math.ceil(math.log2(len(line)))
        return self._search_line(line, self._steps[0])

    def _search_line(self, line: list[Commit], whole: Step) -> Search:
        fast, slow = narrow(len(line), lambda index: self._step(line[0], line[index], whole).slow)
        # A wrong turn, or a slowdown spread over many commits, shows in the last step alone.
        last = self._step(line[fast], line[slow], whole)
        found = Search(self._steps, line[fast + 1 : slow + 1], last)
        if slow == fast + 1 and last.slow and (branch := self._merged_line(line[slow], line[fast])):
            tip = self._step(branch[0], branch[-1], whole)
            if tip.slow:
                return self._search_line(branch, tip)
        return found

    def _merged_line(self, merge: Commit, fast_parent: Commit) -> list[Commit] | None:
        """The commits that a merge of two parents brought in, from where their branch forked."""
        top, others = self._workspace.top, set(merge.parents) - {fast_parent.hash}
        if len(others) != 1 or not (tip := repository.find_commit(top, others.pop())):
            return None
        fork = repository.merge_base(top, fast_parent.hash, tip.hash)
        return repository.line_between(top, fork, tip) if fork and fork != tip else None

    def _choose_row(self, found: Findings) -> Verdict:
        judged = [verdict for verdict in found.verdicts if verdict.ratio]
        if not judged:
            cause = _why_unjudged(found)
            lend = " --same-suite lends GOOD the benchmarks of BAD." * (cause == "added")
            raise Error(f"GOOD and BAD cannot be compared: {cause}.{lend}")
        worst = max(judged, key=lambda each: (each.verdict == "regressed", each.ratio))
        if len(found.verdicts) > 1:
            self._context.say(f"of {len(found.verdicts)} rows, the worst is {worst.id}")
        return worst

    def _step(self, base: Commit, commit: Commit, whole: Step) -> Step:
        for step in self._steps:
            if (step.base, step.commit) == (base, commit):
                return step
        try:
            found = self._compare(base, commit)
        except (BuildFailed, CheckoutFailed) as error:
            self._context.say(str(error))
            what = "build" if isinstance(error, BuildFailed) else "checkout"
            return self._note(Step(base, commit, None, None, f"its {what} failed"))
        except SuiteDoesNotFit as error:
            self._context.say(str(error))
            return self._note(Step(base, commit, None, None, "the lent suite does not fit it"))
        verdict = next((each for each in found.verdicts if each.ratio), None)
        if verdict is None:
            return self._note(Step(base, commit, None, None, _why_unjudged(found)))
        if verdict.verdict != "inconclusive":
            return self._note(Step(base, commit, verdict.verdict == "regressed", verdict))
        assert verdict.ratio and whole.verdict and whole.verdict.ratio
        is_nearer_bad = verdict.ratio > max(
            math.sqrt(whole.verdict.ratio), 1 + self._live.policy.threshold
        )
        return self._note(Step(base, commit, is_nearer_bad, verdict, "unclear; the likelier taken"))

    def _note(self, step: Step) -> Step:
        change = wording.change(step.verdict.ratio) if step.verdict else step.remark
        self._context.say(f"{step.commit.short} is {step.label}: {change}")
        self._steps.append(step)
        return step

    def _compare(self, base: Commit, new: Commit) -> Findings:
        with self._side(base) as one, self._side(new) as other:
            return Comparison(
                self._context,
                (one, other),
                self._selection,
                self._live,
                self._workspace,
                self._repeats,
            ).run()

    @contextlib.contextmanager
    def _side(self, commit: Commit) -> Iterator[Side]:
        """Only the two ends stay on disk."""
        side = self._kept.get(commit) or self._side_maker.make(commit)
        yield sides.with_suite_of(self._suite_owner, side) if self._suite_owner else side
        if commit not in self._kept and side.checkout:
            self._context.pool.retire_all()
            shutil.rmtree(side.checkout.folder, ignore_errors=True)


def _why_unjudged(found: Findings) -> str:
    for verdict in found.verdicts:
        return verdict.reason or verdict.verdict
    return f"{found.failed[0]} failed" if found.failed else "nothing that was selected could run"
